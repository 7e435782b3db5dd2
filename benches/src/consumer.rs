//! A bare rdkafka consumer, as the peer of the Kafka source.

use chainfuse::Result;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

/// The sum of what `measure` makes of the first so many values in the first partition of `topic`.
pub fn consume(
    brokers: &str,
    topic: &str,
    records: u64,
    measure: impl Fn(&[u8]) -> Result<u64>,
) -> Result<u64> {
    let consumer: BaseConsumer = (ClientConfig::new().set("bootstrap.servers", brokers))
        .set("group.id", "benchmark")
        .set("enable.auto.commit", "false")
        .set("fetch.queue.backoff.ms", "10")
        .create()?;
    let mut list = TopicPartitionList::new();
    list.add_partition_offset(topic, 0, Offset::Beginning)?;
    consumer.assign(&list)?;
    let messages = (0..records).zip(consumer.iter());
    messages.map(|(_, message)| measure(message?.payload().unwrap_or_default())).sum()
}
