//! A map for each key.

use std::borrow::Borrow;
use std::hash::Hash;

use hashbrown::{HashMap, hash_map};

use super::handle::{Expiry, Handle, restored, stored};
use crate::snapshot::Entries;
use crate::spill::{heap_of, heap_of_all};
use crate::{Key, Record, Result, Timestamp};

/// A map for the current key: `#[state] hits: &mut Map<K, V>`. Each entry expires by itself.
///
/// ```
/// # use chainfuse::prelude::*;
/// /// Emits how often a user has seen a page.
/// #[operator(uid = "views")]
/// fn count((_, page): (u32, String), #[state(ttl = DAY)] views: &mut Map<String, u64>) -> u64 {
///     let views = views.entry(page).or_default();
///     *views += 1;
///     *views
/// }
/// ```
#[derive(Debug)]
pub struct Map<K, V> {
    /// Each value with its expiry. Finding the expired ones takes a scan, so some stay hidden for a while.
    entries: HashMap<K, (V, Timestamp)>,
    /// No entry expires before it.
    first_expiry: Timestamp,
    now: Timestamp,
    /// When an entry that is written now expires.
    deadline: Timestamp,
}

/// A map with steady writes is scanned this often in each time to live.
const SCANS_PER_TTL: i64 = 8;

impl<K: Key, V> Map<K, V> {
    /// The value under `key`.
    pub fn get<Q: Hash + Eq + ?Sized>(&mut self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        self.entries.get(key).filter(|(_, expiry)| *expiry > self.now).map(|(value, _)| value)
    }

    /// Whether there is a value under `key`.
    pub fn contains_key<Q: Hash + Eq + ?Sized>(&mut self, key: &Q) -> bool
    where
        K: Borrow<Q>,
    {
        self.get(key).is_some()
    }

    /// Puts `value` under `key`, and returns the one that was there.
    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        self.first_expiry = self.first_expiry.min(self.deadline);
        let old = self.entries.insert(key, (value, self.deadline));
        self.unless_expired(old)
    }

    /// The place of `key`, to be filled or changed. That counts as a write.
    pub fn entry(&mut self, key: K) -> Entry<'_, K, V> {
        Entry { map: self, key }
    }

    /// Removes the value under `key`.
    pub fn remove<Q: Hash + Eq + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        let old = self.entries.remove(key);
        self.unless_expired(old)
    }

    /// Copies of the entries, in no fixed order.
    pub fn iter(&mut self) -> impl Iterator<Item = (K, V)>
    where
        V: Clone,
    {
        self.purged().iter().map(|(key, (value, _))| (key.clone(), value.clone()))
    }

    /// Keeps the entries that `keep` accepts.
    pub fn retain(&mut self, mut keep: impl FnMut(&K, &V) -> bool) {
        self.purged().retain(|key, (value, _)| keep(key, value));
    }

    /// The number of entries. With a `ttl`, it may have to look at them all.
    pub fn len(&mut self) -> usize {
        self.purged().len()
    }

    /// Whether there is no entry.
    pub fn is_empty(&mut self) -> bool {
        self.entries.values().all(|(_, expiry)| *expiry <= self.now)
    }

    /// Removes all the entries.
    pub fn clear(&mut self) {
        self.entries.clear();
    }

    fn unless_expired(&self, entry: Option<(V, Timestamp)>) -> Option<V> {
        entry.filter(|(_, expiry)| *expiry > self.now).map(|(value, _)| value)
    }

    fn purged(&mut self) -> &mut HashMap<K, (V, Timestamp)> {
        if self.first_expiry <= self.now {
            self.entries.retain(|_, (_, expiry)| *expiry > self.now);
            self.first_expiry =
                self.entries.values().map(|(_, expiry)| *expiry).min().unwrap_or(Timestamp::MAX);
        }
        &mut self.entries
    }
}

/// One place in a [`Map`].
#[derive(Debug)]
pub struct Entry<'a, K, V> {
    map: &'a mut Map<K, V>,
    key: K,
}

impl<'a, K: Key, V> Entry<'a, K, V> {
    /// The value there, which `new` makes if there is none.
    pub fn or_insert_with(self, new: impl FnOnce() -> V) -> &'a mut V {
        let Map { entries, first_expiry, now, deadline } = self.map;
        let (value, expiry) = match entries.entry(self.key) {
            hash_map::Entry::Occupied(known) if known.get().1 > *now => known.into_mut(),
            place => place.insert((new(), *deadline)).into_mut(),
        };
        (*expiry, *first_expiry) = (*deadline, *deadline.min(first_expiry));
        value
    }

    /// The value there, which starts as the default.
    pub fn or_default(self) -> &'a mut V
    where
        V: Default,
    {
        self.or_insert_with(V::default)
    }
}

impl<K, V> Default for Map<K, V> {
    fn default() -> Self {
        Self {
            entries: HashMap::default(),
            first_expiry: Timestamp::MAX,
            now: Timestamp::MIN,
            deadline: Timestamp::MAX,
        }
    }
}

impl<K: Key, V: Record> Handle for Map<K, V> {
    type Index = (K, Expiry);
    type Item = V;
    const KIND: &'static str = "a map";

    fn save<Outer: Key>(
        &self,
        outer: &Outer,
        to: &mut Entries<Outer, Self::Index, V>,
    ) -> Result<()> {
        let mut live = self.entries.iter().filter(|(_, (_, expiry))| *expiry > self.now);
        live.try_for_each(|(key, (value, expiry))| to.put(outer, &(key, stored(*expiry)), value))
    }

    fn load(&mut self, (key, expiry): (K, Expiry), value: V, deadline: Timestamp) {
        let expiry = restored(expiry, deadline);
        self.first_expiry = self.first_expiry.min(expiry);
        self.entries.insert(key, (value, expiry));
    }

    fn heap_bytes(&self) -> usize {
        let owned = self.entries.iter().map(|(key, (value, _))| heap_of(key) + heap_of(value));
        heap_of_all(self.entries.allocation_size(), self.entries.len(), owned)
    }

    fn first_expiry(&self) -> Timestamp {
        let expiries = self.entries.values().map(|(_, expiry)| *expiry);
        expiries.filter(|&expiry| expiry > self.now).min().unwrap_or(Timestamp::MAX)
    }

    fn expire(&mut self, now: Timestamp, deadline: Timestamp) {
        (self.now, self.deadline) = (now, deadline);
        let ttl = deadline.as_millis().saturating_sub(now.as_millis());
        if self.first_expiry.shifted(ttl / SCANS_PER_TTL) <= now {
            self.purged();
        }
    }

    fn holds_nothing(&self) -> bool {
        self.entries.is_empty()
    }
}
