//! What a reader knows of one of its partitions.

use rdkafka::Offset;

use super::cluster::Place;
use super::partition::Partition;

pub struct Reading {
    pub partition: Partition,
    /// The number of its split.
    pub number: usize,
    pub phase: Phase,
    /// The first offset whose record cannot just be handed over. It is the partition's end, or in
    /// an endless source the end that was last [reported on](super::backlog::Backlogs::report).
    pub horizon: i64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Unassigned,
    Assigned,
    Finished,
}

impl Reading {
    pub fn new(partition: Partition, number: usize) -> Self {
        let horizon = partition.end.unwrap_or(partition.next);
        Self { partition, number, phase: Phase::Unassigned, horizon }
    }

    pub fn is_due(&self) -> bool {
        self.partition.end.is_some_and(|end| self.partition.next >= end)
    }

    pub fn position(&self) -> (&Place, Offset) {
        (&self.partition.place, Offset::Offset(self.partition.next))
    }

    pub fn move_to(&mut self, offset: i64) {
        let Partition { next, end, .. } = &mut self.partition;
        *next = offset.min(end.unwrap_or(i64::MAX)).max(*next);
    }
}
