//! Finds the largest producer batch that every topic of a sink accepts.
//!
//! A broker holds a whole batch to the topic's `max.message.bytes`. librdkafka neither asks for
//! that limit nor splits a batch that is refused, so the sink asks, and keeps its batches below it.

use std::collections::HashMap;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::thread;
use std::time::Duration;

use chainfuse_core::Result;
use rdkafka::admin::{AdminClient, AdminOptions, ResourceSpecifier};

use super::Kafka;
use super::client::EventListener;

/// librdkafka's default for `batch.size`.
const BATCH_BYTES: usize = 1_000_000;

/// The batch size for a topic whose limit is unknown. It is the default of Java's producer, which
/// topics allow for.
const CAUTIOUS_BATCH_BYTES: usize = 16_384;

/// How long to wait for a topic's configuration.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

pub struct TopicLimits {
    kafka: Kafka,
    /// `None` for a topic whose limit the cluster does not tell, as when the client lacks
    /// `DescribeConfigs`.
    by_topic: HashMap<String, Option<usize>>,
    batch_bytes: usize,
}

impl TopicLimits {
    pub fn new(kafka: &Kafka) -> Self {
        let batch_bytes = kafka.number("batch.size").unwrap_or(BATCH_BYTES);
        Self { kafka: kafka.clone(), by_topic: HashMap::new(), batch_bytes }
    }

    /// A batch size that fits every topic which has been [looked up](Self::look_up).
    pub fn batch_bytes(&self) -> usize {
        self.batch_bytes
    }

    /// The `max.message.bytes` of `topic`, which the cluster is asked for only once.
    pub fn look_up(&mut self, topic: &str) -> Result<Option<usize>> {
        if let Some(&limit) = self.by_topic.get(topic) {
            return Ok(limit);
        }
        let limit = max_message_bytes(&self.kafka, topic)?;
        let fitting = match limit {
            // A batch may grow a little where the broker compresses it.
            Some(limit) => (limit - limit / 32).saturating_sub(64).max(1),
            None => self.kafka.number("batch.size").unwrap_or(CAUTIOUS_BATCH_BYTES),
        };
        if limit.is_none() && fitting < self.batch_bytes {
            tracing::info!(
                "Kafka does not tell `max.message.bytes` of the topic {topic:?}, so batches hold up to \
                 {fitting} bytes; for more, allow `DescribeConfigs` on it or set `batch.size`"
            );
        }
        self.batch_bytes = self.batch_bytes.min(fitting);
        self.by_topic.insert(topic.to_owned(), limit);
        Ok(limit)
    }
}

fn max_message_bytes(kafka: &Kafka, topic: &str) -> Result<Option<usize>> {
    let admin: AdminClient<EventListener> = kafka.create(&kafka.config(&[], &[])?)?;
    let admin = kafka.log_in(admin)?;
    let timeout = kafka.timeout.min(REQUEST_TIMEOUT);
    // Any broker can answer, so the request goes to a leader rather than wait for the controller as
    // librdkafka would.
    let metadata = admin.inner().fetch_metadata(Some(topic), timeout).ok();
    let leader = metadata.and_then(|it| Some(it.topics().first()?.partitions().first()?.leader()));
    let options = AdminOptions::new().request_timeout(Some(timeout));
    let options = options.broker_id(leader.filter(|&id| id >= 0));
    let answer = block_on(admin.describe_configs([&ResourceSpecifier::Topic(topic)], &options));
    // Dropping the client waits a tenth of a second for its thread.
    thread::Builder::new().spawn(move || drop(admin))?;
    let settings = answer.ok().and_then(|mut topics| topics.pop()?.ok());
    Ok(settings.and_then(|it| it.get("max.message.bytes")?.value.as_ref()?.parse().ok()))
}

/// Waits for a future that the admin client's own thread completes.
fn block_on<F: Future>(future: F) -> F::Output {
    let mut future = pin!(future);
    loop {
        match future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(output) => return output,
            Poll::Pending => thread::sleep(Duration::from_millis(1)),
        }
    }
}
