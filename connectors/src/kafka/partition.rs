//! A partition as a split: how far it has been read, and whose it is.

use serde::{Deserialize, Serialize};

use super::cluster::Place;

/// A partition, and the part of it that is left to read.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Partition {
    pub(super) place: Place,
    pub(super) next: i64,
    pub(super) end: Option<i64>,
}

/// The partitions of a topic go round the subtasks, from one that its name picks.
pub fn owner((topic, partition): &Place) -> usize {
    (crc32fast::hash(topic.as_bytes()) >> 8) as usize + partition.unsigned_abs() as usize
}
