//! Transactions that say how far they have come.
//!
//! Each batch of a writer has the next number. Its transaction also commits that number as the
//! offset of a consumer group, so after a crash the group tells whether the batch is out.

use std::cmp::Ordering;
use std::time::{Duration, Instant};

use chainfuse_core::{BoxError, Result};
use rdkafka::Offset;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::Producer as _;

use super::cluster::{Cluster, Place, list};
use super::producer::Producer;
use super::{Kafka, KafkaMessage};

/// How often a transaction is tried at least, if it times out or the brokers abort it.
const ATTEMPTS: u32 = 3;

/// librdkafka's default for `transaction.timeout.ms`.
const TRANSACTION_MILLIS: u64 = 60_000;

const RIVAL_HELP: &str = "\nhelp: another sink or job has the same `exactly_once` name, \
                          or a transaction outlasted `transaction.timeout.ms`";

pub struct Ledger {
    /// Its transactional id.
    pub writer: String,
    /// A group's offset needs a partition, so it is filed under the first of the sink's topic.
    pub place: Place,
    /// The number of the last batch that is out, unless Kafka has none or has forgotten it.
    pub published: Option<i64>,
    producer: Producer,
    cluster: Cluster,
}

/// Why a transaction has failed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Setback {
    /// The brokers were slow or away, which is waited out for the `timeout`.
    Outage,
    /// It was refused after `transaction.timeout.ms`, when the brokers abort it and shut its
    /// producer out as they would for a rival. That is waited out too.
    Expired,
    /// Another transaction may succeed.
    Passing,
    Fatal,
}

impl Ledger {
    /// Shuts out any earlier producer of `writer`, and settles its transaction.
    pub fn open(kafka: &Kafka, batch_bytes: usize, writer: String, topic: String) -> Result<Self> {
        let cluster = Cluster::connect(kafka, Some(&format!("{writer}-progress")))?;
        let (producer, place) = (Producer::connect(kafka, batch_bytes, Some(&writer))?, (topic, 0));
        producer.client.init_transactions(kafka.call_timeout()).map_err(|error| {
            producer.catch_up();
            kafka.failure(
                format_args!("start transactions as {writer:?}"),
                error,
                producer.client.context(),
            )
        })?;
        let published = cluster.committed(std::slice::from_ref(&place))?[0];
        Ok(Self { writer, place, published, producer, cluster })
    }

    /// Makes its producer put no more than that in one batch.
    pub fn limit_batches(&mut self, bytes: usize) -> Result<()> {
        if bytes < self.producer.batch_bytes {
            let published = self.published;
            self.reopen(bytes)?;
            if self.published > published {
                let cause = format!("another producer has written as {:?}", self.writer);
                return Err(format!("{}{RIVAL_HELP}", self.producer.failure(cause)).into());
            }
        }
        Ok(())
    }

    pub fn publish(&mut self, number: i64, messages: &[KafkaMessage]) -> Result<()> {
        let (began, timeout) = (Instant::now(), self.producer.kafka.timeout);
        for attempt in 1.. {
            let Err((setback, error)) = self.transact(number, messages) else { break };
            let may_retry = match setback {
                Setback::Outage | Setback::Expired => {
                    attempt < ATTEMPTS || began.elapsed() < timeout
                }
                Setback::Passing => attempt < ATTEMPTS,
                Setback::Fatal => false,
            };
            if !may_retry {
                return Err(error);
            }
            tracing::warn!("{error}; trying again");
            // As after a crash, since a commit that timed out may yet have happened.
            self.reopen(self.producer.batch_bytes)?;
            match self.published.cmp(&Some(number)) {
                Ordering::Less => {}
                Ordering::Equal if setback != Setback::Expired => break,
                _ => return Err(format!("{error}{RIVAL_HELP}").into()),
            }
        }
        self.published = Some(number);
        Ok(())
    }

    fn reopen(&mut self, batch_bytes: usize) -> Result<()> {
        let (writer, topic) = (self.writer.clone(), self.place.0.clone());
        *self = Self::open(&self.producer.kafka, batch_bytes, writer, topic)?;
        Ok(())
    }

    fn transact(&self, number: i64, messages: &[KafkaMessage]) -> Result<(), (Setback, BoxError)> {
        let (Producer { client, kafka, .. }, began) = (&self.producer, Instant::now());
        let lifetime = kafka.number("transaction.timeout.ms").unwrap_or(TRANSACTION_MILLIS);
        let fatal = |error| (Setback::Fatal, error);
        let setback = |error: KafkaError| {
            let setback =
                match &error {
                    KafkaError::Transaction(it) if it.is_retriable() => Setback::Outage,
                    KafkaError::Transaction(it) if it.txn_requires_abort() => {
                        if is_timeout(it.code()) { Setback::Outage } else { Setback::Passing }
                    }
                    _ if began.elapsed() >= Duration::from_millis(lifetime) => Setback::Expired,
                    _ => Setback::Fatal,
                };
            (setback, self.explain(&error))
        };
        client.begin_transaction().map_err(setback)?;
        let sent =
            messages.iter().try_for_each(|message| self.producer.send(message, &self.place.0));
        self.producer.drain().map_err(fatal)?;
        let delivered = match self.producer.take_undelivered() {
            Some((Some(Code::MessageSizeTooLarge), error)) => return Err(fatal(error)),
            Some((Some(code), error)) if is_timeout(code) => {
                return Err((Setback::Outage, error));
            }
            other => other.map_or(Ok(()), |(_, error)| Err(error)),
        };

        let marker = list([(&self.place, Offset::Offset(number))]).map_err(setback)?;
        let group = self.cluster.group().map_err(fatal)?;
        // Before the outcome of the messages, since only this says whether to try again.
        client
            .send_offsets_to_transaction(&marker, &group, kafka.call_timeout())
            .map_err(setback)?;
        sent.and(delivered).map_err(fatal)?;
        client.commit_transaction(kafka.call_timeout()).map_err(setback)
    }

    fn explain(&self, error: &KafkaError) -> BoxError {
        let is_fenced =
            matches!(error.rdkafka_error_code(), Some(Code::Fenced | Code::ProducerFenced));
        let help = if is_fenced { RIVAL_HELP } else { "" };
        format!("{}{help}", self.producer.failure(format_args!("as {:?}: {error}", self.writer)))
            .into()
    }
}

fn is_timeout(code: Code) -> bool {
    use Code::{MessageTimedOut, OperationTimedOut, RequestTimedOut, TimedOutQueue};
    matches!(code, MessageTimedOut | OperationTimedOut | RequestTimedOut | TimedOutQueue)
}
