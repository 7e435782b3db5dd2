//! The memory that all keyed state shares, or in batch mode all data sets.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// A limit on the bytes of keyed state in memory.
///
/// Rows and timers may take seven eighths, and the rest is for buffers. Once any have gone to disk, a quarter
/// is set aside for the cache of that.
#[derive(Debug, Default)]
pub struct Budget {
    limit: AtomicUsize,
    used: AtomicUsize,
    /// How many stores there are, and how many of them have had to evict.
    stores: AtomicUsize,
    evicting: AtomicUsize,
}

impl Budget {
    /// A budget of `limit` bytes.
    pub fn new(limit: usize) -> Self {
        Self { limit: limit.into(), ..Self::default() }
    }

    /// Its size in bytes.
    pub fn limit(&self) -> usize {
        self.limit.load(Relaxed)
    }

    /// Changes its size. The stores notice at their next records.
    pub fn set_limit(&self, limit: usize) {
        self.limit.store(limit, Relaxed);
    }

    /// The bytes for caching what is on disk.
    pub fn for_cache(&self) -> usize {
        self.limit() / 4
    }

    /// The bytes for what waits to be written to disk. As many are for what waits for a checkpoint.
    pub fn for_writing(&self) -> usize {
        self.limit() / 16
    }

    fn for_rows(&self) -> usize {
        let cache = if self.evicting.load(Relaxed) > 0 { self.for_cache() } else { 0 };
        self.limit().saturating_sub(2 * self.for_writing() + cache)
    }

    fn per_store(&self, bytes: usize) -> usize {
        bytes / self.stores.load(Relaxed)
    }
}

/// One store's part in a [`Budget`].
pub struct Lease {
    budget: Arc<Budget>,
    used: usize,
    has_evicted: bool,
}

impl Lease {
    /// A part that takes nothing yet.
    pub fn new(budget: &Arc<Budget>) -> Self {
        budget.stores.fetch_add(1, Relaxed);
        Self { budget: Arc::clone(budget), used: 0, has_evicted: false }
    }

    pub(crate) fn limit(&self) -> usize {
        self.budget.limit()
    }

    /// Whether all the stores together take more than one part in `parts` of what they may.
    pub fn is_crowded(&self, parts: usize) -> bool {
        self.budget.used.load(Relaxed) > self.budget.for_rows() / parts
    }

    /// Notes that the store now takes so many `bytes`.
    pub fn report(&mut self, bytes: usize) {
        if bytes != self.used {
            self.budget.used.fetch_add(bytes.wrapping_sub(self.used), Relaxed);
            self.used = bytes;
        }
    }

    /// The bytes by which the store exceeds an equal share. It may keep them while others need less.
    pub(crate) fn borrowed(&self) -> usize {
        self.used.saturating_sub(self.budget.per_store(self.budget.for_rows()))
    }

    /// The bytes by which the store may grow before it asks for its [`excess`](Self::excess) again: its share of what is
    /// free, and a sixteenth of its size or of an equal share, so that a full budget does not have it ask all the time.
    pub(crate) fn slack(&self) -> usize {
        let (budget, rows) = (&self.budget, self.budget.for_rows());
        let free = budget.per_store(rows.saturating_sub(budget.used.load(Relaxed)));
        free.saturating_add(self.used.max(budget.per_store(rows)) / 16)
    }

    /// The bytes that the store has to give up now.
    pub fn excess(&mut self) -> usize {
        let overrun = self.budget.used.load(Relaxed).saturating_sub(self.budget.for_rows());
        let excess = overrun.min(self.borrowed());
        if excess > 0 && !std::mem::replace(&mut self.has_evicted, true) {
            self.budget.evicting.fetch_add(1, Relaxed);
        }
        excess
    }

    /// How many bytes the store may buffer for a checkpoint: its part of those that no rows take.
    pub(crate) fn for_buffer(&self) -> usize {
        let all = self.budget.used.load(Relaxed);
        let spare = self.budget.for_rows().saturating_sub(all) + self.budget.for_writing();
        spare / 16 * (16 * self.used / all.max(1)).clamp(1, 16)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.report(0);
        self.budget.stores.fetch_sub(1, Relaxed);
        self.budget.evicting.fetch_sub(self.has_evicted.into(), Relaxed);
    }
}
