//! Partition discovery for one subtask. Its requests also notice a cluster or a leader that has
//! stopped answering.

use std::collections::{HashMap, HashSet};
use std::task::Waker;

use chainfuse_core::Result;
use chainfuse_core::plan::Subtask;

use super::cluster::{Cluster, TopicPartition};
use super::partition::owner;
use super::subscription::Subscription;
use crate::discovery::SplitDiscovery;

/// One of the subtask's partitions, with its offsets as its leader has listed them.
pub struct DiscoveredPartition {
    pub id: TopicPartition,
    /// Present the first time that the partition is seen.
    pub earliest: Option<i64>,
    pub latest: i64,
}

/// Starts the discovery thread. A bounded source takes no new partitions and knows its end offsets,
/// so its lists are always empty.
pub fn start(
    source: &Subscription,
    subtask: Subtask,
    waker: Waker,
) -> Result<SplitDiscovery<Vec<DiscoveredPartition>>> {
    let (source, cluster) = (source.clone(), Cluster::connect(&source.kafka, None)?);
    let pause = source.discovery_interval.min(source.kafka.timeout / 4);
    let mut known = HashSet::new();
    SplitDiscovery::start(waker, move || {
        let mut partitions = source.partitions(&cluster)?;
        partitions
            .retain(|it| source.end.is_none() && owner(it) % subtask.count() == subtask.index());
        let new: Vec<_> =
            partitions.iter().filter(|&it| known.insert(it.clone())).cloned().collect();
        let earliest: HashMap<_, _> = new.iter().zip(cluster.earliest(&new)?).collect();
        let discovered =
            |(latest, id)| DiscoveredPartition { earliest: earliest.get(&id).copied(), id, latest };
        Ok((
            cluster.latest(&partitions)?.into_iter().zip(partitions).map(discovered).collect(),
            pause,
        ))
    })
}
