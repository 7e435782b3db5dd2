//! A Kafka partition as a split: how far it has been read, and which subtask reads it.

use rdkafka::Offset;
use serde::{Deserialize, Serialize};

use super::cluster::TopicPartition;

/// A partition and the offsets that are left to read, as a checkpoint stores them.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Partition {
    /// The topic and the number of the partition.
    #[serde(rename = "place")]
    pub(super) id: TopicPartition,
    /// The offset of the next record.
    pub(super) next: i64,
    /// The offset to stop before, in a bounded source.
    pub(super) end: Option<i64>,
    /// Tells the topic that was read from a later topic of the same name.
    #[serde(default)]
    pub(super) topic_id: Option<String>,
    /// The leader epoch of the record before `next`. The leader tells from it whether the log has
    /// been truncated since.
    #[serde(default)]
    pub(super) leader_epoch: Option<i32>,
}

impl Partition {
    pub(super) fn new(id: TopicPartition, next: i64, end: Option<i64>) -> Self {
        Self { id, next, end, topic_id: None, leader_epoch: None }
    }

    pub(super) fn position(&self) -> (&TopicPartition, Offset) {
        (&self.id, Offset::Offset(self.next))
    }
}

/// The subtask that reads a partition, modulo the parallelism. A topic's partitions are dealt
/// round-robin, from a start that its name picks.
pub fn owner((topic, partition): &TopicPartition) -> usize {
    (crc32fast::hash(topic.as_bytes()) >> 8) as usize + partition.unsigned_abs() as usize
}
