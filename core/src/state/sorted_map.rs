//! A map for each key, in the order of its own keys.

use std::collections::btree_map::{BTreeMap, Range};
use std::ops::{Bound, RangeBounds};

use derive_where::derive_where;

use super::Handle;
use super::lifetimes::Lifetimes;
use super::map::map_handle;
use crate::spill::{heap_of, heap_of_all};
use crate::{Key, Record, Timestamp};

/// A [`Map`](super::Map) with ordered look-ups: `#[state] tiers: &mut SortedMap<K, V>`. Either restores what the other has stored.
///
/// ```
/// # use chainfuse::prelude::*;
/// /// Emits the nearest lower bid that an auction has had.
/// #[operator(uid = "outbid")]
/// fn outbid((_, cents): (u32, u64), #[state] bids: &mut SortedMap<u64, ()>) -> Option<u64> {
///     bids.insert(cents, ());
///     bids.range(..cents).next_back().map(|(lower, ())| *lower)
/// }
/// ```
#[derive(Debug)]
#[derive_where(Default)]
pub struct SortedMap<K, V> {
    /// Each value with its expiry.
    entries: BTreeMap<K, (V, Timestamp)>,
    lifetimes: Lifetimes,
}

impl<K: Key + Ord, V> SortedMap<K, V> {
    /// The value under `key`.
    pub fn get(&mut self, key: &K) -> Option<&V> {
        self.range(key..=key).next().map(|(_, value)| value)
    }

    /// Puts `value` under `key`, and returns the one that was there.
    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        let expiry = self.lifetimes.renewed(self.entries.get(&key).map(|(_, expiry)| *expiry));
        self.lifetimes.shown(self.entries.insert(key, (value, expiry))?)
    }

    /// The value under `key`, to be changed, which `new` makes if there is none. That counts as a write.
    pub fn get_or_insert_with(&mut self, key: K, new: impl FnOnce() -> V) -> &mut V {
        let old = self.entries.remove(&key).filter(|(_, expiry)| self.lifetimes.shows(*expiry));
        let (value, expiry) = old.unzip();
        let entry = (value.unwrap_or_else(new), self.lifetimes.renewed(expiry));
        &mut self.entries.entry(key).or_insert(entry).0
    }

    /// Removes the value under `key`.
    pub fn remove(&mut self, key: &K) -> Option<V> {
        self.lifetimes.shown(self.entries.remove(key)?)
    }

    /// The entries whose keys are in `range`, lowest first. Its `next_back` is the last of them.
    pub fn range(
        &mut self,
        range: impl RangeBounds<K>,
    ) -> impl DoubleEndedIterator<Item = (&K, &V)> {
        // Keys that are times expire from the front, where each look-up would have to pass them.
        while let Some(first) =
            self.entries.first_entry().filter(|it| !self.lifetimes.keeps(it.get().1))
        {
            first.remove();
        }
        let is_reversed = match (range.start_bound(), range.end_bound()) {
            (Bound::Excluded(start), Bound::Excluded(end)) => start >= end,
            (
                Bound::Included(start) | Bound::Excluded(start),
                Bound::Included(end) | Bound::Excluded(end),
            ) => start > end,
            _ => false,
        };
        let entries = if is_reversed { Range::default() } else { self.entries.range(range) };
        entries.filter_map(|(key, (value, expiry))| self.lifetimes.shown(((key, value), *expiry)))
    }

    /// Removes the first entry whose key is in `range`.
    pub fn pop_first_in(&mut self, range: impl RangeBounds<K>) -> Option<(K, V)> {
        let key = self.range(range).next()?.0.clone();
        self.entries.remove_entry(&key).map(|(key, (value, _))| (key, value))
    }

    /// The number of entries. With a `ttl`, it may have to look at them all.
    pub fn len(&mut self) -> usize {
        if self.lifetimes.has_expired() {
            self.purge();
        }
        if self.lifetimes.shows_all() { self.entries.len() } else { self.range(..).count() }
    }

    /// Whether there is no entry.
    pub fn is_empty(&mut self) -> bool {
        self.range(..).next().is_none()
    }

    /// Removes all the entries.
    pub fn clear(&mut self) {
        self.entries.clear();
    }

    fn purge(&mut self) {
        let mut stays = self.lifetimes.scan();
        self.entries.retain(|_, (_, expiry)| stays(expiry));
    }
}

impl<K: Key + Ord, V: Record> Handle for SortedMap<K, V> {
    map_handle!();

    /// A tree has one node of eleven entries at least, and its nodes may be half empty.
    fn heap_bytes(&self) -> usize {
        let room = (2 * self.entries.len()).next_multiple_of(11) * size_of::<(K, V, Timestamp)>();
        let owned = self.entries.iter().map(|(key, (value, _))| heap_of(key) + heap_of(value));
        heap_of_all(room, self.entries.len(), owned)
    }
}
