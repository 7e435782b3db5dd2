//! A partition as a split: how far it has been read, and whose it is.

use rdkafka::Offset;
use serde::{Deserialize, Serialize};

use super::cluster::Place;

/// A partition, and the part of it that is left to read.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Partition {
    pub(super) place: Place,
    pub(super) next: i64,
    pub(super) end: Option<i64>,
    /// It tells the topic that was read from a later one of the same name.
    #[serde(default)]
    pub(super) topic_id: Option<String>,
    /// That of the record before `next`. The leader tells by it whether the log was truncated since.
    #[serde(default)]
    pub(super) leader_epoch: Option<i32>,
}

impl Partition {
    pub(super) fn new(place: Place, next: i64, end: Option<i64>) -> Self {
        Self { place, next, end, topic_id: None, leader_epoch: None }
    }

    pub(super) fn position(&self) -> (&Place, Offset) {
        (&self.place, Offset::Offset(self.next))
    }
}

/// The partitions of a topic go round the subtasks, from one that its name picks.
pub fn owner((topic, partition): &Place) -> usize {
    (crc32fast::hash(topic.as_bytes()) >> 8) as usize + partition.unsigned_abs() as usize
}
