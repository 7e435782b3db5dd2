//! The contents of a [`KeyedStore`](super::KeyedStore).

use std::borrow::Cow;
use std::collections::BTreeMap;

use derive_where::derive_where;

use super::{Clock, Lookup, Row, Table, TimerQueue, TimerSet};
use crate::{Key, Result, Timestamp};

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
        update(by_key.look_up(Cow::Owned(key)), queues, |key, row| change(key, row, shared))
    }
}

/// Lets `change` work on the row that a key has, or on a new one. Afterwards the key is queued for any
/// timer that has become its first, and a row that is empty is dropped.
#[inline(always)]
pub(super) fn update<K: Key, R: Row>(
    lookup: Lookup<'_, K, R>,
    queues: &mut Queues<K>,
    change: impl FnOnce(&K, &mut R) -> Result<()>,
) -> Result<()> {
    match lookup {
        Lookup::Occupied(mut entry) => {
            let (key, row) = entry.get_mut();
            change(key, row)?;
            enqueue(queues, key, row);
            if row.is_empty() {
                entry.remove();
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
    Ok(())
}

#[inline(always)]
fn enqueue<K: Key>(queues: &mut Queues<K>, key: &K, row: &mut impl Row) {
    for clock in [Clock::Event, Clock::Processing] {
        if let Some(time) = row.timers(clock).and_then(TimerSet::enqueue) {
            queues[clock as usize].add(time, key.clone());
        }
    }
}
