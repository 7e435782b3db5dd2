//! The checkpoints from which a restart would skip or repeat the records of a source.
//!
//! Checkpoints go by the numbers of their barriers, and 0 is the one that the attempt started from.

use std::ops::RangeInclusive;

use chainfuse_core::connector::Reopening;

/// What stands against a restart, for one subtask of a source.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RestartHazard {
    reopening: Reopening,
    /// The first and the last checkpoint that it concerns.
    first: u64,
    last: u64,
}

impl RestartHazard {
    /// Updates the `known` hazard of a reader that says `reopening`. `barrier` is the last that its task
    /// has passed, and `has_read` whether the reader has just handed records over.
    pub fn after(
        known: Option<Self>,
        reopening: Reopening,
        barrier: u64,
        has_read: bool,
    ) -> Option<Self> {
        let from = |first, last| Some(Self { reopening, first, last });
        match reopening {
            Reopening::AtCheckpoint => Self::ended(known, barrier),
            Reopening::AtNextRecord | Reopening::AtStart if !has_read => known,
            Reopening::AtNextRecord => from(0, barrier),
            Reopening::AtStart => known.or(from(barrier + 1, u64::MAX)),
            _ => from(0, u64::MAX),
        }
    }

    /// Updates the `known` hazard when the input ends. A restart from a later checkpoint reads none of it.
    pub fn ended(known: Option<Self>, barrier: u64) -> Option<Self> {
        known.map(|hazard| Self { last: hazard.last.min(barrier), ..hazard })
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
