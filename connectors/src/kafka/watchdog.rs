//! Notices a partition that is not served, since librdkafka would retry for ever.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::Kafka;
use super::cluster::Place;
use super::reading::{Phase, Reading};
use super::status::{self, Status};

/// librdkafka's default for `fetch.wait.max.ms`.
const FETCH_WAIT_MILLIS: u64 = 500;

const SHORTEST_STEP: Duration = Duration::from_millis(50);

/// Statistics wake a reader that has nothing to do, so any more time was spent on backpressure.
const LONGEST_STEP: Duration = status::LONGEST_INTERVAL.saturating_mul(2);

pub struct Watchdog {
    /// The timeout, and the time that it takes to hear of a partition that is well but quiet.
    patience: Duration,
    last_check: Instant,
    partitions: HashMap<Place, Health>,
}

#[derive(Default)]
struct Health {
    is_served: bool,
    is_leaderless: bool,
    /// Where its leader last said that it ends.
    end: i64,
    /// The reader's position at the last check.
    next: i64,
    stalled_for: Duration,
}

impl Watchdog {
    pub fn new(kafka: &Kafka) -> Self {
        let wait = kafka.number("fetch.wait.max.ms").unwrap_or(FETCH_WAIT_MILLIS);
        let delay = 2 * (Duration::from_millis(wait) + status::interval(kafka));
        let patience = kafka.timeout.saturating_add(delay);
        Self { patience, last_check: Instant::now(), partitions: HashMap::new() }
    }

    pub fn note_status(&mut self, place: &Place, status: &Status) {
        let health = self.partitions.entry(place.clone()).or_default();
        health.is_served = matches!(status, Status::Served { .. });
        health.is_leaderless = matches!(status, Status::Leaderless);
    }

    pub fn note_end(&mut self, place: &Place, end: i64) {
        self.partitions.entry(place.clone()).or_default().end = end;
    }

    /// A partition that has stalled for too long, and why. Call it when no fetched record is left.
    pub fn check<'a>(&mut self, readings: &'a [Reading]) -> Option<(&'a Place, &'static str)> {
        let step = self.last_check.elapsed().min(LONGEST_STEP);
        if step < SHORTEST_STEP {
            return None;
        }
        self.last_check = Instant::now();
        let has_moved = |it: &Reading| {
            self.partitions
                .get(&it.partition.place)
                .is_some_and(|old| old.next != it.partition.next)
        };
        // A fetch has room for only so many partitions, so one that is served may await its turn.
        let is_any_moving = readings.iter().any(has_moved);
        for reading in readings.iter().filter(|it| it.phase != Phase::Finished) {
            let (place, next) = (&reading.partition.place, reading.partition.next);
            let health = self.partitions.entry(place.clone()).or_default();
            let is_behind = next < reading.partition.end.unwrap_or(health.end);
            let is_stalled =
                next == health.next && (!health.is_served || is_behind && !is_any_moving);
            health.next = next;
            health.stalled_for =
                if is_stalled { health.stalled_for + step } else { Duration::ZERO };
            if health.stalled_for > self.patience {
                let cause =
                    if health.is_leaderless { "it has no leader" } else { "its fetches fail" };
                return Some((place, cause));
            }
        }
        None
    }
}
