//! The contents of a [`KeyedStore`](super::KeyedStore).

use std::borrow::Cow;
use std::collections::BTreeMap;

use derive_where::derive_where;

use super::{Clock, Lookup, Retention, Row, Table, TimerQueue, TimerSet};
use crate::{Key, Result, Timestamp};

/// So many stale entries in a timer queue are not worth a purge.
const FEW_STALE: usize = 1024;

/// Rows `R` under keys `K`, and the state `S` that belongs to no key.
#[derive_where(Default; S)]
pub struct Rows<K, R, S> {
    pub(crate) by_key: Table<K, R>,
    /// For windows that are the same for every key: a table for each, by its start. As in Flink, such a
    /// second part of the key is called a namespace. These rows have no timers.
    pub(crate) by_namespace: BTreeMap<Timestamp, Table<K, R>>,
    pub(crate) shared: S,
    pub(super) queues: Queues<K>,
}

/// One timer queue for each [`Clock`].
pub(super) type Queues<K> = [TimerQueue<K>; 2];

impl<K: Key, R: Row, S> Rows<K, R, S> {
    /// Lets `change` work on the row of `key`. See [`update`].
    pub(crate) fn update(
        &mut self,
        key: K,
        change: impl FnOnce(&K, &mut R, &mut S) -> Result<()>,
    ) -> Result<()> {
        let Self { by_key, shared, queues, .. } = self;
        let change = |key: &K, row: &mut R| change(key, row, shared);
        by_key.with(Cow::Owned(key), |lookup| update(lookup, queues, change))
    }

    /// Drops the stale entries of each queue in which they are the majority. Timers that are set far ahead
    /// and then cancelled would otherwise keep their memory until their time.
    #[inline]
    pub(super) fn purge_queues(&mut self) {
        for clock in [Clock::Event, Clock::Processing] {
            if self.queues[clock as usize].0.len() > 2 * self.by_key.len() + FEW_STALE {
                self.purge_queue(clock);
            }
        }
    }

    #[cold]
    fn purge_queue(&mut self, clock: Clock) {
        let Self { by_key, queues, .. } = self;
        let queue = &mut queues[clock as usize].0;
        // A key may be queued twice for one time, so each row's note is taken until the purge is over.
        queue.retain(|time, key| {
            let timers = by_key.get_mut(key).and_then(|row| row.timers(clock));
            timers.and_then(|timers| timers.queued.take_if(|queued| *queued == time)).is_some()
        });
        for (time, key) in queue.iter() {
            if let Some(timers) = by_key.get_mut(key).and_then(|row| row.timers(clock)) {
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
    queues: &mut Queues<K>,
    change: impl FnOnce(&K, &mut R) -> Result<()>,
) -> Result<Retention> {
    match lookup {
        Lookup::Occupied(key, row) => {
            change(key, row)?;
            enqueue(queues, key, row);
            if row.is_empty() {
                return Ok(Retention::Remove);
            }
        }
        Lookup::Vacant(entry) => {
            let mut row = R::default();
            change(&entry.key, &mut row)?;
            enqueue(queues, &entry.key, &mut row);
            if !row.is_empty() {
                entry.insert(row);
            }
        }
    }
    Ok(Retention::Keep)
}

#[inline(always)]
fn enqueue<K: Key>(queues: &mut Queues<K>, key: &K, row: &mut impl Row) {
    for clock in [Clock::Event, Clock::Processing] {
        if let Some(time) = row.timers(clock).and_then(TimerSet::enqueue) {
            queues[clock as usize].add(time, key.clone());
        }
    }
}
