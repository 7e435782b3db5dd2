//! Sends messages, and waits until the brokers have them.

use std::time::{Duration, Instant};

use chainfuse_core::{BoxError, Result};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer as _};

use super::client::{Listener, Properties, create};
use super::{Kafka, KafkaMessage};

/// A poll lasts all its time, whatever happens.
const POLL: Duration = Duration::from_millis(1);

pub struct Producer {
    pub kafka: Kafka,
    pub client: BaseProducer<Listener>,
}

impl Producer {
    pub fn connect(kafka: &Kafka, fixed: Properties) -> Result<Self> {
        // Retries keep the order, and keys go where Java's producer puts them.
        let defaults = [("enable.idempotence", "true"), ("partitioner", "murmur2_random")];
        Ok(Self { kafka: kafka.clone(), client: create(&kafka.config(&defaults, fixed)?, None)? })
    }

    /// Queues `message` for `topic`, unless it names another. It waits while the queue is full.
    pub fn send(&self, message: &KafkaMessage, topic: &str) -> Result<()> {
        let mut record = BaseRecord::<[u8], [u8]>::to(message.topic.as_deref().unwrap_or(topic));
        (record.key, record.payload) = (message.key.as_deref(), message.value.as_deref());
        record.timestamp = message.millis;
        record.headers = (!message.headers.is_empty()).then(|| {
            message.headers.iter().fold(OwnedHeaders::new(), |all, header| {
                all.insert(Header { key: &header.name, value: header.value.as_deref() })
            })
        });
        loop {
            match self.client.send(record) {
                Ok(()) => return Ok(()),
                Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), unsent)) => {
                    record = unsent;
                    // A message may not fit even an empty queue.
                    let Some(fewer) = self.queued().checked_sub(1) else {
                        return Err(self.failure("it is larger than `queue.buffering.max.kbytes`"));
                    };
                    self.wait_for_at_most(fewer)?;
                }
                Err((error, _)) => return Err(self.failure(error)),
            }
        }
    }

    /// Fails if a message has been given up on.
    pub fn check(&self) -> Result<()> {
        self.catch_up();
        let undelivered = self.client.context().reports().undelivered.take();
        undelivered.map_or(Ok(()), |cause| Err(self.failure(cause)))
    }

    /// Waits until every message has arrived or has been given up on.
    pub fn drain(&self) -> Result<()> {
        self.wait_for_at_most(0)
    }

    pub fn catch_up(&self) {
        self.client.context().catch_up(|| self.client.poll(Duration::ZERO));
    }

    pub fn failure(&self, cause: impl std::fmt::Display) -> BoxError {
        self.kafka.failure("write", cause, self.client.context())
    }

    fn queued(&self) -> u32 {
        self.client.in_flight_count().unsigned_abs()
    }

    fn wait_for_at_most(&self, count: u32) -> Result<()> {
        let (mut fewest, mut since, timeout) = (u32::MAX, Instant::now(), self.kafka.timeout);
        while self.queued() > count {
            if self.queued() < fewest {
                (fewest, since) = (self.queued(), Instant::now());
            } else if since.elapsed() >= timeout {
                return Err(
                    self.failure(format_args!("no answer within the `timeout` of {timeout:?}"))
                );
            }
            self.client.poll(POLL);
        }
        Ok(())
    }
}
