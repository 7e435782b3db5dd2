//! A map for each key.

use std::borrow::Borrow;
use std::hash::Hash;

use derive_where::derive_where;
use hashbrown::{HashMap, hash_map};

use super::Handle;
use super::lifetimes::Lifetimes;
use crate::spill::{heap_of, heap_of_all};
use crate::{Key, Record, Timestamp};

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
#[derive_where(Default)]
pub struct Map<K, V> {
    /// Each value with its expiry.
    entries: HashMap<K, (V, Timestamp)>,
    lifetimes: Lifetimes,
}

impl<K: Key, V> Map<K, V> {
    /// The value under `key`.
    pub fn get<Q: Hash + Eq + ?Sized>(&mut self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        let (value, expiry) = self.entries.get(key)?;
        self.lifetimes.shown((value, *expiry))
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
        match self.entries.entry(key) {
            hash_map::Entry::Occupied(mut known) => {
                let expiry = self.lifetimes.renewed(Some(known.get().1));
                self.lifetimes.shown(known.insert((value, expiry)))
            }
            hash_map::Entry::Vacant(place) => {
                place.insert((value, self.lifetimes.renewed(None)));
                None
            }
        }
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
        self.lifetimes.shown(self.entries.remove(key)?)
    }

    /// Copies of the entries, in no fixed order.
    pub fn iter(&mut self) -> impl Iterator<Item = (K, V)>
    where
        V: Clone,
    {
        self.shown().map(|(key, value)| (key.clone(), value.clone()))
    }

    /// Keeps the entries that `keep` accepts.
    pub fn retain(&mut self, mut keep: impl FnMut(&K, &V) -> bool) {
        self.entries
            .retain(|key, (value, expiry)| !self.lifetimes.shows(*expiry) || keep(key, value));
    }

    /// The number of entries. With a `ttl`, it may have to look at them all.
    pub fn len(&mut self) -> usize {
        if self.lifetimes.has_expired() {
            self.purge();
        }
        if self.lifetimes.shows_all() { self.entries.len() } else { self.shown().count() }
    }

    /// Whether there is no entry.
    pub fn is_empty(&mut self) -> bool {
        self.shown().next().is_none()
    }

    /// Removes all the entries.
    pub fn clear(&mut self) {
        self.entries.clear();
    }

    fn purge(&mut self) {
        let mut stays = self.lifetimes.scan();
        self.entries.retain(|_, (_, expiry)| stays(expiry));
    }

    fn shown(&self) -> impl Iterator<Item = (&K, &V)> {
        self.entries
            .iter()
            .filter_map(|(key, (value, expiry))| self.lifetimes.shown(((key, value), *expiry)))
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
        let Map { entries, lifetimes } = self.map;
        let (value, expiry) = match entries.entry(self.key) {
            hash_map::Entry::Occupied(known) if lifetimes.shows(known.get().1) => known.into_mut(),
            place => place.insert((new(), Timestamp::MIN)).into_mut(),
        };
        *expiry = lifetimes.renewed(Some(*expiry));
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

/// The items of [`Handle`] for a map with the fields `entries` and `lifetimes`. All such maps restore each other.
macro_rules! map_handle {
    () => {
        type Index = (K, $crate::state::ttl::Expiry);
        type Item = V;
        const KIND: &'static str = "a map";
        const UNIQUE: $crate::snapshot::Unique = $crate::snapshot::Unique::ByIndex;

        fn save<Outer: Key>(
            &self,
            outer: &Outer,
            to: &mut $crate::snapshot::Entries<Outer, Self::Index, V>,
        ) -> $crate::Result<()> {
            let mut live =
                self.entries.iter().filter(|(_, (_, expiry))| self.lifetimes.keeps(*expiry));
            live.try_for_each(|(key, (value, expiry))| {
                to.put(outer, &(key, $crate::state::ttl::stored(*expiry)), value)
            })
        }

        fn load(
            &mut self,
            (key, expiry): Self::Index,
            value: V,
            restored: impl FnOnce(Option<i64>) -> Timestamp,
        ) {
            self.entries.insert(key, (value, self.lifetimes.note(restored(expiry))));
        }

        fn first_expiry(&self) -> Timestamp {
            self.lifetimes.first(self.entries.values().map(|(_, expiry)| *expiry))
        }

        fn expire(&mut self, aging: $crate::state::ttl::Aging) -> Timestamp {
            if self.lifetimes.start(aging) {
                self.purge();
            }
            aging.deadline
        }

        fn holds_nothing(&self) -> bool {
            self.entries.is_empty()
        }
    };
}

pub(super) use map_handle;

impl<K: Key, V: Record> Handle for Map<K, V> {
    map_handle!();

    fn heap_bytes(&self) -> usize {
        let owned = self.entries.iter().map(|(key, (value, _))| heap_of(key) + heap_of(value));
        heap_of_all(self.entries.allocation_size(), self.entries.len(), owned)
    }
}
