//! Keeps a store within its budget.

use std::mem::needs_drop;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::KeyedStore;
use crate::schema::{Unseen, other_spelling};
use crate::spill::{Disk, Lease, Spill, heap_of};
use crate::state::backing::{Gauge, Schedule};
use crate::state::{Table, TimerQueue};
use crate::time::SECOND;
use crate::{Key, Result};

/// A store's deadline is a hundred times as far off as a measurement takes, within these bounds.
const SHORTEST_GAP: Duration = Duration::from_millis(2);
const LONGEST_GAP: Duration = Duration::from_millis(20);

/// A budget below this can be overrun many times over by a few chunks, so it is looked at after every chunk.
const SMALL_BUDGET: usize = 1 << 20;

/// The most rows in a sample, and the most slots that are searched for them.
const SAMPLE_ROWS: usize = 256;
const SAMPLE_SLOTS: usize = 4096;

/// Work that goes a row at a time looks at the budget after so many.
const STEPS: usize = 64;

/// So many keys are searched for other spellings as evictions begin.
const SPELLED_KEYS: usize = 32;

/// What a store knows of its own size.
pub(super) struct Memory {
    pub lease: Lease,
    pub disk: Arc<dyn Disk>,
    gauge: Gauge,
    /// The operator's own copies of rows, which count as rows.
    copies: usize,
    schedule: Schedule,
    steps: usize,
    /// Why its rows would not come back from disk as they are, and whether that has been logged.
    pinned: Option<Unseen>,
    has_warned: bool,
    spelled_keys: usize,
}

impl Memory {
    pub fn new(spill: &Spill, pinned: Option<Unseen>) -> Self {
        Self {
            lease: Lease::new(&spill.budget),
            disk: Arc::clone(&spill.disk),
            gauge: Gauge::default(),
            copies: 0,
            schedule: Schedule::new(Instant::now()),
            steps: 0,
            pinned,
            has_warned: false,
            spelled_keys: 0,
        }
    }

    fn is_due(&self, now: Instant, size: usize) -> bool {
        self.schedule.is_due(now, size) || self.lease.limit() < SMALL_BUDGET
    }
}

/// The bytes that a store takes.
#[derive(Default)]
pub(super) struct Usage {
    pub all: usize,
    /// Those of the rows alone, without the empty slots of their tables.
    pub rows: usize,
}

impl<K: Key, R, S> KeyedStore<K, R, S> {
    /// Evicts rows and timers if the budget is overrun. No row may be borrowed then, so it comes between chunks,
    /// with the number of `records` in the last.
    #[inline(never)]
    pub fn balance(&mut self, records: usize) -> Result<()> {
        let Some(memory) = &mut self.memory else { return Ok(()) };
        if memory.lease.borrowed() > 0 {
            // Other stores may come to need their shares while this one gets no records.
            self.host.tick_at(self.host.now() + SECOND);
        }
        let (began, expected) = (Instant::now(), memory.schedule.extrapolate(records));
        if !memory.is_due(began, expected) {
            return Ok(());
        }
        let mut used = self.measure().all;
        let Some(memory) = &mut self.memory else { return Ok(()) };
        memory.schedule.correct(used);
        // Evicting on a false alarm would shorten the time in which a large row has to be used again to stay.
        if !memory.is_due(began, used) {
            return Ok(());
        }
        let gap = (100 * began.elapsed()).clamp(SHORTEST_GAP, LONGEST_GAP);
        let excess = memory.lease.excess();
        if excess > 0 && !self.is_pinned() {
            // Evicting a little more than is needed makes it happen less often.
            self.evict(|count| {
                (count as u128 * (excess + used / 32) as u128).div_ceil(used as u128)
            })?;
            used = self.measure().all;
        }
        if let Some(Memory { schedule, lease, .. }) = &mut self.memory {
            schedule.restart(Instant::now() + gap, used, lease.slack());
        }
        let first = (self.rows.total(Table::evicted) > 0).then(|| self.rows.first_namespace());
        self.backend.iter().for_each(|backend| backend.borrow_mut().release(first));
        Ok(())
    }

    /// [`balance`](Self::balance) for a loop that calls it after each row.
    #[inline]
    pub(super) fn balance_now_and_then(&mut self) -> Result<()> {
        let Some(memory) = &mut self.memory else { return Ok(()) };
        memory.steps = (memory.steps + 1) % STEPS;
        if memory.steps == 0 { self.balance(STEPS) } else { Ok(()) }
    }

    /// Whether its rows have to stay in memory although they overrun the budget.
    fn is_pinned(&mut self) -> bool {
        let Some(memory) = &mut self.memory else { return true };
        let keys = self.rows.tables().flat_map(|(_, table)| Table::iter(table));
        for (key, _) in keys.take(SPELLED_KEYS - memory.spelled_keys) {
            memory.pinned = memory.pinned.or_else(|| other_spelling(key));
            memory.spelled_keys += 1;
        }
        let Some(cause) = memory.pinned else { return false };
        if !std::mem::replace(&mut memory.has_warned, true) {
            tracing::warn!("its state stays in memory beyond `--state-memory`, since {cause}");
        }
        true
    }

    /// Hears that the operator keeps copies of so many rows.
    pub(crate) fn note_copies(&mut self, rows: usize) {
        self.memory.iter_mut().for_each(|memory| memory.copies = rows);
    }

    /// Takes a sample of the rows, and tells the budget.
    pub(super) fn measure(&mut self) -> Usage {
        if needs_drop::<(K, R)>() {
            self.sample();
        }
        let Some((memory, backend)) = self.memory.as_mut().zip(self.backend.as_ref()) else {
            return Usage::default();
        };
        let count = self.rows.total(Table::len);
        let owned = memory.gauge.estimate(count);
        let tables = self.rows.total(Table::bytes) + owned;
        let timers: usize = self.rows.ledger.queues.iter().map(TimerQueue::bytes).sum();
        let all = tables + memory.copies * (tables / count.max(1)) + timers;
        memory.lease.report(all);
        backend.borrow_mut().log_memory = memory.lease.for_buffer();
        Usage { all, rows: count * size_of::<(K, R)>() + owned }
    }

    fn sample(&mut self) {
        let Some((Memory { gauge, .. }, backend)) = self.memory.as_mut().zip(self.backend.as_ref())
        else {
            return;
        };
        let parts = &backend.borrow().codec.parts;
        let (mut skipped, mut rows, last) = (0, 0, gauge.hand + SAMPLE_SLOTS);
        gauge.start_sample();
        for (_, table) in self.rows.tables() {
            while gauge.hand < skipped + table.slots() {
                if rows == SAMPLE_ROWS || gauge.hand == last {
                    return;
                }
                if let Some((key, row)) = table.in_slot(gauge.hand - skipped) {
                    gauge.add(
                        heap_of(key) + parts.iter().map(|part| (part.heap)(row)).sum::<usize>(),
                    );
                    rows += 1;
                }
                gauge.hand += 1;
            }
            skipped += table.slots();
        }
        gauge.end_pass();
    }

    /// Evicts the `share` of so many rows, and of so many timers. The oldest namespaces go first.
    fn evict(&mut self, share: impl Fn(usize) -> u128) -> Result<()> {
        let Some((memory, backend)) = self.memory.as_ref().zip(self.backend.as_ref()) else {
            return Ok(());
        };
        let share = |count| usize::try_from(share(count)).unwrap_or(usize::MAX);
        let mut left = share(self.rows.total(Table::len));
        let mut note =
            |key, row: &mut R| self.expiry.note_evicted(key, row, &backend.borrow().codec.parts);
        for (namespace, table) in self.rows.tables().filter(|(_, table)| table.len() > 0) {
            table.back(backend, namespace);
            left -= table.evict(left, memory.lease.limit() > 0, &mut note)?;
            if left == 0 {
                break;
            }
        }
        for queue in &mut self.rows.ledger.queues {
            queue.evict(share(queue.in_memory.len()), &*memory.disk)?;
        }
        self.expiry.evicted.evict(usize::MAX, &*memory.disk)
    }
}
