//! The Kafka sink that writes each record exactly once.
//!
//! Unlike Flink's sink, this one keeps no transaction open across a checkpoint, because librdkafka
//! cannot resume a transaction that another process began. The messages themselves go into the
//! checkpoint, and are published once it is complete.

use std::time::{Duration, Instant};

use chainfuse_core::Result;
use chainfuse_core::Setup;
use chainfuse_core::connector::{Sink, TwoPhase, TwoPhaseWriter};
use chainfuse_core::snapshot::Barrier;
use derive_where::derive_where;
use serde::{Deserialize, Serialize};

use super::publisher::BatchPublisher;
use super::sink::Encoder;
use super::{KafkaMessage, KafkaSink, OutputTopic};

/// Roughly the most bytes in one transaction, so that it ends well within its timeout.
const BATCH_BYTES: usize = 32 << 20;

/// How often a writer without output commits its progress marker again, so that the offset does not
/// expire.
const MARKER_RENEWAL: Duration = Duration::from_secs(3600);

/// The sink that [`KafkaSink::exactly_once`] returns.
#[derive_where(Clone, Debug)]
#[must_use]
pub struct ExactlyOnce<T> {
    sink: KafkaSink<T>,
    name: String,
    #[derive_where(skip(Debug))]
    max_pending_bytes: usize,
    #[derive_where(skip(Debug))]
    assume_published: Option<bool>,
}

impl<T> KafkaSink<T> {
    /// Shows each record exactly once to consumers with `read_committed`, after its checkpoint.
    ///
    /// No other sink on the cluster may have the same `name`. Subtask 3 uses the transactional id
    /// `name-3` and the consumer group `name-3-progress`.
    pub fn exactly_once(self, name: impl Into<String>) -> ExactlyOnce<T> {
        ExactlyOnce {
            sink: self,
            name: name.into(),
            max_pending_bytes: 1 << 30,
            assume_published: None,
        }
    }
}

impl<T> ExactlyOnce<T> {
    /// Sets how much output a subtask may gather between two checkpoints, 1 GiB by default.
    pub fn max_pending_bytes(self, bytes: usize) -> Self {
        Self { max_pending_bytes: bytes, ..self }
    }

    /// Says whether the output in a checkpoint has been published, in case Kafka no longer knows.
    ///
    /// Brokers forget after `offsets.retention.minutes`, a week by default. A job that was stopped
    /// in order has published all. After a crash, `true` may lose records and `false` may repeat
    /// some.
    pub fn assume_published(self, is_published: bool) -> Self {
        Self { assume_published: Some(is_published), ..self }
    }
}

impl<T: 'static> Sink<T> for ExactlyOnce<T> {
    type Writer = TwoPhase<BatchWriter<T>, T>;
    const NAME: &'static str = "kafka";

    fn open(self, setup: &Setup) -> Result<Self::Writer> {
        let Self { sink, name, max_pending_bytes, assume_published } = self;
        if !setup.is_checkpointed() && setup.subtask().index() == 0 {
            tracing::warn!(
                "without checkpoints, the Kafka sink {name:?} writes only when the job ends or stops"
            );
        }
        let (encoder, writer) =
            (Encoder::open(sink)?, format!("{name}-{}", setup.subtask().index()));
        let OutputTopic { kafka, topic } = &encoder.sink.to;
        let writer = BatchWriter {
            publisher: BatchPublisher::open(
                kafka,
                encoder.limits.batch_bytes(),
                writer,
                topic.clone(),
            )?,
            encoder,
            max_pending_bytes,
            assume_published,
            pending: Vec::new(),
            pending_bytes: 0,
            last_number: 0,
            last_prepared: Instant::now(),
        };
        Ok(TwoPhase::new(writer, setup))
    }

    fn depends_on_order(&self) -> bool {
        self.sink.has_keys
    }
}

/// The messages of one transaction, as a checkpoint stores them.
#[derive(Serialize, Deserialize)]
pub struct Batch {
    writer: String,
    topic: String,
    number: i64,
    messages: Vec<KafkaMessage>,
}

pub struct BatchWriter<T> {
    encoder: Encoder<T>,
    publisher: BatchPublisher,
    max_pending_bytes: usize,
    assume_published: Option<bool>,
    /// The messages since the last barrier, by transaction.
    pending: Vec<Vec<KafkaMessage>>,
    pending_bytes: usize,
    last_number: i64,
    last_prepared: Instant,
}

impl<T: 'static> TwoPhaseWriter<T> for BatchWriter<T> {
    type Prepared = Batch;

    fn write(&mut self, record: T) -> Result<()> {
        let message = self.encoder.encode(record)?;
        let batch = self.pending_bytes / BATCH_BYTES;
        self.pending_bytes += message.size();
        if self.pending_bytes > self.max_pending_bytes {
            return Err(format!(
                "more than {} bytes for Kafka wait for the next checkpoint\n\
                 help: shorten `--checkpoint-interval`, or raise `max_pending_bytes`",
                self.max_pending_bytes
            )
            .into());
        }
        self.pending.resize_with(batch + 1, Vec::new);
        self.pending[batch].push(message);
        Ok(())
    }

    fn prepare(&mut self, _: Barrier) -> Result<Vec<Batch>> {
        if self.pending.is_empty() && self.last_prepared.elapsed() < MARKER_RENEWAL {
            return Ok(Vec::new());
        }
        self.pending.resize_with(self.pending.len().max(1), Vec::new);
        (self.pending_bytes, self.last_prepared) = (0, Instant::now());
        let BatchPublisher { writer, marker_at: (topic, _), .. } = &self.publisher;
        let numbered = |messages| {
            self.last_number += 1;
            Batch {
                writer: writer.clone(),
                topic: topic.clone(),
                number: self.last_number,
                messages,
            }
        };
        Ok(self.pending.drain(..).map(numbered).collect())
    }

    fn commit(&mut self, batches: Vec<Batch>) -> Result<()> {
        self.publisher.limit_batches(self.encoder.limits.batch_bytes())?;
        batches.iter().try_for_each(|batch| self.publisher.publish(batch.number, &batch.messages))
    }

    /// Publishes the restored batches that Kafka lacks. Some may be of other writers: subtasks that
    /// a rescale has removed, or this sink under an earlier name or topic.
    fn recover(&mut self, batches: Vec<Batch>) -> Result<()> {
        let Encoder { sink, limits, .. } = &mut self.encoder;
        for Batch { topic, messages, .. } in &batches {
            for message in messages {
                limits.look_up(message.topic.as_ref().unwrap_or(topic))?;
            }
        }
        let (kafka, batch_bytes) = (&sink.to.kafka, limits.batch_bytes());
        self.publisher.limit_batches(batch_bytes)?;
        for of_writer in batches.chunk_by(|a, b| a.writer == b.writer) {
            let (Batch { writer, topic, .. }, own) = (&of_writer[0], &mut self.publisher);
            if (writer, topic) == (&own.writer, &own.marker_at.0) {
                publish_missing(own, of_writer, self.assume_published)?;
                continue;
            }
            publish_missing(
                &mut BatchPublisher::open(kafka, batch_bytes, writer.clone(), topic.clone())?,
                of_writer,
                self.assume_published,
            )?;
            if *writer == own.writer {
                *own = BatchPublisher::open(
                    kafka,
                    batch_bytes,
                    writer.clone(),
                    own.marker_at.0.clone(),
                )?;
            }
        }
        self.last_number = self.publisher.published.unwrap_or(0);
        if self.publisher.published.is_none() {
            // From here on, a missing marker is one that has been lost.
            self.publisher.publish(0, &[])?;
        }
        Ok(())
    }
}

/// Publishes those of `batches` that the progress marker does not cover yet.
fn publish_missing(
    publisher: &mut BatchPublisher,
    batches: &[Batch],
    assume_published: Option<bool>,
) -> Result<()> {
    let (first, last) = (batches[0].number, batches[batches.len() - 1].number);
    let marker = publisher.published.filter(|&number| number >= first - 1);
    let covered = match (marker, assume_published) {
        (Some(marker), _) => marker,
        (None, Some(true)) => return publisher.publish(last, &[]),
        (None, Some(false)) => first - 1,
        (None, None) => {
            let count: usize = batches.iter().map(|batch| batch.messages.len()).sum();
            return Err(format!(
                "Kafka no longer knows whether the last {count} messages of {:?} were published: \
                 the offset of its group has expired or was deleted\n\
                 help: set `assume_published`, to true if the job was stopped in order",
                publisher.writer
            )
            .into());
        }
    };
    let mut missing = batches.iter().filter(|batch| batch.number > covered);
    missing.try_for_each(|batch| publisher.publish(batch.number, &batch.messages))
}
