//! Publishes numbered batches in Kafka transactions, each exactly once.
//!
//! A writer numbers its batches consecutively. A batch's transaction also commits that number as
//! the offset of a consumer group: the *progress marker*. After a crash, the marker tells which
//! batches have been published.

use std::cmp::Ordering;
use std::time::{Duration, Instant};

use chainfuse_core::{BoxError, Result};
use rdkafka::Offset;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::Producer as _;

use super::cluster::{Cluster, TopicPartition, list};
use super::producer::Producer;
use super::{Kafka, KafkaMessage};

/// The least number of attempts at a transaction that times out or that the brokers abort.
const ATTEMPTS: u32 = 3;

/// librdkafka's default for `transaction.timeout.ms`.
const TRANSACTION_MILLIS: u64 = 60_000;

const FENCED_HELP: &str = "\nhelp: another sink or job has the same `exactly_once` name, \
                           or a transaction outlasted `transaction.timeout.ms`";

/// The transactional producer of one writer, with its progress marker.
pub struct BatchPublisher {
    /// The transactional id.
    pub writer: String,
    /// Where the marker is committed. A group's offset needs a partition, so this is partition 0 of
    /// the sink's topic.
    pub marker_at: TopicPartition,
    /// The number of the last published batch. `None` if Kafka has no marker, or it has expired.
    pub published: Option<i64>,
    producer: Producer,
    cluster: Cluster,
}

/// Why a transaction has failed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum FailureKind {
    /// The brokers were slow or unreachable. This is retried until the user's `timeout`.
    Outage,
    /// The transaction outlasted `transaction.timeout.ms`, so the brokers have aborted it and
    /// fenced its producer. This is retried like an outage.
    Expired,
    /// Another transaction may succeed.
    Transient,
    Fatal,
}

impl BatchPublisher {
    /// Fences any earlier producer with the id `writer`, which completes or aborts its transaction,
    /// and reads the marker.
    pub fn open(kafka: &Kafka, batch_bytes: usize, writer: String, topic: String) -> Result<Self> {
        let cluster = Cluster::connect(kafka, Some(&format!("{writer}-progress")))?;
        let (producer, marker_at) =
            (Producer::connect(kafka, batch_bytes, Some(&writer))?, (topic, 0));
        producer.client.init_transactions(kafka.call_timeout()).map_err(|error| {
            producer.drain_events();
            kafka.failure(
                format_args!("start transactions as {writer:?}"),
                error,
                producer.client.context(),
            )
        })?;
        let published = cluster.committed(std::slice::from_ref(&marker_at))?[0];
        Ok(Self { writer, marker_at, published, producer, cluster })
    }

    /// Reconnects if the producer's `batch.size` is above `bytes`.
    pub fn limit_batches(&mut self, bytes: usize) -> Result<()> {
        if bytes < self.producer.batch_bytes {
            let published = self.published;
            self.reopen(bytes)?;
            if self.published > published {
                let cause = format!("another producer has written as {:?}", self.writer);
                return Err(format!("{}{FENCED_HELP}", self.producer.failure(cause)).into());
            }
        }
        Ok(())
    }

    /// Writes `messages` and the marker `number` in one transaction, with retries.
    pub fn publish(&mut self, number: i64, messages: &[KafkaMessage]) -> Result<()> {
        let (began, timeout) = (Instant::now(), self.producer.kafka.timeout);
        for attempt in 1.. {
            let Err((failure, error)) = self.transact(number, messages) else { break };
            let may_retry = match failure {
                FailureKind::Outage | FailureKind::Expired => {
                    attempt < ATTEMPTS || began.elapsed() < timeout
                }
                FailureKind::Transient => attempt < ATTEMPTS,
                FailureKind::Fatal => false,
            };
            if !may_retry {
                return Err(error);
            }
            tracing::warn!("{error}; trying again");
            // Recover as after a crash, since a commit that timed out may still have happened.
            self.reopen(self.producer.batch_bytes)?;
            match self.published.cmp(&Some(number)) {
                Ordering::Less => {}
                Ordering::Equal if failure != FailureKind::Expired => break,
                _ => return Err(format!("{error}{FENCED_HELP}").into()),
            }
        }
        self.published = Some(number);
        Ok(())
    }

    fn reopen(&mut self, batch_bytes: usize) -> Result<()> {
        let (writer, topic) = (self.writer.clone(), self.marker_at.0.clone());
        *self = Self::open(&self.producer.kafka, batch_bytes, writer, topic)?;
        Ok(())
    }

    fn transact(
        &self,
        number: i64,
        messages: &[KafkaMessage],
    ) -> Result<(), (FailureKind, BoxError)> {
        let (Producer { client, kafka, .. }, began) = (&self.producer, Instant::now());
        let lifetime = kafka.number("transaction.timeout.ms").unwrap_or(TRANSACTION_MILLIS);
        let fatal = |error| (FailureKind::Fatal, error);
        let failure = |error: KafkaError| {
            let failure = match &error {
                KafkaError::Transaction(it) if it.is_retriable() => FailureKind::Outage,
                KafkaError::Transaction(it) if it.txn_requires_abort() => {
                    if is_timeout(it.code()) {
                        FailureKind::Outage
                    } else {
                        FailureKind::Transient
                    }
                }
                _ if began.elapsed() >= Duration::from_millis(lifetime) => FailureKind::Expired,
                _ => FailureKind::Fatal,
            };
            (failure, self.explain(&error))
        };
        client.begin_transaction().map_err(failure)?;
        let sent =
            messages.iter().try_for_each(|message| self.producer.send(message, &self.marker_at.0));
        self.producer.drain().map_err(fatal)?;
        let delivered = match self.producer.take_undelivered() {
            Some((Some(Code::MessageSizeTooLarge), error)) => return Err(fatal(error)),
            Some((Some(code), error)) if is_timeout(code) => {
                return Err((FailureKind::Outage, error));
            }
            other => other.map_or(Ok(()), |(_, error)| Err(error)),
        };

        let marker = list([(&self.marker_at, Offset::Offset(number))]).map_err(failure)?;
        let group = self.cluster.group().map_err(fatal)?;
        // This comes before the check of the deliveries, since only its error says whether to try
        // again.
        client
            .send_offsets_to_transaction(&marker, &group, kafka.call_timeout())
            .map_err(failure)?;
        sent.and(delivered).map_err(fatal)?;
        client.commit_transaction(kafka.call_timeout()).map_err(failure)
    }

    fn explain(&self, error: &KafkaError) -> BoxError {
        let is_fenced =
            matches!(error.rdkafka_error_code(), Some(Code::Fenced | Code::ProducerFenced));
        let help = if is_fenced { FENCED_HELP } else { "" };
        format!("{}{help}", self.producer.failure(format_args!("as {:?}: {error}", self.writer)))
            .into()
    }
}

fn is_timeout(code: Code) -> bool {
    use Code::{MessageTimedOut, OperationTimedOut, RequestTimedOut, TimedOutQueue};
    matches!(code, MessageTimedOut | OperationTimedOut | RequestTimedOut | TimedOutQueue)
}
