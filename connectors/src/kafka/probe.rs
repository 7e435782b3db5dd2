//! Asks the brokers again and again where partitions end, so that a reader knows which are caught up.
//!
//! The consumer cannot tell. It reports the end of a partition once and without its topic, and says
//! nothing when more is written there or when a broker stops answering.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::task::Waker;
use std::thread;
use std::time::{Duration, Instant};

use chainfuse_core::Result;

use super::Kafka;
use super::cluster::{Cluster, Place};

/// The pause between questions. Beside an idle partition, event time moves in steps this far apart.
const INTERVAL: Duration = Duration::from_millis(100);

/// The bounds of the wait for an answer, after which the brokers count as away.
const SHORTEST_WAIT: Duration = Duration::from_millis(250);
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// The most that one answer adds to [`Ends::at`]. Any more was a stall, which is no silence.
const LONGEST_STEP: Duration = INTERVAL.saturating_mul(2);

/// One answer.
pub struct Ends {
    /// The high watermarks. A partition whose leader has not answered has none.
    pub offsets: HashMap<Place, i64>,
    /// By a clock that stands still while the brokers are away, since nothing can be written then.
    pub at: Duration,
}

/// Its thread ends soon after it is dropped.
pub struct EndProbe(Arc<Mutex<Shared>>);

#[derive(Default)]
struct Shared {
    places: Vec<Place>,
    /// Each answer replaces the last, so a reader that was held up gets no stale one.
    latest: Option<Ends>,
}

impl EndProbe {
    /// Each answer, and each failure to get one, wakes `waker`.
    pub fn start(kafka: &Kafka, waker: Waker) -> Result<Self> {
        // The records of an open transaction, and those behind it, are unread too.
        let kafka = kafka.clone().set("isolation.level", "read_uncommitted");
        let (cluster, shared) = (Cluster::connect(&kafka, None)?, Arc::default());
        let weak = Arc::downgrade(&shared);
        thread::Builder::new()
            .name("kafka probe".to_owned())
            .spawn(move || keep_asking(&cluster, &weak, &waker))?;
        Ok(Self(shared))
    }

    /// Sets the partitions that it asks about.
    pub fn watch(&self, places: Vec<Place>) {
        lock(&self.0).places = places;
    }

    /// The latest answer, unless that has been taken.
    pub fn take(&self) -> Option<Ends> {
        lock(&self.0).latest.take()
    }
}

fn keep_asking(cluster: &Cluster, shared: &Weak<Mutex<Shared>>, waker: &Waker) {
    let (mut at, mut wait) = (Duration::ZERO, SHORTEST_WAIT);
    loop {
        thread::sleep(INTERVAL);
        let Some(shared) = shared.upgrade() else { return };
        let (places, asked) = (lock(&shared).places.clone(), Instant::now());
        if places.is_empty() {
            continue;
        }
        let answer = cluster.latest_within(&places, wait);
        // So that an outage is noticed soon, and a distant cluster is still heard.
        wait = (2 * asked.elapsed()).clamp(SHORTEST_WAIT, LONGEST_WAIT);
        match &answer {
            Ok(_) => at += (INTERVAL + asked.elapsed()).min(LONGEST_STEP),
            Err(error) => tracing::debug!("no partition is idle while its end is unknown: {error}"),
        }
        let found = places.into_iter().zip(answer.unwrap_or_default());
        let offsets = found.filter_map(|(place, end)| Some((place, end?))).collect();
        lock(&shared).latest = Some(Ends { offsets, at });
        waker.wake_by_ref();
    }
}

fn lock(shared: &Mutex<Shared>) -> MutexGuard<'_, Shared> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}
