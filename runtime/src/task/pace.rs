//! Sizes chunks by how long they take.
//!
//! A task looks at its timers, its buffers and a cancellation only between chunks. Fast operators
//! want long chunks, and behind a slow one those would take seconds. So chunks start with one
//! record, double while they are quick, and shrink when they are not.

use std::cell::Cell;
use std::time::{Duration, Instant};

use chainfuse_core::task::Pace;

use crate::Config;

/// How long one chunk should take at most.
const BUDGET: Duration = Duration::from_millis(2);

/// Below this chunk size the operators are so slow that the task flushes after every chunk.
const FEW_RECORDS: usize = 8;

/// Says how long the next chunk may be, and when a busy task has to flush.
pub struct Pacer {
    limit: Cell<usize>,
    highest_limit: usize,
    /// How long one chunk may take.
    budget: Duration,
    flush_interval: Duration,
    chunk_started: Cell<Instant>,
    flushed: Cell<Instant>,
    /// The part of this chunk's time that went to backpressure, which shorter chunks would not help.
    pub(super) blocked: Cell<Duration>,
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
        self.chunk_started.set(Instant::now());
        self.blocked.take();
    }

    /// Notes that a chunk of `records` has been through the chain.
    pub(crate) fn after_chunk(&self, records: usize) -> Pace {
        let now = Instant::now();
        let took = (now - self.chunk_started.replace(now)).saturating_sub(self.blocked.take());
        let limit = if took > self.budget {
            let excess = usize::try_from(took.as_nanos().div_ceil(self.budget.as_nanos()));
            records / excess.unwrap_or(usize::MAX)
        } else {
            // A short chunk says nothing about a long one.
            self.limit().max(records.saturating_mul(2))
        };
        self.limit.set(limit.clamp(1, self.highest_limit));
        let is_slow = self.limit() < FEW_RECORDS.min(self.highest_limit);
        Pace {
            chunk_limit: self.limit(),
            flush: is_slow || now - self.flushed.get() >= self.flush_interval,
        }
    }

    /// Notes that nothing is held back now, and starts timing the next chunk.
    pub(crate) fn restart(&self) {
        self.start_chunk();
        self.flushed.set(self.chunk_started.get());
    }
}
