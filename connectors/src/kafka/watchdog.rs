//! Notices a partition whose fetches make no progress, since librdkafka would retry for ever.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::Kafka;
use super::cluster::TopicPartition;
use super::state::{PartitionState, Phase};
use super::status::{self, Status};

/// librdkafka's default for `fetch.wait.max.ms`.
const FETCH_WAIT_MILLIS: u64 = 500;

const SHORTEST_STEP: Duration = Duration::from_millis(50);

/// The most stall time that one check counts. Statistics wake an idle reader more often, so a
/// longer gap was backpressure.
const LONGEST_STEP: Duration = status::LONGEST_INTERVAL.saturating_mul(2);

pub struct Watchdog {
    /// The user's `timeout`, plus the time that it takes to hear from a healthy but quiet
    /// partition.
    timeout: Duration,
    last_check: Instant,
    partitions: HashMap<TopicPartition, Health>,
}

#[derive(Default)]
struct Health {
    is_served: bool,
    is_leaderless: bool,
    /// The end offset that the leader last reported.
    end: i64,
    /// The reader's position at the last check.
    next: i64,
    stalled_for: Duration,
}

impl Watchdog {
    pub fn new(kafka: &Kafka) -> Self {
        let wait = kafka.number("fetch.wait.max.ms").unwrap_or(FETCH_WAIT_MILLIS);
        let delay = 2 * (Duration::from_millis(wait) + status::interval(kafka));
        let timeout = kafka.timeout.saturating_add(delay);
        Self { timeout, last_check: Instant::now(), partitions: HashMap::new() }
    }

    pub fn note_status(&mut self, partition: &TopicPartition, status: &Status) {
        let health = self.partitions.entry(partition.clone()).or_default();
        health.is_served = matches!(status, Status::Served { .. });
        health.is_leaderless = matches!(status, Status::Leaderless);
    }

    pub fn note_end(&mut self, partition: &TopicPartition, end: i64) {
        self.partitions.entry(partition.clone()).or_default().end = end;
    }

    /// A partition that has stalled for too long, and why. Call it when no fetched record is left.
    pub fn check<'a>(
        &mut self,
        states: &'a [PartitionState],
    ) -> Option<(&'a TopicPartition, &'static str)> {
        let step = self.last_check.elapsed().min(LONGEST_STEP);
        if step < SHORTEST_STEP {
            return None;
        }
        self.last_check = Instant::now();
        let has_moved = |it: &PartitionState| {
            self.partitions.get(&it.split.id).is_some_and(|old| old.next != it.split.next)
        };
        // A fetch has room for only so many partitions, so one that is served may await its turn.
        let is_any_moving = states.iter().any(has_moved);
        for state in states.iter().filter(|it| it.phase != Phase::Finished) {
            let (partition, next) = (&state.split.id, state.split.next);
            let health = self.partitions.entry(partition.clone()).or_default();
            let is_behind = next < state.split.end.unwrap_or(health.end);
            let is_stalled =
                next == health.next && (!health.is_served || is_behind && !is_any_moving);
            health.next = next;
            health.stalled_for =
                if is_stalled { health.stalled_for + step } else { Duration::ZERO };
            if health.stalled_for > self.timeout {
                let cause =
                    if health.is_leaderless { "it has no leader" } else { "its fetches fail" };
                return Some((partition, cause));
            }
        }
        None
    }
}
