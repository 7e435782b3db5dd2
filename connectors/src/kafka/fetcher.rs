//! Wraps the consumer of one subtask, and yields its records, statistics and errors in one
//! consistent order.

use std::collections::HashMap;
use std::sync::mpsc;
use std::task::Waker;
use std::thread;
use std::time::Duration;

use chainfuse_core::Result;
use chainfuse_core::metrics::Gauge;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::BorrowedMessage;
use rdkafka::{Offset, Statistics};

use super::client::EventListener;
use super::cluster::{TopicPartition, list};
use super::log_text::{self, Truncation};
use super::partition::Partition;
use super::status::{self, Status};
use super::subscription::Subscription;
use super::token_holders::LoggedIn;
use super::{Kafka, native};

pub struct Fetcher {
    kafka: Kafka,
    consumer: LoggedIn<BaseConsumer<EventListener>>,
    pending_records: Gauge,
    topic_ids: HashMap<String, String>,
    /// Whether the consumer has given up on a partition, which only its statistics name.
    has_stopped: bool,
    truncations: Vec<Truncation>,
    records_polled: u64,
    /// Statistics overtake the records in the queue. So they are held here until `records_polled`
    /// reaches the number beside them.
    early_statistics: Option<(u64, Box<Statistics>)>,
}

pub enum Fetched<R> {
    Record(R),
    /// This topic has a new [id](Fetcher::topic_id), and the records that follow belong to that id.
    TopicId(String),
    Statuses(HashMap<TopicPartition, Status>),
    /// librdkafka has skipped a batch that it cannot read. It gives the offset, but not the
    /// partition.
    Unreadable {
        offset: Option<i64>,
        problem: &'static str,
    },
}

impl Fetcher {
    pub fn connect(source: &Subscription, waker: Waker, pending_records: Gauge) -> Result<Self> {
        let kafka = source.kafka.clone();
        let defaults = [
            ("isolation.level", "read_committed"),
            ("check.crcs", "true"),
            // By default, a full queue pauses fetching for a second.
            ("fetch.queue.backoff.ms", "10"),
        ];
        let interval = status::interval(&kafka).as_millis().to_string();
        let debug = kafka.properties.get("debug").filter(|own| !own.is_empty());
        let debug = debug.map_or("metadata".into(), |own| format!("metadata,{own}"));
        let fixed = [
            // librdkafka assigns nothing without a group, although it does not join it.
            ("group.id", source.group.as_deref().unwrap_or("chainfuse")),
            ("enable.auto.commit", "false"),
            ("enable.auto.offset.store", "false"),
            ("auto.offset.reset", "error"),
            ("statistics.interval.ms", &interval),
            // The debug log is the only source of topic ids. See `log_text::topic_id`.
            ("debug", &debug),
        ];
        let mut consumer: BaseConsumer<_> = kafka.create(&kafka.config(&defaults, &fixed)?)?;
        consumer.set_nonempty_callback(move || waker.wake_by_ref());
        Ok(Self {
            consumer: kafka.log_in(consumer)?,
            kafka,
            pending_records,
            topic_ids: HashMap::new(),
            has_stopped: false,
            truncations: Vec::new(),
            records_polled: 0,
            early_statistics: None,
        })
    }

    pub fn listener(&self) -> &EventListener {
        self.consumer.context()
    }

    pub fn topic_id(&self, topic: &str) -> Option<&String> {
        self.topic_ids.get(topic)
    }

    pub fn assign(&self, partition: &Partition) -> Result<()> {
        let mut position = list([partition.position()])?;
        self.consumer.incremental_assign(&position)?;
        if let Some(epoch) = partition.leader_epoch {
            // librdkafka validates the offset against the leader epoch only after a seek.
            native::set_leader_epoch(&mut position, 0, epoch);
            self.consumer.seek_partitions(position, self.kafka.call_timeout())?;
        }
        Ok(())
    }

    pub fn pause(&self, partition: &Partition) -> Result<()> {
        Ok(self.consumer.pause(&list([partition.position()])?)?)
    }

    pub fn commit(&self, partitions: &[Partition]) -> Result<()> {
        let positions = list(partitions.iter().map(Partition::position))?;
        Ok(self.consumer.commit(&positions, CommitMode::Async)?)
    }

    /// For each partition, the offset after the last record or transaction marker that was polled,
    /// and its leader epoch.
    pub fn positions(&self) -> Result<HashMap<TopicPartition, (i64, Option<i32>)>> {
        let list = self.consumer.position()?;
        let known = list.elements().into_iter().enumerate().filter_map(|(index, element)| {
            let Offset::Offset(offset) = element.offset() else { return None };
            let partition = (element.topic().to_owned(), element.partition());
            Some((partition, (offset, native::leader_epoch(&list, index))))
        });
        Ok(known.collect())
    }

    /// Returns `None` only when the consumer's queue is empty. The next entry in the queue then
    /// wakes the task. `read` takes what it needs of a record.
    pub fn poll<R>(
        &mut self,
        mut read: impl FnMut(&BorrowedMessage<'_>) -> R,
    ) -> Result<Option<Fetched<R>>> {
        loop {
            let polled = self.records_polled;
            if let Some((_, statistics)) = self.early_statistics.take_if(|it| it.0 <= polled) {
                let statuses = status::statuses(&statistics, self.has_stopped, &self.truncations);
                return Ok(Some(Fetched::Statuses(statuses)));
            }
            let polled = self.consumer.poll(Duration::ZERO);
            let event = match polled.map(|it| it.map(|message| read(&message))) {
                Some(Ok(record)) => {
                    self.records_polled += 1;
                    return Ok(Some(Fetched::Record(record)));
                }
                Some(Err(error)) => self.handle_error(&error)?,
                None if self.listener().take_has_event() => self.take_reports(),
                None => return Ok(None),
            };
            if event.is_some() {
                return Ok(event);
            }
        }
    }

    fn take_reports<R>(&mut self) -> Option<Fetched<R>> {
        let mut reports = self.consumer.context().reports();
        if let Some(statistics) = reports.statistics.take() {
            self.pending_records.set(status::pending_records(&statistics));
            let due = self.records_polled + status::queue_length(&statistics);
            if self.early_statistics.as_ref().is_none_or(|(earlier, _)| due <= *earlier) {
                self.early_statistics = Some((due, statistics));
            }
        }
        let (topic, id) = reports.topic_id.take()?;
        self.topic_ids.insert(topic.clone(), id);
        Some(Fetched::TopicId(topic))
    }

    /// Turns a consumer error into an event or a failure. Any other is ignored, since librdkafka
    /// retries it and the watchdog limits how long.
    #[cold]
    fn handle_error<R>(&mut self, error: &KafkaError) -> Result<Option<Fetched<R>>> {
        let last_error = self.listener().reports().last_error.clone();
        let reason = last_error.map(|(_, reason)| reason).unwrap_or_default();
        let problem = match error {
            KafkaError::MessageConsumption(Code::AutoOffsetReset) => {
                self.has_stopped = true;
                self.truncations.extend(Truncation::parse(&reason));
                return Ok(None);
            }
            KafkaError::MessageConsumption(Code::BadMessage | Code::BadCompression) => "is damaged",
            KafkaError::MessageConsumption(Code::NotImplemented) => "has an unknown format",
            KafkaError::MessageConsumption(Code::MessageSizeTooLarge) => "is too large to fetch",
            KafkaError::MessageConsumption(Code::TopicAuthorizationFailed)
            | KafkaError::MessageConsumptionFatal(_) => {
                return Err(self.kafka.failure("read", error, self.listener()));
            }
            _ => {
                tracing::debug!("{error}");
                return Ok(None);
            }
        };
        Ok(Some(Fetched::Unreadable { offset: log_text::offset(&reason), problem }))
    }

    /// Drops the consumer on another thread, and waits at most `timeout`. Dropping waits for
    /// pending commits, which takes long if the brokers are gone.
    pub fn close(self, timeout: Duration) -> Result<()> {
        let (consumer, (closing, closed)) = (self.consumer, mpsc::channel::<()>());
        thread::Builder::new().spawn(move || drop((consumer, closing)))?;
        _ = closed.recv_timeout(timeout);
        Ok(())
    }
}
