//! The keyed state of one subtask of an operator.

mod batch;
mod expiry;
mod memory;
mod persist;
mod sweep;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::vec::Drain;

use self::batch::Parked;
use self::expiry::Expiry;
use self::memory::Memory;
use super::backing::{Backend, SharedBackend};
use super::binding::{Kept, Restore, SaveShared};
use super::rows::{Rows, update};
use super::{Binding, Clock, Row, Table, TimerRound};
use crate::key::Selector;
use crate::record::Chunk;
use crate::snapshot::DeclaredState;
use crate::task::{Execution, Host, Setup, StateSize};
use crate::{Key, Result, Timestamp};

/// The name of a state, and how its entries are restored.
type Restorer<K, R, S> = (String, Restore<Rows<K, R, S>>);

/// Owns a row `R` for each key `K`, their timers and the watermark, and takes their snapshots. `S` is
/// any state that belongs to no key.
///
/// An operator with timers has a [`Row`], and works through [`visit`](Self::visit) and
/// [`fire_next`](Self::fire_next). One that only keeps a value for each key uses its `rows`, and calls
/// [`balance`](Self::balance) after each chunk.
pub struct KeyedStore<K, R, S = ()> {
    pub(crate) rows: Rows<K, R, S>,
    restorers: Vec<Restorer<K, R, S>>,
    shared_savers: Vec<SaveShared<S>>,
    /// `None` if it has no keyed state.
    backend: Option<SharedBackend<K, R>>,
    /// `None` then too, where the run has no budget, and for the one key of batch mode.
    memory: Option<Memory>,
    /// Present in a backfill, until its savepoint.
    parked: Option<Box<Parked<K, R>>>,
    expiry: Expiry<K>,
    /// The most rows that it has had at a checkpoint since the last whole one.
    most_rows: usize,
    watermark: Timestamp,
    /// The highest [peak](crate::time::Mark::Peak) so far.
    peak: Timestamp,
    host: Rc<dyn Host>,
}

impl<K: Key, R, S: Default> KeyedStore<K, R, S> {
    /// An empty store, whose states in a checkpoint are those of the `bindings`.
    pub fn new(bindings: Vec<Binding<K, R, S>>, setup: &Setup) -> Self {
        let (mut restorers, mut shared_savers, mut parts) = (Vec::new(), Vec::new(), Vec::new());
        let mut keyed = bindings.iter().filter(|it| matches!(it.kept, Kept::InRows(_)));
        let unseen = keyed.find_map(|it| it.declared.unseen);
        for Binding { declared, restore, kept } in bindings {
            restorers.push((declared.spec.name, restore));
            match kept {
                Kept::InRows(part) => parts.push(part),
                Kept::Shared(save) => shared_savers.push(save),
            }
        }
        let (host, is_keyed) = (&setup.context.host, !parts.is_empty());
        let spill = host.job().spill.as_ref().filter(|_| is_keyed);
        let disk = spill.map(|spill| Arc::clone(&spill.disk));
        let new_memory = || spill.map(|spill| Memory::new(spill, unseen));
        let (memory, parked) = match host.job().execution {
            Execution::Streaming => (new_memory(), None),
            Execution::Batch => (None, None),
            Execution::Backfill => (None, Some(Box::new(Parked::new(new_memory())))),
        };
        Self {
            rows: Rows::default(),
            restorers,
            shared_savers,
            expiry: Expiry::new(parts.iter().filter_map(|part| part.ttl).min()),
            backend: is_keyed.then(|| {
                Rc::new(RefCell::new(Backend::new(parts, setup.context.key_groups, disk)))
            }),
            memory,
            parked,
            most_rows: 0,
            watermark: Timestamp::MIN,
            peak: Timestamp::MIN,
            host: Rc::clone(host),
        }
    }

    /// What the plan has to say of a store with these `bindings`.
    pub fn declare(bindings: Vec<Binding<K, R, S>>) -> Vec<DeclaredState> {
        bindings.into_iter().map(|binding| binding.declared).collect()
    }
}

impl<K, R, S> KeyedStore<K, R, S> {
    /// The highest watermark so far, that of a checkpoint included.
    pub fn watermark(&self) -> Timestamp {
        self.watermark
    }

    /// Raises the watermark to `time`, and returns it. After a restore the sources start again from
    /// below, so it may be higher.
    pub fn advance(&mut self, time: Timestamp) -> Timestamp {
        self.watermark = self.watermark.max(time);
        self.watermark
    }

    /// The processing time.
    pub fn now(&self) -> Timestamp {
        self.host.now()
    }

    pub(crate) fn peak(&self) -> Timestamp {
        self.peak
    }

    pub(crate) fn note_peak(&mut self, time: Timestamp) {
        self.peak = self.peak.max(time);
    }

    /// The number of rows, in memory and on disk.
    pub fn row_count(&self) -> usize {
        self.rows.total(Table::len) + self.rows.total(Table::evicted)
    }

    /// The sum of [`Row::size`], for the operator's metrics.
    pub fn size(&self) -> StateSize {
        self.rows.ledger.size
    }

    /// The time of the first timer on `clock`, or [`Timestamp::MAX`]. It may have been cancelled.
    pub(crate) fn next_timer(&self, clock: Clock) -> Timestamp {
        self.rows.ledger.queues[clock as usize].next_time()
    }

    fn await_processing_timer(&self) {
        self.host.tick_at(self.next_timer(Clock::Processing));
    }
}

impl<K: Key, R: Row, S> KeyedStore<K, R, S> {
    /// Hands `each` every record with its key and the row of that key, until it fails.
    ///
    /// The timers that it sets are queued, and a row that it leaves empty is dropped.
    #[inline(always)]
    pub fn visit<T>(
        &mut self,
        records: Drain<'_, T>,
        selector: &impl Selector<T, Key = K>,
        mut each: impl FnMut(&K, &mut R, &mut S, T) -> Result<()>,
    ) -> Result<()> {
        let (Rows { by_key, shared, ledger, .. }, count) = (&mut self.rows, records.len());
        by_key.visit(
            records,
            count,
            selector,
            #[inline(always)]
            |lookup, record| {
                update(
                    lookup,
                    ledger,
                    #[inline(always)]
                    |key, row| each(key, row, shared, record),
                )
            },
        )?;
        self.rows.purge_queues();
        self.await_processing_timer();
        self.balance(count)
    }

    /// Like [`visit`](Self::visit), with each record's timestamp. A record without one is an error.
    #[inline(always)]
    pub fn visit_timed<T>(
        &mut self,
        chunk: &mut Chunk<T>,
        selector: &impl Selector<T, Key = K>,
        mut each: impl FnMut(&K, &mut R, Timestamp, T) -> Result<()>,
    ) -> Result<()> {
        let mut times = chunk.times.drain(..);
        self.visit(
            chunk.records.drain(..),
            selector,
            #[inline(always)]
            |key, row, _, record| {
                each(key, row, times.next().unwrap_or(Timestamp::MIN).required()?, record)
            },
        )
    }

    /// Fires the earliest timer that is due in `round`, and returns false once there is none.
    ///
    /// The timer is removed, and `on_timer` gets its time, its key and its row. It returns whether it has
    /// set a timer that may in turn set another, since such a chain must not go on for ever. A caller
    /// repeats this while its output is open.
    pub fn fire_next(
        &mut self,
        round: &mut TimerRound,
        on_timer: impl FnOnce(Timestamp, &K, &mut R, &mut S) -> Result<bool>,
    ) -> Result<bool> {
        let (clock, queue) = (round.clock, &mut self.rows.ledger.queues[round.clock as usize]);
        let followed = round.followed.and_then(|time| queue.pop_newest(time));
        let due = if followed.is_some() { followed } else { queue.pop_due(round.until)? };
        let Some((time, key)) = due else {
            self.await_processing_timer();
            return self.balance(0).map(|()| false);
        };
        let (mut has_repeated, mut next) = (false, None);
        self.rows.update(key, |key, row, shared| {
            if row.timers(clock).is_some_and(|timers| timers.dequeue(time)) {
                has_repeated = on_timer(time, key, row, shared)?;
            }
            next = row.timers(clock).and_then(|timers| timers.unqueued());
            Ok(())
        })?;
        round.note((time, next), has_repeated, &*self.host)?;
        self.balance_now_and_then().map(|()| true)
    }
}
