//! Polls the brokers for end offsets, so that a reader knows which partitions are caught up and may
//! become idle.
//!
//! The consumer cannot tell. It reports the end of a partition once and without its topic, and says
//! nothing when more is written there or when a broker stops answering.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::task::Waker;
use std::thread;
use std::time::{Duration, Instant};

use chainfuse_core::Result;
use parking_lot::Mutex;

use super::Kafka;
use super::cluster::{Cluster, TopicPartition};

/// The pause between requests. While a partition is idle, event time advances in steps this far
/// apart.
const INTERVAL: Duration = Duration::from_millis(100);

/// The bounds of the wait for an answer, after which the brokers count as unreachable.
const SHORTEST_WAIT: Duration = Duration::from_millis(250);
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// The most that one answer adds to [`EndOffsets::at`]. A longer gap was a stall, which must not
/// count as idle time.
const LONGEST_STEP: Duration = INTERVAL.saturating_mul(2);

/// The result of one request for end offsets.
pub struct EndOffsets {
    /// The high watermarks. A partition whose leader has not answered has none.
    pub offsets: HashMap<TopicPartition, i64>,
    /// When the answer came, by a clock that stops while the brokers are unreachable. Nothing can
    /// be written then, so an outage makes no partition idle.
    pub at: Duration,
}

/// A thread that keeps asking for end offsets. It ends soon after this handle is dropped.
pub struct EndProbe(Arc<Mutex<Shared>>);

#[derive(Default)]
struct Shared {
    partitions: Vec<TopicPartition>,
    /// Each answer replaces the last, so a reader that was held up gets no stale one.
    latest: Option<EndOffsets>,
}

impl EndProbe {
    /// Each answer, and each failure to get one, wakes `waker`.
    pub fn start(kafka: &Kafka, waker: Waker) -> Result<Self> {
        // Records in an open transaction, and those behind it, also count as unread.
        let kafka = kafka.clone().set("isolation.level", "read_uncommitted");
        let (cluster, shared) = (Cluster::connect(&kafka, None)?, Arc::default());
        let weak = Arc::downgrade(&shared);
        thread::Builder::new()
            .name("kafka probe".to_owned())
            .spawn(move || keep_asking(&cluster, &weak, &waker))?;
        Ok(Self(shared))
    }

    /// Sets the partitions to ask about.
    pub fn watch(&self, partitions: Vec<TopicPartition>) {
        self.0.lock().partitions = partitions;
    }

    /// The latest answer, unless that has been taken.
    pub fn take(&self) -> Option<EndOffsets> {
        self.0.lock().latest.take()
    }
}

fn keep_asking(cluster: &Cluster, shared: &Weak<Mutex<Shared>>, waker: &Waker) {
    let (mut at, mut wait) = (Duration::ZERO, SHORTEST_WAIT);
    loop {
        thread::sleep(INTERVAL);
        let Some(shared) = shared.upgrade() else { return };
        let (partitions, asked) = (shared.lock().partitions.clone(), Instant::now());
        if partitions.is_empty() {
            continue;
        }
        let answer = cluster.latest_within(&partitions, wait);
        // The wait follows the last round trip, so that an outage is noticed soon and a distant
        // cluster still has time to answer.
        wait = (2 * asked.elapsed()).clamp(SHORTEST_WAIT, LONGEST_WAIT);
        match &answer {
            Ok(_) => at += (INTERVAL + asked.elapsed()).min(LONGEST_STEP),
            Err(error) => tracing::debug!("no partition is idle while its end is unknown: {error}"),
        }
        let found = partitions.into_iter().zip(answer.unwrap_or_default());
        let offsets = found.filter_map(|(partition, end)| Some((partition, end?))).collect();
        shared.lock().latest = Some(EndOffsets { offsets, at });
        waker.wake_by_ref();
    }
}
