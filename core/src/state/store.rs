//! The keyed state of one subtask of an operator.

use std::rc::Rc;
use std::vec::Drain;

use super::rows::{Rows, update};
use super::{Binding, Clock, Row, Table, TimerRound};
use crate::key::Selector;
use crate::record::Chunk;
use crate::snapshot::{DeclaredState, RestoredState, Snapshot, SubtaskState};
use crate::task::{Host, Setup, StateSize};
use crate::{Key, Result, Timestamp};

/// Owns a row `R` for each key `K`, their timers and the watermark, and takes their snapshots. `S` is
/// any state that belongs to no key.
///
/// An operator with timers has a [`Row`], and works through [`visit`](Self::visit) and
/// [`fire_next`](Self::fire_next). One that only keeps a value for each key uses its `rows`.
pub struct KeyedStore<K, R, S = ()> {
    pub(crate) rows: Rows<K, R, S>,
    bindings: Vec<Binding<K, R, S>>,
    watermark: Timestamp,
    /// The highest [peak](crate::time::Mark::Peak) so far.
    peak: Timestamp,
    host: Rc<dyn Host>,
}

impl<K, R, S: Default> KeyedStore<K, R, S> {
    /// An empty store, whose states in a checkpoint are those of the `bindings`.
    pub fn new(bindings: Vec<Binding<K, R, S>>, setup: &Setup) -> Self {
        let (watermark, peak, host) = (Timestamp::MIN, Timestamp::MIN, &setup.context.host);
        Self { rows: Rows::default(), bindings, watermark, peak, host: Rc::clone(host) }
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

    /// The number of rows.
    pub fn row_count(&self) -> usize {
        self.rows.by_key.len() + self.rows.by_namespace.values().map(Table::len).sum::<usize>()
    }

    /// The time of the first timer on `clock`, or [`Timestamp::MAX`]. It may have been cancelled.
    pub(crate) fn next_timer(&self, clock: Clock) -> Timestamp {
        self.rows.queues[clock as usize].next_time()
    }

    /// Writes all the rows and the times.
    pub fn snapshot(&mut self, snapshot: &mut Snapshot) -> Result<()> {
        // The end of time is not stored, since a job that has been drained may go on.
        let stored = |time| if time < Timestamp::MAX { time } else { Timestamp::MIN };
        let state = snapshot.state();
        (state.watermark, state.peak) = (stored(self.watermark), stored(self.peak));
        self.bindings.iter().try_for_each(|binding| (binding.save)(&mut self.rows, snapshot))
    }

    /// Takes on the rows and the times of a checkpoint.
    pub fn restore(&mut self, restored: &RestoredState) -> Result<()> {
        self.advance(restored.watermark.unwrap_or(Timestamp::MIN));
        self.load(&restored.subtasks)
    }

    /// Takes on the rows and the peaks of some `stored` subtasks, and leaves the watermark as it is.
    pub(crate) fn load(&mut self, stored: &[SubtaskState]) -> Result<()> {
        let now = self.host.now();
        self.bindings.iter().try_for_each(|it| (it.load)(&mut self.rows, stored, now))?;
        self.peak = stored.iter().map(|subtask| subtask.peak).fold(self.peak, Ord::max);
        self.await_processing_timer();
        Ok(())
    }

    fn await_processing_timer(&self) {
        self.host.tick_at(self.next_timer(Clock::Processing));
    }
}

impl<K: Key, R: Row, S> KeyedStore<K, R, S> {
    /// Counts the rows and their timers, for the operator's metrics.
    pub fn size(&mut self) -> StateSize {
        let count = |row: &mut R, clock| row.timers(clock).map_or(0, |set| set.len());
        let rows = self.rows.by_key.iter_mut();
        let timers = rows.map(|(_, row)| count(row, Clock::Event) + count(row, Clock::Processing));
        StateSize { timers: timers.sum(), entries: self.row_count() }
    }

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
        let (Rows { by_key, shared, queues, .. }, count) = (&mut self.rows, records.len());
        by_key.visit(
            records,
            count,
            selector,
            #[inline(always)]
            |lookup, record| {
                update(
                    lookup,
                    queues,
                    #[inline(always)]
                    |key, row| each(key, row, shared, record),
                )
            },
        )?;
        self.rows.purge_queues();
        self.await_processing_timer();
        Ok(())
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
        let (clock, queue) = (round.clock, &mut self.rows.queues[round.clock as usize]);
        let followed = round.followed.and_then(|time| queue.pop_newest(time));
        let Some((time, key)) = followed.or_else(|| queue.pop_due(round.until)) else {
            self.await_processing_timer();
            return Ok(false);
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
        Ok(true)
    }
}
