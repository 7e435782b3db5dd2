//! Sends messages, and waits until the brokers have them.

use std::time::{Duration, Instant};

use chainfuse_core::{BoxError, Result};
use rdkafka::ClientConfig;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::OwnedHeaders;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer as _};

use super::client::{Listener, create};
use super::{Kafka, KafkaMessage, native};

/// A poll lasts all its time, whatever happens.
const POLL: Duration = Duration::from_millis(1);

/// librdkafka's default for `message.timeout.ms`, which includes a message's time in the queue.
const MESSAGE_TIMEOUT: Duration = Duration::from_secs(300);

pub struct Producer {
    pub kafka: Kafka,
    pub client: BaseProducer<Listener>,
    /// The most that it puts in one batch.
    pub batch_bytes: usize,
}

impl Producer {
    pub fn connect(
        kafka: &Kafka,
        batch_bytes: usize,
        transactional_id: Option<&str>,
    ) -> Result<Self> {
        let client = create(&config(kafka, batch_bytes, transactional_id)?)?;
        Ok(Self { kafka: kafka.clone(), client, batch_bytes })
    }

    /// Queues `message` for `topic`, unless it names another. It waits while the queue is full.
    pub fn send(&self, message: &KafkaMessage, topic: &str) -> Result<()> {
        let mut record = BaseRecord::<[u8], [u8]>::to(message.topic.as_deref().unwrap_or(topic));
        (record.key, record.payload) = (message.key.as_deref(), message.value.as_deref());
        record.timestamp = message.millis;
        record.headers = (!message.headers.is_empty())
            .then(|| message.headers.iter().fold(OwnedHeaders::new(), native::with_header));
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
        self.take_undelivered().map_or(Ok(()), |(_, error)| Err(error))
    }

    /// Why the first message that has been given up on was.
    pub fn take_undelivered(&self) -> Option<(Option<RDKafkaErrorCode>, BoxError)> {
        self.catch_up();
        let (code, cause) = self.client.context().reports().undelivered.take()?;
        Some((code, self.failure(cause)))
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
        // Its messages last as long as their transaction, which the ledger tries again.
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
