//! Wraps librdkafka's producer: sends messages with backpressure, and waits for their delivery.

use std::time::{Duration, Instant};

use chainfuse_core::{BoxError, Result};
use rdkafka::ClientConfig;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::OwnedHeaders;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer as _};

use super::client::EventListener;
use super::token_holders::LoggedIn;
use super::{Kafka, KafkaMessage, native};

/// The length of one poll while waiting. It is short, because a poll never returns early.
const POLL: Duration = Duration::from_millis(1);

/// librdkafka's default for `message.timeout.ms`, which includes a message's time in the queue.
const MESSAGE_TIMEOUT: Duration = Duration::from_secs(300);

pub struct Producer {
    pub kafka: Kafka,
    pub client: LoggedIn<BaseProducer<EventListener>>,
    /// The producer's `batch.size`.
    pub batch_bytes: usize,
}

impl Producer {
    pub fn connect(
        kafka: &Kafka,
        batch_bytes: usize,
        transactional_id: Option<&str>,
    ) -> Result<Self> {
        let client = kafka.create(&config(kafka, batch_bytes, transactional_id)?)?;
        Ok(Self { kafka: kafka.clone(), client: kafka.log_in(client)?, batch_bytes })
    }

    /// Queues `message` for `topic`, unless the message names another. It blocks while the queue is
    /// full.
    pub fn send(&self, message: &KafkaMessage, topic: &str) -> Result<()> {
        let mut record = BaseRecord::<[u8], [u8]>::to(message.topic.as_deref().unwrap_or(topic));
        (record.key, record.payload) = (message.key.as_deref(), message.value.as_deref());
        record.timestamp = message.millis;
        record.headers = (!message.headers.is_empty()).then(|| {
            message.headers.iter().fold(OwnedHeaders::new(), |headers, header| {
                native::with_header(headers, header.name_bytes(), header.value.as_deref())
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

    /// Fails if the delivery of a message has failed for good.
    pub fn check(&self) -> Result<()> {
        self.take_undelivered().map_or(Ok(()), |(_, error)| Err(error))
    }

    /// Takes the error of the first message whose delivery has failed for good.
    pub fn take_undelivered(&self) -> Option<(Option<RDKafkaErrorCode>, BoxError)> {
        self.drain_events();
        let (code, cause) = self.client.context().reports().undelivered.take()?;
        Some((code, self.failure(cause)))
    }

    /// Waits until every message has been delivered or has failed for good.
    pub fn drain(&self) -> Result<()> {
        self.wait_for_at_most(0)
    }

    pub fn drain_events(&self) {
        self.client.context().drain_events(|| self.client.poll(Duration::ZERO));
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

fn config(
    kafka: &Kafka,
    batch_bytes: usize,
    transactional_id: Option<&str>,
) -> Result<ClientConfig> {
    // Retries keep the order, and keys go where Java's producer puts them.
    let defaults = [("enable.idempotence", "true"), ("partitioner", "murmur2_random")];
    let mut config = kafka.config(&defaults, &[("batch.size", &batch_bytes.to_string())])?;
    let is_set = |name: &&str| kafka.properties.contains_key(*name);
    if let Some(id) = transactional_id {
        // No message timeout is set: messages last as long as their transaction, which is retried
        // as a whole.
        config.set("transactional.id", id);
    } else if !["message.timeout.ms", "delivery.timeout.ms"].iter().any(is_set) {
        // librdkafka takes 0 for no limit.
        let millis = i32::try_from(kafka.timeout.max(MESSAGE_TIMEOUT).as_millis()).unwrap_or(0);
        config.set("message.timeout.ms", millis.to_string());
    }
    Ok(config)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_is_kept_for_at_least_the_timeout() {
        let kafka = |seconds| Kafka::new("unused").timeout(Duration::from_secs(seconds));
        for (kafka, millis) in [
            (kafka(60), "300000"),
            (kafka(3600), "3600000"),
            (kafka(u64::MAX), "0"),
            (kafka(3600).set("delivery.timeout.ms", "5000"), "5000"),
        ] {
            let native = config(&kafka, 1, None).unwrap().create_native_config().unwrap();
            assert_eq!(native.get("message.timeout.ms").unwrap(), millis);
        }
    }
}
