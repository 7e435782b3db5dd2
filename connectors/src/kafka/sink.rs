//! The Kafka sink, which writes each record at least once.

use std::collections::HashSet;
use std::sync::Arc;

use chainfuse_core::Result;
use chainfuse_core::Setup;
use chainfuse_core::connector::{Sink, SinkWriter};
use derive_where::derive_where;
use serde::Serialize;

use super::cluster::Cluster;
use super::limits::TopicLimits;
use super::producer::Producer;
use super::record::describe_message;
use super::{Kafka, KafkaMessage};

/// librdkafka's default for `message.max.bytes`.
const MESSAGE_MAX_BYTES: usize = 1_000_000;

impl Kafka {
    /// A sink to `topic`, which has to exist even if every message names another.
    pub fn sink(&self, topic: impl Into<String>) -> OutputTopic {
        OutputTopic { kafka: self.clone(), topic: topic.into() }
    }
}

/// A Kafka sink whose messages are still to be chosen. See [`Kafka::sink`].
#[derive(Debug, Clone)]
#[must_use]
pub struct OutputTopic {
    pub(super) kafka: Kafka,
    pub(crate) topic: String,
}

impl OutputTopic {
    /// Writes each record as JSON, without a key.
    pub fn json<T: Serialize>(self) -> KafkaSink<T> {
        self.values(|record| KafkaMessage::json(&record), || Ok(()))
    }

    /// Writes the message that `encode` makes of each record, with any key, headers and topic.
    pub fn messages<T>(
        self,
        encode: impl Fn(T) -> Result<KafkaMessage> + Send + Sync + 'static,
    ) -> KafkaSink<T> {
        KafkaSink { has_keys: true, ..self.values(encode, || Ok(())) }
    }

    /// A sink of messages without keys, whose subtasks each `prepare` before their first record.
    pub(crate) fn values<T>(
        self,
        encode: impl Fn(T) -> Result<KafkaMessage> + Send + Sync + 'static,
        prepare: impl Fn() -> Result<()> + Send + Sync + 'static,
    ) -> KafkaSink<T> {
        KafkaSink {
            to: self,
            has_keys: false,
            encode: Arc::new(encode),
            prepare: Arc::new(prepare),
        }
    }
}

/// Writes records to Kafka as they come, at least once: after a crash, the records since the last
/// checkpoint are written again.
#[derive_where(Clone, Debug)]
#[must_use]
pub struct KafkaSink<T> {
    pub(super) to: OutputTopic,
    #[derive_where(skip(Debug))]
    encode: Arc<dyn Fn(T) -> Result<KafkaMessage> + Send + Sync>,
    #[derive_where(skip(Debug))]
    prepare: Arc<dyn Fn() -> Result<()> + Send + Sync>,
    /// Whether its messages may have keys, of which a compacted topic keeps the last.
    pub(super) has_keys: bool,
}

impl<T: 'static> KafkaSink<T> {
    /// Gives each message the key that `key_of` returns for its record.
    ///
    /// ```
    /// # use chainfuse::prelude::*;
    /// let totals = Kafka::new("localhost:9092").sink("totals").json::<(String, u64)>();
    /// let by_shop = totals.key(|(shop, _)| shop.clone());
    /// ```
    pub fn key<K: Into<Vec<u8>>>(self, key_of: impl Fn(&T) -> K + Send + Sync + 'static) -> Self {
        let encode = self.encode;
        let with_key = move |record| {
            let key = key_of(&record);
            Ok(encode(record)?.key(key))
        };
        Self { encode: Arc::new(with_key), has_keys: true, ..self }
    }
}

impl<T: 'static> Sink<T> for KafkaSink<T> {
    type Writer = KafkaWriter<T>;
    const NAME: &'static str = "kafka";

    fn open(self, _: &Setup) -> Result<KafkaWriter<T>> {
        let encoder = Encoder::open(self)?;
        let producer =
            Producer::connect(&encoder.sink.to.kafka, encoder.limits.batch_bytes(), None)?;
        Ok(KafkaWriter { encoder, producer })
    }

    fn depends_on_order(&self) -> bool {
        self.has_keys
    }
}

/// Turns records into messages, and refuses at once a message that Kafka would refuse later.
pub struct Encoder<T> {
    pub sink: KafkaSink<T>,
    pub limits: TopicLimits,
    cluster: Cluster,
    known_topics: HashSet<String>,
    max_bytes: usize,
    /// The `max.message.bytes` of the sink's own topic.
    own_limit: Option<usize>,
    /// Whether the producer compresses, so that only the broker can tell what is too large.
    compresses: bool,
}

impl<T> Encoder<T> {
    pub fn open(sink: KafkaSink<T>) -> Result<Self> {
        let OutputTopic { kafka, topic } = &sink.to;
        let cluster = Cluster::connect(kafka, None)?;
        cluster.partitions(topic)?;
        (sink.prepare)()?;
        let mut limits = TopicLimits::new(kafka);
        let codecs = ["compression.type", "compression.codec"].map(|it| kafka.properties.get(it));
        let compresses = codecs.into_iter().flatten().any(|codec| codec != "none");
        Ok(Self {
            own_limit: limits.look_up(topic)?,
            limits,
            cluster,
            known_topics: HashSet::new(),
            max_bytes: kafka.number("message.max.bytes").unwrap_or(MESSAGE_MAX_BYTES),
            compresses,
            sink,
        })
    }

    pub fn encode(&mut self, record: T) -> Result<KafkaMessage> {
        let message = (self.sink.encode)(record)?;
        if let Some(topic) = message.topic.as_ref().filter(|it| !self.known_topics.contains(*it)) {
            self.cluster.partitions(topic)?;
            self.known_topics.insert(topic.clone());
        }
        self.check_size(&message)?;
        match message.millis {
            Some(millis @ ..=0) => {
                Err(format!("Kafka takes no timestamp of {millis} ms since 1970").into())
            }
            _ => Ok(message),
        }
    }

    fn check_size(&mut self, message: &KafkaMessage) -> Result<()> {
        let (topic, limit) = match &message.topic {
            Some(topic) => (topic, self.limits.look_up(topic)?),
            None => (&self.sink.to.topic, self.own_limit),
        };
        let (size, name) = (message.size(), |size| describe_message(size, message.key.as_deref()));
        if size > self.max_bytes {
            return Err(format!(
                "{} for the topic {topic:?} is larger than {}\n\
                 help: raise the Kafka property `message.max.bytes`, and the topic's own limit",
                name(size),
                self.max_bytes
            )
            .into());
        }
        match limit {
            Some(limit) if !self.compresses && message.batch_size() > limit => Err(format!(
                "{} is too large for the topic {topic:?}, whose `max.message.bytes` is {limit}\n\
                 help: raise that limit, or set the Kafka property `compression.type`",
                name(message.batch_size())
            )
            .into()),
            _ => Ok(()),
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
        let batch_bytes = self.encoder.limits.batch_bytes();
        if batch_bytes < self.producer.batch_bytes {
            // The old producer's messages go first, which keeps the order.
            self.sync()?;
            self.producer = Producer::connect(&self.producer.kafka, batch_bytes, None)?;
        }
        self.producer.send(&message, &self.encoder.sink.to.topic)
    }

    /// Only checks for failed deliveries, since librdkafka sends in the background.
    fn flush(&mut self) -> Result<()> {
        self.producer.check()
    }

    fn sync(&mut self) -> Result<()> {
        self.producer.drain().and_then(|()| self.producer.check())
    }
}
