//! The contents of a [`KeyedStore`](super::KeyedStore).

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::iter;

use derive_where::derive_where;

use super::{Clock, Lookup, Retention, Row, Table, TimerQueue, TimerSet};
use crate::task::StateSize;
use crate::{Key, Result, Timestamp};

/// So many stale entries in a timer queue are not worth a purge.
const FEW_STALE: usize = 1024;

/// A table for each namespace. They are boxed, since the map moves its values as namespaces come and go.
pub(crate) type Namespaces<K, R> = BTreeMap<Timestamp, Box<Table<K, R>>>;

/// Rows `R` under keys `K`, and the state `S` that belongs to no key.
#[derive_where(Default; S)]
pub struct Rows<K, R, S> {
    pub(crate) by_key: Table<K, R>,
    /// For windows that are the same for every key: a table for each, by its start. As in Flink, such a
    /// second part of the key is called a namespace. These rows have no timers. Tables go in the order of
    /// their namespaces.
    pub(crate) by_namespace: Namespaces<K, R>,
    pub(crate) shared: S,
    pub(super) ledger: Ledger<K>,
}

/// What is kept up as rows change, so that nothing has to go through them all.
#[derive_where(Default)]
pub(super) struct Ledger<K> {
    /// One for each [`Clock`].
    pub queues: [TimerQueue<K>; Clock::ALL.len()],
    /// The sum of [`Row::size`].
    pub size: StateSize,
}

impl<K, R, S> Rows<K, R, S> {
    /// All the tables, each with its namespace.
    pub(super) fn tables(&mut self) -> impl Iterator<Item = (Timestamp, &mut Table<K, R>)> {
        let namespaced =
            self.by_namespace.iter_mut().map(|(namespace, table)| (*namespace, &mut **table));
        iter::once((Timestamp::MIN, &mut self.by_key)).chain(namespaced)
    }

    /// The sum of `count` over all the tables.
    pub(super) fn total(&self, count: fn(&Table<K, R>) -> usize) -> usize {
        count(&self.by_key) + self.by_namespace.values().map(|table| count(table)).sum::<usize>()
    }

    pub(super) fn first_namespace(&self) -> Timestamp {
        self.by_namespace.keys().next().copied().unwrap_or(Timestamp::MIN)
    }
}

impl<K: Key, R: Row, S> Rows<K, R, S> {
    /// Lets `change` work on the row of `key`. See [`update`].
    pub(crate) fn update(
        &mut self,
        key: K,
        change: impl FnOnce(&K, &mut R, &mut S) -> Result<()>,
    ) -> Result<()> {
        let Self { by_key, shared, ledger, .. } = self;
        let change = |key: &K, row: &mut R| change(key, row, shared);
        by_key.with(Cow::Owned(key), |lookup| update(lookup, ledger, change))
    }

    /// Drops the stale entries of each queue in which they are the majority. Timers that are set far ahead
    /// and then cancelled would otherwise keep their memory until their time.
    #[inline]
    pub(super) fn purge_queues(&mut self) {
        let rows = self.by_key.len() + self.by_key.evicted();
        for clock in Clock::ALL {
            // The entry of a key on disk cannot be told to be stale. Such a queue is evicted rather than purged.
            if self.ledger.queues[clock as usize].in_memory.len() > 2 * rows + FEW_STALE
                && self.by_key.evicted() == 0
            {
                self.purge_queue(clock);
            }
        }
    }

    #[cold]
    fn purge_queue(&mut self, clock: Clock) {
        let Self { by_key, ledger, .. } = self;
        let queue = &mut ledger.queues[clock as usize].in_memory;
        // A key may be queued twice for one time, so each row's note is taken until the purge is over.
        queue.retain(|&(time, _), key| {
            let timers = by_key.peek(key).and_then(|row| row.timers(clock));
            timers.and_then(|timers| timers.queued.take_if(|queued| *queued == time)).is_some()
        });
        for (&(time, _), key) in &*queue {
            if let Some(timers) = by_key.peek(key).and_then(|row| row.timers(clock)) {
                timers.queued = Some(time);
            }
        }
    }
}

/// Lets `change` work on the row that a key has, or on a new one. Afterwards the key is queued for any
/// timer that has become its first, and a row that is empty is dropped.
#[inline(always)]
pub(super) fn update<K: Key, R: Row>(
    lookup: Lookup<'_, K, R>,
    ledger: &mut Ledger<K>,
    change: impl FnOnce(&K, &mut R) -> Result<()>,
) -> Result<Retention> {
    match lookup {
        Lookup::Occupied(key, row) => {
            let before = row.size();
            change(key, row)?;
            ledger.note(key, row, before);
            if row.is_empty() {
                return Ok(Retention::Remove);
            }
        }
        Lookup::Vacant(entry) => {
            let mut row = R::default();
            change(&entry.key, &mut row)?;
            ledger.note(&entry.key, &mut row, StateSize::default());
            if !row.is_empty() {
                entry.insert(row);
            }
        }
    }
    Ok(Retention::Keep)
}

impl<K: Key> Ledger<K> {
    #[inline(always)]
    fn note(&mut self, key: &K, row: &mut impl Row, before: StateSize) {
        let (sum, after) = (&mut self.size, row.size());
        sum.entries = sum.entries.wrapping_add(after.entries.wrapping_sub(before.entries));
        sum.timers = sum.timers.wrapping_add(after.timers.wrapping_sub(before.timers));
        for clock in Clock::ALL {
            if let Some(time) = row.timers(clock).and_then(TimerSet::enqueue) {
                self.queues[clock as usize].add(time, key.clone());
            }
        }
    }
}
