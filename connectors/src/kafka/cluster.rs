//! Blocking requests for metadata and offsets. Most are retried until the user's `timeout`.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::fmt::Display;
use std::thread;
use std::time::{Duration, Instant};

use chainfuse_core::Result;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerGroupMetadata};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{Offset, TopicPartitionList};

use super::Kafka;
use super::client::EventListener;
use super::token_holders::LoggedIn;

/// How long an unknown topic is retried, since a new topic takes a moment to reach every broker.
const NEW_TOPIC_GRACE: Duration = Duration::from_secs(2);

const FIRST_WAIT: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(50);

const HELD_HELP: &str = "\nhelp: an open transaction may hold them; \
                         `kafka-transactions.sh find-hanging` lists those that never end";

/// The name of a topic, and the number of one of its partitions.
pub type TopicPartition = (String, i32);

/// A client for requests to the brokers, which consumes no records.
pub struct Cluster {
    kafka: Kafka,
    client: LoggedIn<BaseConsumer<EventListener>>,
    group: Option<String>,
    /// Whether any request has succeeded. Before that, a refused handshake means a wrong setting
    /// rather than a broker that is shutting down.
    has_answered: Cell<bool>,
    /// Whether the last listing of offsets failed. librdkafka would go on asking the same leaders.
    has_stale_leaders: Cell<bool>,
}

impl Cluster {
    /// The `group` is needed only to read that group's committed offsets.
    pub fn connect(kafka: &Kafka, group: Option<&str>) -> Result<Self> {
        let of_group =
            group.map(|group| [("group.id", group), ("isolation.level", "read_committed")]);
        let mut config = kafka.config(&[], of_group.as_ref().map_or(&[], |both| both))?;
        let client = kafka.log_in(kafka.create(config.set("enable.auto.commit", "false"))?)?;
        let group = group.map(str::to_owned);
        let (has_answered, has_stale_leaders) = Default::default();
        Ok(Self { kafka: kafka.clone(), client, group, has_answered, has_stale_leaders })
    }

    pub fn partitions(&self, topic: &str) -> Result<Vec<TopicPartition>> {
        let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        if !(1..250).contains(&topic.len()) || !topic.bytes().all(is_legal) {
            return Err(format!(
                "{topic:?} cannot be a Kafka topic, which has up to 249 letters, digits, `.`, `_` and `-`"
            )
            .into());
        }
        self.with_retries(format_args!("find the topic {topic:?}"), |wait| {
            let metadata = self.client.fetch_metadata(Some(topic), wait)?;
            match metadata.topics().first().map(|found| (found.error(), found.partitions())) {
                Some((None, all)) => {
                    Ok(all.iter().map(|each| (topic.to_owned(), each.id())).collect())
                }
                Some((Some(error), _)) => Err(KafkaError::MetadataFetch(error.into())),
                None => Err(KafkaError::MetadataFetch(Code::UnknownTopicOrPartition)),
            }
        })
    }

    pub fn earliest(&self, partitions: &[TopicPartition]) -> Result<Vec<i64>> {
        self.bound(partitions, Offset::Beginning)
    }

    /// The end offsets. With `read_committed`, a partition ends at its first open transaction.
    pub fn latest(&self, partitions: &[TopicPartition]) -> Result<Vec<i64>> {
        self.bound(partitions, Offset::End)
    }

    /// Like [`latest`](Self::latest), but without retries.
    pub fn latest_within(
        &self,
        partitions: &[TopicPartition],
        wait: Duration,
    ) -> KafkaResult<Vec<Option<i64>>> {
        let answer = self.list_offsets(partitions, Offset::End, wait);
        self.drain_events();
        answer
    }

    /// The offset of the first record at or after this time, or else the end.
    pub fn at_time(&self, partitions: &[TopicPartition], millis: i64) -> Result<Vec<i64>> {
        // The ends are listed first, so that a record which arrives between the two requests lies
        // after them.
        let ends = self.latest(partitions)?;
        let found = self.listed(partitions, Offset::Offset(millis.max(0)))?;
        Ok(found.into_iter().zip(ends).map(|(found, end)| found.unwrap_or(end)).collect())
    }

    /// The group's committed offsets. It waits for any open transaction that is about to change
    /// them.
    pub fn committed(&self, partitions: &[TopicPartition]) -> Result<Vec<Option<i64>>> {
        let (group, began) = (self.group.as_deref().unwrap_or_default(), Instant::now());
        let answer =
            self.with_retries(format_args!("read the offsets of the group {group:?}"), |wait| {
                let asked = list(partitions.iter().map(|partition| (partition, Offset::Invalid)))?;
                offsets(partitions, &self.client.committed_offsets(asked, wait)?)
            });
        // librdkafka retries in silence, so such a transaction looks like a broker that is gone.
        let help = if began.elapsed() >= self.kafka.timeout { HELD_HELP } else { "" };
        answer.map_err(|error| format!("{error}{help}").into())
    }

    pub fn group(&self) -> Result<ConsumerGroupMetadata> {
        self.client.group_metadata().ok_or_else(|| "the Kafka client has no group".into())
    }

    fn bound(&self, partitions: &[TopicPartition], which: Offset) -> Result<Vec<i64>> {
        let found: Option<_> = self.listed(partitions, which)?.into_iter().collect();
        found.ok_or_else(|| "a Kafka broker lists no offset for a partition".into())
    }

    fn listed(&self, partitions: &[TopicPartition], time: Offset) -> Result<Vec<Option<i64>>> {
        if partitions.is_empty() {
            return Ok(Vec::new());
        }
        let began = Instant::now();
        let answer =
            self.with_retries("list offsets", |wait| self.list_offsets(partitions, time, wait));
        answer.map_err(|error| {
            let has_timed_out = began.elapsed() >= self.kafka.timeout;
            match has_timed_out.then(|| self.find_unserved(partitions)).flatten() {
                Some(unserved) => format!("{error}; for {unserved}").into(),
                None => error,
            }
        })
    }

    /// Describes the first of `partitions` whose offsets cannot be listed, and why.
    fn find_unserved(&self, partitions: &[TopicPartition]) -> Option<String> {
        partitions.iter().find_map(|partition| {
            let answer =
                self.list_offsets(std::slice::from_ref(partition), Offset::End, FIRST_WAIT);
            let cause = match answer.err()?.rdkafka_error_code() {
                Some(Code::UnknownPartition | Code::LeaderNotAvailable) => "it has no leader",
                _ => "its leader does not answer",
            };
            Some(format!("{}, {cause}", describe(partition)))
        })
    }

    /// One `ListOffsets` request. `time` is a timestamp, `Offset::Beginning` or `Offset::End`.
    fn list_offsets(
        &self,
        partitions: &[TopicPartition],
        time: Offset,
        wait: Duration,
    ) -> KafkaResult<Vec<Option<i64>>> {
        if self.has_stale_leaders.replace(true) {
            for topic in partitions.iter().map(|(topic, _)| topic).collect::<BTreeSet<_>>() {
                self.client.fetch_metadata(Some(topic), wait)?;
            }
        }
        let asked = list(partitions.iter().map(|partition| (partition, time)))?;
        let found = offsets(partitions, &self.client.offsets_for_times(asked, wait)?)?;
        self.has_stale_leaders.set(false);
        Ok(found)
    }

    fn drain_events(&self) {
        self.client.context().drain_events(|| _ = self.client.poll(Duration::ZERO));
    }

    /// Repeats `call` until it succeeds, fails for good, or the user's `timeout` has passed.
    fn with_retries<R>(
        &self,
        task: impl Display,
        call: impl Fn(Duration) -> KafkaResult<R>,
    ) -> Result<R> {
        let (began, timeout) = (Instant::now(), self.kafka.call_timeout());
        let listener = self.client.context();
        loop {
            // The wait is short at first, so that a refused connection is reported soon.
            let wait = began.elapsed().max(FIRST_WAIT).min(timeout.saturating_sub(began.elapsed()));
            let answer = call(wait.max(PAUSE));
            self.drain_events();
            let error = match answer {
                Ok(answer) => {
                    self.has_answered.set(true);
                    listener.reports().last_error = None;
                    return Ok(answer);
                }
                Err(error) => error,
            };
            let is_refused = matches!(
                listener.reports().last_error,
                Some((Code::Authentication | Code::SSL, _))
            );
            let cause = match error.rdkafka_error_code() {
                Some(Code::UnknownTopicOrPartition)
                    if began.elapsed() >= NEW_TOPIC_GRACE.min(timeout) =>
                {
                    "it does not exist".to_owned()
                }
                Some(
                    code @ (Code::TopicAuthorizationFailed
                    | Code::GroupAuthorizationFailed
                    | Code::InvalidGroupId),
                ) => code.to_string(),
                _ if is_refused && !self.has_answered.get() => {
                    "the connection is refused".to_owned()
                }
                _ if began.elapsed() >= self.kafka.timeout => {
                    format!("no answer within the `timeout` of {timeout:?} ({error})")
                }
                _ => {
                    thread::sleep(PAUSE);
                    continue;
                }
            };
            return Err(self.kafka.failure(task, cause, listener));
        }
    }
}

pub fn describe((topic, partition): &TopicPartition) -> String {
    format!("partition {partition} of the topic {topic:?}")
}

pub fn list<'a>(
    offsets: impl IntoIterator<Item = (&'a TopicPartition, Offset)>,
) -> KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for ((topic, partition), offset) in offsets {
        list.add_partition_offset(topic, *partition, offset)?;
    }
    Ok(list)
}

/// The offset that `list` has for each of `partitions`.
fn offsets(
    partitions: &[TopicPartition],
    list: &TopicPartitionList,
) -> KafkaResult<Vec<Option<i64>>> {
    list.elements()
        .iter()
        .try_for_each(rdkafka::topic_partition_list::TopicPartitionListElem::error)?;
    let by_partition = list.to_topic_map();
    let offset = |partition| {
        if let Some(&Offset::Offset(offset)) = by_partition.get(partition) {
            Some(offset)
        } else {
            None
        }
    };
    Ok(partitions.iter().map(offset).collect())
}
