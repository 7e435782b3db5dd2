//! Goes through all the rows or timers of a store, wherever they are, when windows or the input end.

use std::mem;
use std::ops::RangeInclusive;

use itertools::Itertools;

use super::KeyedStore;
use crate::snapshot::row::{by_key, split_key};
use crate::snapshot::{EncodedRow, RowStream, namespace_prefix};
use crate::state::rows::Ledger;
use crate::state::{Clock, Row, TimerQueue, TimerSet};
use crate::{Key, Result, Timestamp};

/// A queue below this size is not worth evicting.
const SMALL_QUEUE: usize = 1 << 20;

impl<K: Key, R, S> KeyedStore<K, R, S> {
    /// Hands `each` every row that has no namespace, and leaves the store empty.
    pub(crate) fn drain(&mut self, mut each: impl FnMut(K, R) -> Result<()>) -> Result<()> {
        let (mut table, Some(backend)) = (mem::take(&mut self.rows.by_key), &self.backend) else {
            return Ok(());
        };
        self.rows.ledger = Ledger::default();
        if table.evicted() > 0 {
            table.evict(usize::MAX, false, &mut |_, _| {})?;
            let rows = backend.borrow_mut().scan(Timestamp::MIN);
            let backend = backend.borrow();
            for row in rows.into_iter().flatten() {
                let EncodedRow { key, entries } = row?;
                each(backend.codec.decode_key(&key)?, backend.codec.decode(&entries)?)?;
            }
        }
        backend.borrow_mut().clear();
        table.into_iter().try_for_each(|(key, row)| each(key, row))
    }

    /// Hands `each` every key that has rows in the `namespaces`, with copies of those, oldest first.
    ///
    /// It evicts them all first, so it is for namespaces that are partly on disk already.
    pub(crate) fn read_evicted(
        &mut self,
        namespaces: RangeInclusive<Timestamp>,
        each: &mut dyn FnMut(K, Vec<R>) -> Result<()>,
    ) -> Result<()> {
        let Some(backend) = &self.backend else { return Ok(()) };
        let mut streams = Vec::new();
        for (&namespace, table) in self.rows.by_namespace.range_mut(namespaces) {
            table.back(backend, namespace);
            table.evict(usize::MAX, false, &mut |_, _| {})?;
            let prefix = namespace_prefix(namespace);
            let is_own = move |row: &Result<EncodedRow>| {
                !row.as_ref().is_ok_and(|it| !it.key.starts_with(&prefix))
            };
            let rows = backend.borrow_mut().scan(namespace);
            streams.extend(rows.map(|rows| Box::new(rows.take_while(is_own)) as RowStream));
        }
        let (codec, mut rows) = (&backend.borrow().codec, by_key(streams).peekable());
        while let Some(first) = rows.next().transpose()? {
            let key = split_key(&first.key, true)?;
            // An error is taken as a row of this key, so that it comes before the key is handed over without that row.
            let is_same = |row: &Result<EncodedRow>| {
                !row.as_ref().is_ok_and(|it| split_key(&it.key, true).ok() != Some(key))
            };
            let later = rows.peeking_take_while(is_same).map(|row| codec.decode(&row?.entries));
            let all = std::iter::once(codec.decode(&first.entries))
                .chain(later)
                .collect::<Result<_>>()?;
            each(codec.decode_key(&first.key)?, all)?;
        }
        Ok(())
    }
}

impl<K: Key, R: Row, S> KeyedStore<K, R, S> {
    /// The timers on `clock` that are set now, for [`fire_once`](Self::fire_once).
    pub(crate) fn list_timers(&mut self, clock: Clock) -> Result<TimerQueue<K>> {
        let mut due = TimerQueue::default();
        let room = self
            .memory
            .as_ref()
            .map(|it| (it.lease.for_buffer().max(SMALL_QUEUE), it.disk.clone()));
        self.visit_timers(clock, |key, timers| {
            timers.iter().for_each(|time| due.add(time, key.clone()));
            match &room {
                Some((bytes, disk)) if due.bytes() > *bytes => due.evict(usize::MAX, &**disk),
                _ => Ok(()),
            }
        })?;
        Ok(due)
    }

    /// Fires those of the timers that are `due` on `clock` which are still set, earliest first, for as long as `on_timer`
    /// returns true. Those that it sets stay.
    pub(crate) fn fire_once(
        &mut self,
        (clock, mut due): (Clock, TimerQueue<K>),
        mut on_timer: impl FnMut(Timestamp, &K, &mut R, &mut S) -> Result<bool>,
    ) -> Result<()> {
        let mut goes_on = true;
        while goes_on && let Some((time, key)) = due.pop_due(Timestamp::MAX)? {
            self.rows.update(key, |key, row, shared| {
                if row.timers(clock).is_some_and(|timers| timers.cancel(time)) {
                    goes_on = on_timer(time, key, row, shared)?;
                }
                Ok(())
            })?;
            self.balance_now_and_then()?;
        }
        Ok(())
    }

    /// Cancels all the timers on `clock`.
    pub fn cancel_all(&mut self, clock: Clock) -> Result<()> {
        self.visit_timers(clock, |_, timers| {
            timers.reset(None);
            Ok(())
        })
    }

    /// Hands `each` the timers of every key that is queued on `clock`, and queues it anew.
    fn visit_timers(
        &mut self,
        clock: Clock,
        mut each: impl FnMut(&K, &mut TimerSet) -> Result<()>,
    ) -> Result<()> {
        let mut queue = mem::take(&mut self.rows.ledger.queues[clock as usize]);
        while let Some((time, key)) = queue.pop_due(Timestamp::MAX)? {
            self.rows.update(key, |key, row, _| match row.timers(clock) {
                Some(timers) if timers.queued == Some(time) => {
                    timers.queued = None;
                    each(key, timers)
                }
                _ => Ok(()),
            })?;
            self.balance_now_and_then()?;
        }
        Ok(())
    }
}
