//! The Kafka sink, which writes each record at least once.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use chainfuse_core::Result;
use chainfuse_core::connector::{Sink, SinkWriter};
use chainfuse_core::fusion::Setup;
use serde::Serialize;

use super::cluster::Cluster;
use super::producer::Producer;
use super::{ExactlyOnce, Kafka, KafkaMessage};

/// librdkafka's default for `message.max.bytes`.
const MESSAGE_MAX_BYTES: usize = 1_000_000;

/// A Kafka sink whose messages are still to be chosen. See [`Kafka::sink`].
#[derive(Debug, Clone)]
#[must_use]
pub struct OutputTopic {
    pub(super) kafka: Kafka,
    pub(super) topic: String,
}

impl OutputTopic {
    /// Writes each record as JSON, without a key.
    pub fn json<T: Serialize>(self) -> KafkaSink<T> {
        self.messages(|record| KafkaMessage::json(&record))
    }

    /// Writes the message that `encode` makes of each record, with any key, headers and topic.
    pub fn messages<T>(
        self,
        encode: impl Fn(T) -> Result<KafkaMessage> + Send + Sync + 'static,
    ) -> KafkaSink<T> {
        KafkaSink { to: self, encode: Arc::new(encode) }
    }
}

/// Writes records to Kafka as they come. After a crash, those since the last checkpoint come again.
#[must_use]
pub struct KafkaSink<T> {
    pub(super) to: OutputTopic,
    encode: Arc<dyn Fn(T) -> Result<KafkaMessage> + Send + Sync>,
}

impl<T> KafkaSink<T> {
    /// Shows each record exactly once to consumers with `read_committed`, after its checkpoint.
    ///
    /// No other sink on the cluster may have the same `name`. Subtask 3 uses the transactional id
    /// `name-3` and the consumer group `name-3-progress`.
    pub fn exactly_once(self, name: impl Into<String>) -> ExactlyOnce<T> {
        ExactlyOnce::new(self, name.into())
    }
}

impl<T: 'static> Sink<T> for KafkaSink<T> {
    type Writer = KafkaWriter<T>;
    const NAME: &'static str = "kafka";

    fn open(self, _: &Setup) -> Result<KafkaWriter<T>> {
        let producer = Producer::connect(&self.to.kafka, &[])?;
        Ok(KafkaWriter { encoder: Encoder::open(self)?, producer })
    }
}

/// Makes messages of records, and refuses at once what Kafka would refuse later.
pub struct Encoder<T> {
    pub sink: KafkaSink<T>,
    cluster: Cluster,
    known_topics: HashSet<String>,
    max_bytes: usize,
}

impl<T> Encoder<T> {
    pub fn open(sink: KafkaSink<T>) -> Result<Self> {
        let OutputTopic { kafka, topic } = &sink.to;
        let cluster = Cluster::connect(kafka, None)?;
        cluster.partitions(topic)?;
        let max_bytes = kafka.properties.get("message.max.bytes").and_then(|it| it.parse().ok());
        let max_bytes = max_bytes.unwrap_or(MESSAGE_MAX_BYTES);
        Ok(Self { sink, cluster, known_topics: HashSet::new(), max_bytes })
    }

    pub fn encode(&mut self, record: T) -> Result<KafkaMessage> {
        let message = (self.sink.encode)(record)?;
        if let Some(topic) = message.topic.as_ref().filter(|it| !self.known_topics.contains(*it)) {
            self.cluster.partitions(topic)?;
            self.known_topics.insert(topic.clone());
        }
        let (size, most) = (message.size(), self.max_bytes);
        if size > most {
            return Err(format!(
                "a message of {size} bytes is larger than {most}\n\
                 help: raise the Kafka property `message.max.bytes`, and the topic's own limit"
            )
            .into());
        }
        match message.millis {
            Some(millis @ ..=0) => {
                Err(format!("Kafka takes no timestamp of {millis} ms since 1970").into())
            }
            _ => Ok(message),
        }
    }
}

pub struct KafkaWriter<T> {
    encoder: Encoder<T>,
    producer: Producer,
}

impl<T: 'static> SinkWriter<T> for KafkaWriter<T> {
    fn write(&mut self, record: T) -> Result<()> {
        let message = self.encoder.encode(record)?;
        self.producer.send(&message, &self.encoder.sink.to.topic)
    }

    /// The producer sends on its own.
    fn flush(&mut self) -> Result<()> {
        self.producer.check()
    }

    fn sync(&mut self) -> Result<()> {
        self.producer.drain().and_then(|()| self.producer.check())
    }
}

impl<T> Clone for KafkaSink<T> {
    fn clone(&self) -> Self {
        Self { to: self.to.clone(), encode: Arc::clone(&self.encode) }
    }
}

impl<T> fmt::Debug for KafkaSink<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KafkaSink").field("to", &self.to).finish_non_exhaustive()
    }
}
