//! A reader's state for one partition, beyond what checkpoints store.

use super::partition::Partition;

pub struct PartitionState {
    pub split: Partition,
    /// The number of the split in the reader's `SourceOutput`.
    pub number: usize,
    pub phase: Phase,
    /// The first offset whose record needs a check before it is emitted. In a bounded source that
    /// is the partition's end, and otherwise the end offset of the last [backlog
    /// report](super::backlog::Backlogs::report).
    pub horizon: i64,
    /// Whether the split was restored without an end and has just been given one, which may be that
    /// of another log. The end counts only once the position is [confirmed](Phase::Confirmed).
    pub has_tentative_end: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Unassigned,
    Assigned,
    /// A fetch at the position has been answered, so the log is the one that was read before.
    Confirmed,
    Finished,
}

impl PartitionState {
    pub fn new(split: Partition, number: usize) -> Self {
        let horizon = split.end.unwrap_or(split.next);
        Self { split, number, phase: Phase::Unassigned, horizon, has_tentative_end: false }
    }

    pub fn is_at_end(&self) -> bool {
        self.split.end.is_some_and(|end| self.split.next >= end) && !self.has_tentative_end
    }

    pub fn confirm(&mut self) {
        if self.phase == Phase::Assigned {
            (self.phase, self.has_tentative_end) = (Phase::Confirmed, false);
        }
    }

    /// Prepares the partition for a new consumer, perhaps at another position.
    pub fn unassign(&mut self) {
        if self.phase != Phase::Finished {
            self.phase = Phase::Unassigned;
            self.horizon = self.split.end.unwrap_or(self.split.next);
        }
    }

    /// Moves the position forward to `offset`. `leader_epoch` is that of the record before it, if
    /// known.
    pub fn move_to(&mut self, offset: i64, leader_epoch: Option<i32>) {
        let split = &mut self.split;
        let next = offset.min(split.end.unwrap_or(i64::MAX));
        if next > split.next {
            (split.next, split.leader_epoch) = (next, None);
        }
        if offset == split.next && leader_epoch.is_some() {
            split.leader_epoch = leader_epoch;
        }
    }

    /// The split as a checkpoint stores it.
    pub fn remaining(&self) -> Partition {
        let end = self.split.end.filter(|_| !self.has_tentative_end);
        Partition { end, ..self.split.clone() }
    }
}
