//! Questions to the brokers. Each waits for its answer, and most are asked again until the timeout.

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
use super::client::{Listener, create};

/// How long a topic may be unknown, since news of one takes a moment to reach every broker.
const NEW_TOPIC_GRACE: Duration = Duration::from_secs(2);

const FIRST_WAIT: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(50);

const HELD_HELP: &str = "\nhelp: an open transaction may hold them; \
                         `kafka-transactions.sh find-hanging` lists those that never end";

/// A topic and a partition of it.
pub type Place = (String, i32);

pub struct Cluster {
    kafka: Kafka,
    client: BaseConsumer<Listener>,
    group: Option<String>,
    /// Until then, a refused handshake is a wrong setting rather than a broker on its way down.
    has_answered: Cell<bool>,
    /// Whether the last listing of offsets failed. librdkafka would go on asking the same leaders.
    has_stale_leaders: Cell<bool>,
}

impl Cluster {
    /// With a `group` it can tell that group's offsets.
    pub fn connect(kafka: &Kafka, group: Option<&str>) -> Result<Self> {
        let of_group =
            group.map(|group| [("group.id", group), ("isolation.level", "read_committed")]);
        let mut config = kafka.config(&[], of_group.as_ref().map_or(&[], |both| both))?;
        let client = create(config.set("enable.auto.commit", "false"))?;
        let group = group.map(str::to_owned);
        let (has_answered, has_stale_leaders) = Default::default();
        Ok(Self { kafka: kafka.clone(), client, group, has_answered, has_stale_leaders })
    }

    pub fn partitions(&self, topic: &str) -> Result<Vec<Place>> {
        let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        if !(1..250).contains(&topic.len()) || !topic.bytes().all(is_legal) {
            return Err(format!(
                "{topic:?} cannot be a Kafka topic, which has up to 249 letters, digits, `.`, `_` and `-`"
            )
            .into());
        }
        self.ask(format_args!("find the topic {topic:?}"), |wait| {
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

    pub fn earliest(&self, places: &[Place]) -> Result<Vec<i64>> {
        self.bound(places, Offset::Beginning)
    }

    /// For a reader of committed records, an open transaction is the end.
    pub fn latest(&self, places: &[Place]) -> Result<Vec<i64>> {
        self.bound(places, Offset::End)
    }

    /// As [`latest`](Self::latest), but it asks only once.
    pub fn latest_within(&self, places: &[Place], wait: Duration) -> KafkaResult<Vec<Option<i64>>> {
        let answer = self.list_offsets(places, Offset::End, wait);
        self.hear_events();
        answer
    }

    /// The offset of the first record at or after this time, or else the end.
    pub fn at_time(&self, places: &[Place], millis: i64) -> Result<Vec<i64>> {
        // First, so that a record which arrives in between lies after it.
        let ends = self.latest(places)?;
        let found = self.listed(places, Offset::Offset(millis.max(0)))?;
        Ok(found.into_iter().zip(ends).map(|(found, end)| found.unwrap_or(end)).collect())
    }

    /// It waits for a transaction that is about to change them.
    pub fn committed(&self, places: &[Place]) -> Result<Vec<Option<i64>>> {
        let (group, began) = (self.group.as_deref().unwrap_or_default(), Instant::now());
        let answer = self.ask(format_args!("read the offsets of the group {group:?}"), |wait| {
            let asked = list(places.iter().map(|place| (place, Offset::Invalid)))?;
            offsets(places, &self.client.committed_offsets(asked, wait)?)
        });
        // librdkafka retries in silence, so such a transaction looks like a broker that is gone.
        let help = if began.elapsed() >= self.kafka.timeout { HELD_HELP } else { "" };
        answer.map_err(|error| format!("{error}{help}").into())
    }

    pub fn group(&self) -> Result<ConsumerGroupMetadata> {
        self.client.group_metadata().ok_or_else(|| "the Kafka client has no group".into())
    }

    fn bound(&self, places: &[Place], which: Offset) -> Result<Vec<i64>> {
        let found: Option<_> = self.listed(places, which)?.into_iter().collect();
        found.ok_or_else(|| "a Kafka broker lists no offset for a partition".into())
    }

    fn listed(&self, places: &[Place], time: Offset) -> Result<Vec<Option<i64>>> {
        if places.is_empty() {
            return Ok(Vec::new());
        }
        let began = Instant::now();
        self.ask("list offsets", |wait| self.list_offsets(places, time, wait)).map_err(|error| {
            let has_timed_out = began.elapsed() >= self.kafka.timeout;
            match has_timed_out.then(|| self.find_unserved(places)).flatten() {
                Some(unserved) => format!("{error}; for {unserved}").into(),
                None => error,
            }
        })
    }

    /// The first of `places` whose offsets cannot be listed, and why.
    fn find_unserved(&self, places: &[Place]) -> Option<String> {
        places.iter().find_map(|place| {
            let answer = self.list_offsets(std::slice::from_ref(place), Offset::End, FIRST_WAIT);
            let cause = match answer.err()?.rdkafka_error_code() {
                Some(Code::UnknownPartition | Code::LeaderNotAvailable) => "it has no leader",
                _ => "its leader does not answer",
            };
            Some(format!("{}, {cause}", describe(place)))
        })
    }

    /// The protocol takes a time, or one of the two bounds, in place of an offset.
    fn list_offsets(
        &self,
        places: &[Place],
        time: Offset,
        wait: Duration,
    ) -> KafkaResult<Vec<Option<i64>>> {
        if self.has_stale_leaders.replace(true) {
            for topic in places.iter().map(|(topic, _)| topic).collect::<BTreeSet<_>>() {
                self.client.fetch_metadata(Some(topic), wait)?;
            }
        }
        let asked = list(places.iter().map(|place| (place, time)))?;
        let found = offsets(places, &self.client.offsets_for_times(asked, wait)?)?;
        self.has_stale_leaders.set(false);
        Ok(found)
    }

    fn hear_events(&self) {
        self.client.context().catch_up(|| _ = self.client.poll(Duration::ZERO));
    }

    fn ask<R>(&self, task: impl Display, call: impl Fn(Duration) -> KafkaResult<R>) -> Result<R> {
        let (began, timeout) = (Instant::now(), self.kafka.call_timeout());
        let listener = self.client.context();
        loop {
            // Short at first, so that a refusal is told soon.
            let wait = began.elapsed().max(FIRST_WAIT).min(timeout.saturating_sub(began.elapsed()));
            let answer = call(wait.max(PAUSE));
            self.hear_events();
            let error = match answer {
                Ok(answer) => {
                    self.has_answered.set(true);
                    listener.reports().trouble = None;
                    return Ok(answer);
                }
                Err(error) => error,
            };
            let is_refused =
                matches!(listener.reports().trouble, Some((Code::Authentication | Code::SSL, _)));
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

pub fn describe((topic, partition): &Place) -> String {
    format!("partition {partition} of the topic {topic:?}")
}

pub fn list<'a>(
    offsets: impl IntoIterator<Item = (&'a Place, Offset)>,
) -> KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for ((topic, partition), offset) in offsets {
        list.add_partition_offset(topic, *partition, offset)?;
    }
    Ok(list)
}

/// What `list` has for each of `places`.
fn offsets(places: &[Place], list: &TopicPartitionList) -> KafkaResult<Vec<Option<i64>>> {
    list.elements()
        .iter()
        .try_for_each(rdkafka::topic_partition_list::TopicPartitionListElem::error)?;
    let by_place = list.to_topic_map();
    let offset = |place| {
        if let Some(&Offset::Offset(offset)) = by_place.get(place) { Some(offset) } else { None }
    };
    Ok(places.iter().map(offset).collect())
}
