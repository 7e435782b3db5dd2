//! What a reader knows of one of its partitions.

use super::partition::Partition;

pub struct Reading {
    pub partition: Partition,
    /// The number of its split.
    pub number: usize,
    pub phase: Phase,
    /// The first offset whose record cannot just be handed over. It is the partition's end, or in
    /// an endless source the end that was last [reported on](super::backlog::Backlogs::report).
    pub horizon: i64,
    /// Whether it was restored without an end and given one, which may be that of another log.
    /// The end counts only once the position is [confirmed](Phase::Confirmed).
    pub has_tentative_end: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Unassigned,
    Assigned,
    /// A fetch at its position has been answered, so its log is the one that was read before.
    Confirmed,
    Finished,
}

impl Reading {
    pub fn new(partition: Partition, number: usize) -> Self {
        let horizon = partition.end.unwrap_or(partition.next);
        Self { partition, number, phase: Phase::Unassigned, horizon, has_tentative_end: false }
    }

    pub fn is_due(&self) -> bool {
        self.partition.end.is_some_and(|end| self.partition.next >= end) && !self.has_tentative_end
    }

    pub fn confirm(&mut self) {
        if self.phase == Phase::Assigned {
            (self.phase, self.has_tentative_end) = (Phase::Confirmed, false);
        }
    }

    /// Prepares it for another consumer, perhaps at another position.
    pub fn unassign(&mut self) {
        if self.phase != Phase::Finished {
            self.phase = Phase::Unassigned;
            self.horizon = self.partition.end.unwrap_or(self.partition.next);
        }
    }

    /// Moves forward to `offset`, where the record before that has this `leader_epoch` if it is known.
    pub fn move_to(&mut self, offset: i64, leader_epoch: Option<i32>) {
        let partition = &mut self.partition;
        let next = offset.min(partition.end.unwrap_or(i64::MAX));
        if next > partition.next {
            (partition.next, partition.leader_epoch) = (next, None);
        }
        if offset == partition.next && leader_epoch.is_some() {
            partition.leader_epoch = leader_epoch;
        }
    }

    /// What a checkpoint stores of it.
    pub fn remaining(&self) -> Partition {
        let end = self.partition.end.filter(|_| !self.has_tentative_end);
        Partition { end, ..self.partition.clone() }
    }
}
