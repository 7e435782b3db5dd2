//! The Kafka source with its options.

use std::sync::Arc;
use std::time::Duration;

use chainfuse_core::connector::{SourceExt, Timed};
use chainfuse_core::time::{TimeFormat, WatermarkGenerator, Watermarks};
use chainfuse_core::{Record, Timestamp};
use derive_where::derive_where;

use super::decode::{DecoderFactory, Undecoded};
use super::subscription::Subscription;
use super::{Kafka, KafkaRecord, TypedRecord};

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
#[derive_where(Debug, Clone)]
#[must_use]
pub struct KafkaSource<T = KafkaRecord> {
    pub(super) subscription: Subscription,
    pub(super) time_format: TimeFormat,
    pub(super) skips_tombstones: bool,
    #[derive_where(skip(Debug))]
    pub(super) decoder: DecoderFactory<T>,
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
        let subscription = Subscription {
            kafka: self.clone(),
            topics: vec![topic.into()],
            group: None,
            start: Start::Earliest,
            end: None,
            discovery_interval: Duration::from_secs(10),
            skips_lost_records: false,
        };
        KafkaSource {
            subscription,
            time_format: TimeFormat::new(),
            skips_tombstones: false,
            decoder: Arc::new(|_| Box::new(|it| KafkaRecord::copy(it).map_err(Undecoded::Fatal))),
        }
    }
}

impl<T> KafkaSource<T> {
    /// Reads this topic too.
    pub fn and_topic(mut self, topic: impl Into<String>) -> Self {
        let topic = topic.into();
        if !self.subscription.topics.contains(&topic) {
            self.subscription.topics.push(topic);
        }
        self
    }

    /// Commits the offsets of each complete checkpoint to this consumer group. The source does not
    /// join the group, and shares no partitions with its members.
    pub fn group(mut self, group: impl Into<String>) -> Self {
        self.subscription.group = Some(group.into());
        self
    }

    /// Sets where the job's first run starts.
    pub fn start(mut self, start: Start) -> Self {
        self.subscription.start = start;
        self
    }

    /// Ends with the records that are there when the job first starts.
    pub fn until_latest(self) -> Self {
        self.until(Timestamp::MAX)
    }

    /// Like [`until_latest`](Self::until_latest), but each partition ends before its first record
    /// whose timestamp is `time` or later.
    pub fn until(mut self, time: Timestamp) -> Self {
        self.subscription.end = Some(time);
        self
    }

    /// Sets how often the source looks for new partitions, every 10 seconds by default.
    pub fn discover_every(mut self, interval: Duration) -> Self {
        self.subscription.discovery_interval = interval;
        self
    }

    /// Goes on with a warning, rather than failing, where records were deleted before they were
    /// read.
    ///
    /// It reads on from the oldest record after retention, from the cut in a log that was
    /// truncated, and from the start of a topic that was deleted and created again.
    pub fn skip_lost_records(mut self) -> Self {
        self.subscription.skips_lost_records = true;
        self
    }

    /// Leaves out the records that have no value.
    pub fn skip_tombstones(self) -> Self {
        Self { skips_tombstones: true, ..self }
    }

    /// Says how the [`Timestamp`]s in the values are written, where they do not say so themselves.
    pub fn time_format(self, time_format: TimeFormat) -> Self {
        Self { time_format, ..self }
    }
}

impl KafkaSource {
    /// Takes Kafka's timestamps as event time, with `watermarks` for each partition.
    pub fn watermarks<G: WatermarkGenerator<KafkaRecord>>(
        self,
        watermarks: Watermarks<G>,
    ) -> Timed<Self, fn(&KafkaRecord) -> Timestamp, G> {
        self.event_time(|record| record.timestamp, watermarks)
    }
}

impl<T: Record> KafkaSource<TypedRecord<T>> {
    /// Takes Kafka's timestamps as event time, with `watermarks` for each partition.
    #[allow(clippy::type_complexity, reason = "callers only pass it to `env.source`")]
    pub fn watermarks<G: WatermarkGenerator<TypedRecord<T>>>(
        self,
        watermarks: Watermarks<G>,
    ) -> Timed<Self, fn(&TypedRecord<T>) -> Timestamp, G> {
        self.event_time(|record| record.timestamp, watermarks)
    }
}
