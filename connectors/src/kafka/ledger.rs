//! Transactions that say how far they have come.
//!
//! Each batch of a writer has the next number. Its transaction also commits that number as the
//! offset of a consumer group, so after a crash the group tells whether the batch is out.

use std::cmp::Ordering;

use chainfuse_core::{BoxError, Result};
use rdkafka::Offset;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::Producer as _;

use super::cluster::{Cluster, Place, list};
use super::producer::Producer;
use super::{Kafka, KafkaMessage};

/// How often a transaction is tried, if it times out or the brokers abort it.
const ATTEMPTS: u32 = 3;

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

enum Setback {
    /// Another transaction may succeed.
    Passing(BoxError),
    Fatal(BoxError),
}

impl Ledger {
    /// Shuts out any earlier producer of `writer`, and settles its transaction.
    pub fn open(kafka: &Kafka, writer: String, topic: String) -> Result<Self> {
        let cluster = Cluster::connect(kafka, Some(&format!("{writer}-progress")))?;
        let (producer, place) =
            (Producer::connect(kafka, &[("transactional.id", &writer)])?, (topic, 0));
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

    pub fn publish(&mut self, number: i64, messages: &[KafkaMessage]) -> Result<()> {
        for attempt in 1.. {
            match self.transact(number, messages) {
                Ok(()) => break,
                Err(Setback::Passing(error)) if attempt < ATTEMPTS => {
                    tracing::warn!("{error}; trying again");
                    // As after a crash, since a commit that timed out may yet have happened.
                    *self = Self::open(
                        &self.producer.kafka,
                        self.writer.clone(),
                        self.place.0.clone(),
                    )?;
                    match self.published.cmp(&Some(number)) {
                        Ordering::Less => {}
                        Ordering::Equal => break,
                        Ordering::Greater => return Err(format!("{error}{RIVAL_HELP}").into()),
                    }
                }
                Err(Setback::Passing(error) | Setback::Fatal(error)) => return Err(error),
            }
        }
        self.published = Some(number);
        Ok(())
    }

    fn transact(&self, number: i64, messages: &[KafkaMessage]) -> Result<(), Setback> {
        let Producer { client, kafka } = &self.producer;
        let setback = |error: KafkaError| match &error {
            KafkaError::Transaction(cause)
                if cause.txn_requires_abort() || cause.is_retriable() =>
            {
                Setback::Passing(self.explain(&error))
            }
            _ => Setback::Fatal(self.explain(&error)),
        };
        client.begin_transaction().map_err(setback)?;
        let sent =
            messages.iter().try_for_each(|message| self.producer.send(message, &self.place.0));
        self.producer.drain().map_err(Setback::Fatal)?;
        let delivered = self.producer.check();

        let marker = list([(&self.place, Offset::Offset(number))]).map_err(setback)?;
        let group = self.cluster.group().map_err(Setback::Fatal)?;
        // Before the outcome of the messages, since only this says whether to try again.
        client
            .send_offsets_to_transaction(&marker, &group, kafka.call_timeout())
            .map_err(setback)?;
        sent.and(delivered).map_err(Setback::Fatal)?;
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
