//! Sizes chunks by how long they take.
//!
//! A task looks at its timers, its buffers and a cancellation only between chunks. Fast operators
//! want long chunks, and behind a slow one those would take seconds. So chunks start with one
//! record, double while they are quick, and shrink when they are not.

use std::cell::Cell;
use std::time::{Duration, Instant};

use chainfuse_core::task::Pace;

use crate::Config;

/// How long the operators should work on one chunk at most.
const BUDGET: Duration = Duration::from_millis(2);

/// How many times as long a chunk may take with its backpressure. A barrier has to wait for that too.
const BLOCKED_FACTOR: u32 = 50;

/// Below this chunk size the operators are so slow that the task flushes after every chunk.
const FEW_RECORDS: usize = 8;

/// The number of records that fits into `budget`, now that so many `records` have taken the time `took`.
///
/// It falls from `limit` at once, and at most doubles, since a short run says little about a long one.
pub(crate) fn resized(limit: usize, records: usize, took: Duration, budget: Duration) -> usize {
    let longer = limit.max(records.saturating_mul(2));
    if took <= budget / 2 || records == 0 {
        return longer;
    }
    let fitting = usize::try_from(records as u128 * budget.as_nanos() / took.as_nanos());
    let fitting = fitting.unwrap_or(usize::MAX).max(1);
    if took > budget { fitting.min(limit) } else { fitting.max(limit) }
}

/// Says how long the next chunk may be, and when a busy task has to flush.
pub struct Pacer {
    limit: Cell<usize>,
    highest_limit: usize,
    /// How long one chunk may take.
    budget: Duration,
    flush_interval: Duration,
    chunk_started: Cell<Instant>,
    flushed: Cell<Instant>,
    /// The part of this chunk's time that went to backpressure.
    pub(super) blocked: Cell<Duration>,
    /// The rest of its time, up to when an operator last passed a full chunk on.
    lap_started: Cell<Duration>,
}

impl Pacer {
    /// For the batch size and the flush interval of `config`.
    pub fn new(config: &Config) -> Self {
        let now = Instant::now();
        Self {
            limit: Cell::new(1),
            highest_limit: config.batch_size,
            budget: BUDGET,
            flush_interval: config.flush_interval,
            chunk_started: Cell::new(now),
            flushed: Cell::new(now),
            blocked: Cell::default(),
            lap_started: Cell::default(),
        }
    }

    /// A pacer that ignores time, so that a test runs alike on every machine.
    pub(crate) fn fixed(limit: usize) -> Self {
        let config = Config::new().batch_size(limit);
        let (budget, flush_interval) = (Duration::MAX, Duration::MAX);
        Self { limit: Cell::new(limit), budget, flush_interval, ..Self::new(&config) }
    }

    pub(crate) fn limit(&self) -> usize {
        self.limit.get()
    }

    /// At full pace a batch is not split, even if it is a little too long.
    pub(crate) fn batch_limit(&self) -> usize {
        if self.limit() == self.highest_limit { usize::MAX } else { self.limit() }
    }

    pub(crate) fn is_flush_due(&self) -> bool {
        self.flushed.get().elapsed() >= self.flush_interval
    }

    /// Leaves out the time since the last chunk, in which the thread may have done anything.
    pub(crate) fn start_chunk(&self) {
        self.start_chunk_at(Instant::now());
    }

    fn start_chunk_at(&self, now: Instant) {
        self.chunk_started.set(now);
        self.blocked.take();
        self.lap_started.take();
    }

    /// Notes that a chunk of `records` has been through the chain, and returns whether to flush.
    pub(crate) fn after_chunk(&self, records: usize) -> bool {
        let now = Instant::now();
        let (took, patience) =
            (now - self.chunk_started.get(), self.budget.saturating_mul(BLOCKED_FACTOR));
        let by_work = resized(self.limit(), records, self.worked(now), self.budget);
        let limit = by_work.min(resized(self.limit(), records, took, patience));
        self.limit.set(limit.min(self.highest_limit));
        self.start_chunk_at(now);
        self.limit() < FEW_RECORDS.min(self.highest_limit) || self.is_flush_due_at(now)
    }

    /// Makes the next chunk as short as can be, since an operator has no room for more.
    pub(super) fn slow_down(&self) {
        self.limit.set(1);
    }

    /// See [`Host::pace`](chainfuse_core::task::Host::pace).
    pub(super) fn after_lap(&self, records: usize) -> Pace {
        let now = Instant::now();
        let took = self.worked(now).saturating_sub(self.lap_started.replace(self.worked(now)));
        let flush = took > self.budget || self.is_flush_due_at(now);
        let limit = resized(records, records, took, self.budget);
        Pace { chunk_limit: limit.clamp(1, self.highest_limit), flush }
    }

    pub(super) fn is_lap_overdue(&self) -> bool {
        self.worked(Instant::now()).saturating_sub(self.lap_started.get()) > self.budget
    }

    fn worked(&self, now: Instant) -> Duration {
        (now - self.chunk_started.get()).saturating_sub(self.blocked.get())
    }

    fn is_flush_due_at(&self, now: Instant) -> bool {
        now - self.flushed.get() >= self.flush_interval
    }

    /// Notes that nothing is held back now, and starts timing the next chunk.
    pub(crate) fn restart(&self) {
        self.start_chunk();
        self.flushed.set(self.chunk_started.get());
    }
}
