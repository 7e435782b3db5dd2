//! Looks for a subtask's new partitions, and so also notices a cluster or a leader that is silent.

use std::collections::{HashMap, HashSet};
use std::task::Waker;

use chainfuse_core::Result;
use chainfuse_core::plan::Subtask;

use super::KafkaSource;
use super::cluster::{Cluster, Place};
use super::partition::owner;
use crate::lookout::Lookout;

/// A partition of the subtask, as its leader has described it.
pub struct Sighting {
    pub place: Place,
    /// Present the first time that the partition is seen.
    pub earliest: Option<i64>,
    pub latest: i64,
}

/// A source with an end has no new partitions and knows where the others end, so it gets no sightings.
pub fn start(
    source: &KafkaSource,
    subtask: Subtask,
    waker: Waker,
) -> Result<Lookout<Vec<Sighting>>> {
    let (source, cluster) = (source.clone(), Cluster::connect(&source.kafka, None)?);
    let pause = source.discovery_interval.min(source.kafka.timeout / 4);
    let mut known = HashSet::new();
    Lookout::start(waker, move || {
        let mut places = source.places(&cluster)?;
        places.retain(|it| source.end.is_none() && owner(it) % subtask.count() == subtask.index());
        let new: Vec<_> = places.iter().filter(|&it| known.insert(it.clone())).cloned().collect();
        let earliest: HashMap<_, _> = new.iter().zip(cluster.earliest(&new)?).collect();
        let sighting =
            |(latest, place)| Sighting { earliest: earliest.get(&place).copied(), place, latest };
        Ok((cluster.latest(&places)?.into_iter().zip(places).map(sighting).collect(), pause))
    })
}
