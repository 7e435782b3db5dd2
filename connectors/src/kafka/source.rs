//! The Kafka source with its options, and where it starts and ends in each partition.

use std::time::Duration;

use chainfuse_core::connector::{SourceExt, Timed};
use chainfuse_core::time::{WatermarkGenerator, Watermarks};
use chainfuse_core::{Result, Timestamp};

use super::cluster::{Cluster, TopicPartition};
use super::partition::Partition;
use super::{Kafka, KafkaRecord};

/// A source of the committed records of some topics. See [`Kafka::source`].
///
/// The offsets are stored in the job's checkpoints. After a restore, a partition or a topic without
/// a stored offset is read from its earliest record, unless the source has an end.
///
/// ```
/// # use chainfuse::prelude::*;
/// use chainfuse::connectors::kafka::Start;
///
/// let orders = Kafka::new("localhost:9092").source("orders").and_topic("returns");
/// let orders = orders.group("shop").start(Start::Committed);
/// let timed = orders.watermarks(Watermarks::bounded(5 * SECOND).idle_after(MINUTE));
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct KafkaSource {
    pub(super) kafka: Kafka,
    pub(super) topics: Vec<String>,
    pub(super) group: Option<String>,
    start: Start,
    /// The time to stop before, in a bounded source. [`Timestamp::MAX`] stands for the latest
    /// offsets.
    pub(super) end: Option<Timestamp>,
    pub(super) discovery_interval: Duration,
    pub(super) skips_lost_records: bool,
}

/// Where a [`KafkaSource`] starts when it has no checkpoint.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Start {
    /// At the oldest record that is kept. It is the default.
    Earliest,
    /// After the newest record.
    Latest,
    /// At the first record of each partition whose timestamp is not before this.
    At(Timestamp),
    /// At the committed offsets of the source's [group](KafkaSource::group), and at the earliest
    /// where that has none.
    Committed,
}

impl Kafka {
    /// A source of the records of `topic`.
    pub fn source(&self, topic: impl Into<String>) -> KafkaSource {
        KafkaSource {
            kafka: self.clone(),
            topics: vec![topic.into()],
            group: None,
            start: Start::Earliest,
            end: None,
            discovery_interval: Duration::from_secs(10),
            skips_lost_records: false,
        }
    }
}

impl KafkaSource {
    /// Reads this topic too.
    pub fn and_topic(mut self, topic: impl Into<String>) -> Self {
        let topic = topic.into();
        if !self.topics.contains(&topic) {
            self.topics.push(topic);
        }
        self
    }

    /// Commits the offsets of each complete checkpoint to this consumer group. The source does not
    /// join the group, and shares no partitions with its members.
    pub fn group(self, group: impl Into<String>) -> Self {
        Self { group: Some(group.into()), ..self }
    }

    /// Sets where the job's first run starts.
    pub fn start(self, start: Start) -> Self {
        Self { start, ..self }
    }

    /// Ends with the records that are there when the job first starts.
    pub fn until_latest(self) -> Self {
        self.until(Timestamp::MAX)
    }

    /// Like [`until_latest`](Self::until_latest), but each partition ends before its first record
    /// whose timestamp is `time` or later.
    pub fn until(self, time: Timestamp) -> Self {
        Self { end: Some(time), ..self }
    }

    /// Sets how often the source looks for new partitions, every 10 seconds by default.
    pub fn discover_every(self, interval: Duration) -> Self {
        Self { discovery_interval: interval, ..self }
    }

    /// Goes on with a warning, rather than failing, where records were deleted before they were
    /// read.
    ///
    /// It reads on from the oldest record after retention, from the cut in a log that was
    /// truncated, and from the start of a topic that was deleted and created again.
    pub fn skip_lost_records(self) -> Self {
        Self { skips_lost_records: true, ..self }
    }

    /// Takes Kafka's timestamps as event time, with `watermarks` for each partition.
    pub fn watermarks<G: WatermarkGenerator<KafkaRecord>>(
        self,
        watermarks: Watermarks<G>,
    ) -> Timed<Self, fn(&KafkaRecord) -> Timestamp, G> {
        self.event_time(|record| record.timestamp, watermarks)
    }

    /// The splits of a job that has no checkpoint.
    pub(super) fn initial_splits(&self) -> Result<Vec<Partition>> {
        let cluster = Cluster::connect(&self.kafka, None)?;
        let partitions = self.partitions(&cluster)?;
        self.splits_from(&cluster, &partitions, self.starts(&cluster, &partitions)?)
    }

    /// A split for each of `partitions`, from its offset in `starts` to the source's end.
    pub(super) fn splits_from(
        &self,
        cluster: &Cluster,
        partitions: &[TopicPartition],
        starts: Vec<i64>,
    ) -> Result<Vec<Partition>> {
        let bounds = starts.into_iter().zip(self.ends(cluster, partitions)?);
        let split = |(id, (next, end))| Partition::new(id, next, end);
        Ok(partitions.iter().cloned().zip(bounds).map(split).collect())
    }

    pub(super) fn partitions(&self, cluster: &Cluster) -> Result<Vec<TopicPartition>> {
        let by_topic = self.topics.iter().map(|topic| cluster.partitions(topic));
        Ok(by_topic.collect::<Result<Vec<_>>>()?.concat())
    }

    pub(super) fn ends(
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
