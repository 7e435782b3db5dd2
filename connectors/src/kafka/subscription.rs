//! What a source reads, and where it starts and ends in each partition.

use std::time::Duration;

use chainfuse_core::{Result, Timestamp};

use super::cluster::{Cluster, TopicPartition};
use super::partition::Partition;
use super::{Kafka, Start};

#[derive(Debug, Clone)]
pub struct Subscription {
    pub kafka: Kafka,
    pub topics: Vec<String>,
    pub group: Option<String>,
    pub start: Start,
    /// The time to stop before, in a bounded source. [`Timestamp::MAX`] stands for the latest
    /// offsets.
    pub end: Option<Timestamp>,
    pub discovery_interval: Duration,
    pub skips_lost_records: bool,
}

impl Subscription {
    /// The splits of a job that has no checkpoint.
    pub fn initial_splits(&self) -> Result<Vec<Partition>> {
        let cluster = Cluster::connect(&self.kafka, None)?;
        let partitions = self.partitions(&cluster)?;
        self.splits_from(&cluster, &partitions, self.starts(&cluster, &partitions)?)
    }

    /// A split for each of `partitions`, from its offset in `starts` to the source's end.
    pub fn splits_from(
        &self,
        cluster: &Cluster,
        partitions: &[TopicPartition],
        starts: Vec<i64>,
    ) -> Result<Vec<Partition>> {
        let bounds = starts.into_iter().zip(self.ends(cluster, partitions)?);
        let split = |(id, (next, end))| Partition::new(id, next, end);
        Ok(partitions.iter().cloned().zip(bounds).map(split).collect())
    }

    pub fn partitions(&self, cluster: &Cluster) -> Result<Vec<TopicPartition>> {
        let by_topic = self.topics.iter().map(|topic| cluster.partitions(topic));
        Ok(by_topic.collect::<Result<Vec<_>>>()?.concat())
    }

    pub fn ends(
        &self,
        cluster: &Cluster,
        partitions: &[TopicPartition],
    ) -> Result<Vec<Option<i64>>> {
        let ends = match self.end {
            None => return Ok(vec![None; partitions.len()]),
            Some(Timestamp::MAX) => cluster.latest(partitions)?,
            Some(time) => cluster.at_time(partitions, time.as_millis())?,
        };
        Ok(ends.into_iter().map(Some).collect())
    }

    fn starts(&self, cluster: &Cluster, partitions: &[TopicPartition]) -> Result<Vec<i64>> {
        match (self.start, self.group.as_deref()) {
            (Start::Earliest, _) => cluster.earliest(partitions),
            (Start::Latest, _) => cluster.latest(partitions),
            (Start::At(time), _) => cluster.at_time(partitions, time.as_millis()),
            (Start::Committed, None) => Err("`Start::Committed` needs a `group`".into()),
            (Start::Committed, group) => {
                let committed = Cluster::connect(&self.kafka, group)?.committed(partitions)?;
                let both = committed.into_iter().zip(cluster.earliest(partitions)?);
                Ok(both.map(|(committed, earliest)| committed.unwrap_or(earliest)).collect())
            }
        }
    }
}
