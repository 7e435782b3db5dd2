//! The checkpoints from which a restart would skip or repeat the records of a source.
//!
//! Checkpoints go by the numbers of their barriers, and 0 is the one that the attempt started from.

use std::ops::RangeInclusive;

use chainfuse_core::connector::Reopening;

/// What stands against a restart, for one subtask of a source.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Hazard {
    reopening: Reopening,
    /// The first and the last checkpoint that it concerns.
    first: u64,
    last: u64,
}

impl Hazard {
    /// What `known` becomes for a reader that says `reopening` after it has `passed` so many barriers,
    /// and that `has_read` records just now or not.
    pub fn after(
        known: Option<Self>,
        reopening: Reopening,
        passed: u64,
        has_read: bool,
    ) -> Option<Self> {
        let from = |first, last| Some(Self { reopening, first, last });
        match reopening {
            Reopening::AtCheckpoint => Self::ended(known, passed),
            Reopening::AtNextRecord | Reopening::AtStart if !has_read => known,
            Reopening::AtNextRecord => from(0, passed),
            Reopening::AtStart => known.or(from(passed + 1, u64::MAX)),
            _ => from(0, u64::MAX),
        }
    }

    /// What `known` becomes when its input ends, which no later checkpoint reads again.
    pub fn ended(known: Option<Self>, passed: u64) -> Option<Self> {
        known.map(|hazard| Self { last: hazard.last.min(passed), ..hazard })
    }

    pub fn concerns(self, checkpoints: &RangeInclusive<u64>) -> bool {
        self.first.max(*checkpoints.start()) <= self.last.min(*checkpoints.end())
    }

    /// What a restart would do, in the words of a message.
    pub fn effect(self) -> &'static str {
        match self.reopening {
            Reopening::AtNextRecord => "would skip the records since the last checkpoint",
            Reopening::AtStart => "would repeat the records before the last checkpoint",
            _ => "cannot go back to the last checkpoint, and could skip or repeat records",
        }
    }
}
