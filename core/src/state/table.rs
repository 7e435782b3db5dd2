//! The hash table that holds all keyed state.
//!
//! A large table spends its time waiting for memory. So the entries for a run of records are
//! prefetched first, in a loop that is short enough for those waits to overlap.

use std::borrow::Cow;
use std::hash::{BuildHasher, Hash};
use std::ptr;
use std::vec::Drain;

use branches::prefetch_read_data;
use derive_where::derive_where;
use hashbrown::hash_table::{IntoIter, OccupiedEntry};
use hashbrown::{DefaultHashBuilder, HashTable};

use crate::Result;
use crate::key::Selector;

/// How many records are prefetched for: enough to keep memory busy, and few enough for the first-level cache.
const LOOK_AHEAD: usize = 128;

/// Up to this many bytes a table stays in the cache, and prefetching costs more than it saves.
const CACHED_BYTES: usize = 1 << 20;

const CACHE_LINE: usize = 64;

/// A hash table from keys to values.
#[derive_where(Default)]
pub struct Table<K, V> {
    entries: HashTable<(K, V)>,
    hasher: DefaultHashBuilder,
}

/// Where the value of a key is, or would go.
pub enum Lookup<'a, K, V> {
    Occupied(OccupiedEntry<'a, (K, V)>),
    Vacant(VacantEntry<'a, K, V>),
}

pub struct VacantEntry<'a, K, V> {
    pub key: K,
    hash: u64,
    entries: &'a mut HashTable<(K, V)>,
    hasher: &'a DefaultHashBuilder,
}

impl<'a, K: Hash, V> VacantEntry<'a, K, V> {
    #[cold]
    #[inline(never)]
    pub fn insert(self, value: V) -> &'a mut V {
        let Self { key, hash, entries, hasher } = self;
        let rehash = |(key, _): &(K, V)| hasher.hash_one(key);
        &mut entries.insert_unique(hash, (key, value), rehash).into_mut().1
    }
}

impl<'a, K: Hash, V> Lookup<'a, K, V> {
    #[inline]
    pub fn or_insert_with(self, new: impl FnOnce() -> V) -> &'a mut V {
        match self {
            Self::Occupied(entry) => &mut entry.into_mut().1,
            Self::Vacant(vacant) => vacant.insert(new()),
        }
    }
}

impl<K: Clone + Eq + Hash, V> Table<K, V> {
    #[inline(always)]
    pub fn look_up(&mut self, key: Cow<'_, K>) -> Lookup<'_, K, V> {
        self.look_up_hashed(self.hasher.hash_one(&*key), key)
    }

    #[inline(always)]
    fn look_up_hashed(&mut self, hash: u64, key: Cow<'_, K>) -> Lookup<'_, K, V> {
        let hasher = &self.hasher;
        match self.entries.find_entry(hash, |(known, _)| *known == *key) {
            Ok(entry) => Lookup::Occupied(entry),
            Err(absent) => {
                let entries = absent.into_table();
                Lookup::Vacant(VacantEntry { key: key.into_owned(), hash, entries, hasher })
            }
        }
    }

    /// Hands `each` the next `count` of `records` with the entries of their keys, until it fails.
    /// The rest is returned, rather than borrowed, so that the position can stay in a register.
    #[inline(always)]
    pub fn visit<'a, T, S: Selector<T, Key = K>>(
        &mut self,
        mut records: Drain<'a, T>,
        mut count: usize,
        selector: &S,
        mut each: impl FnMut(Lookup<'_, K, V>, T) -> Result<()>,
    ) -> Result<Drain<'a, T>> {
        if !S::IS_CHEAP || self.entries.allocation_size() <= CACHED_BYTES {
            let hasher = self.hasher.clone();
            for record in records.by_ref().take(count) {
                let key = selector.key(&record);
                each(self.look_up_hashed(hasher.hash_one(&*key), key), record)?;
            }
            return Ok(records);
        }
        let mut guesses = [0; LOOK_AHEAD];
        while count > 0 {
            let guesses = &mut guesses[..count.min(LOOK_AHEAD)];
            self.guess(records.as_slice(), selector, guesses);
            for (&guess, record) in guesses.iter().zip(&mut records) {
                let key = selector.key(&record);
                match self.entries.get_bucket_entry(guess) {
                    Ok(entry) if entry.get().0 == *key => each(Lookup::Occupied(entry), record)?,
                    _ => each(self.look_up_after_miss(key), record)?,
                }
            }
            count -= guesses.len();
        }
        Ok(records)
    }

    /// Notes the bucket that is likeliest to hold the key of each record, and has it fetched.
    #[inline(never)]
    fn guess<T>(&self, records: &[T], selector: &impl Selector<T, Key = K>, guesses: &mut [usize]) {
        for (guess, record) in guesses.iter_mut().zip(records) {
            let hash = self.hasher.hash_one(&*selector.key(record));
            *guess = self.entries.find_bucket_index(hash, fetch).unwrap_or(usize::MAX);
        }
    }

    #[cold]
    #[inline(never)]
    fn look_up_after_miss(&mut self, key: Cow<'_, K>) -> Lookup<'_, K, V> {
        self.look_up(key)
    }

    pub fn get(&self, key: &K) -> Option<&V> {
        let entry = self.entries.find(self.hasher.hash_one(key), |(known, _)| known == key);
        entry.map(|(_, value)| value)
    }

    /// Inserts a key that is known not to be there.
    pub fn insert_new(&mut self, key: K, value: V) {
        let Self { entries, hasher } = self;
        VacantEntry { hash: hasher.hash_one(&key), key, entries, hasher }.insert(value);
    }

    /// An empty table with room for as many keys as this has.
    pub fn successor(&self) -> Self {
        Self { entries: HashTable::with_capacity(self.len()), hasher: self.hasher.clone() }
    }

    pub fn reserve(&mut self, additional: usize) {
        self.entries.reserve(additional, |(key, _)| self.hasher.hash_one(key));
    }
}

/// Prefetches `entry`, and accepts it without comparing its key, which would wait for memory.
#[inline(always)]
fn fetch<E>(entry: &E) -> bool {
    let start = ptr::from_ref(entry).cast::<u8>();
    prefetch_read_data::<_, 0>(start);
    if !CACHE_LINE.is_multiple_of(size_of::<E>()) {
        prefetch_read_data::<_, 0>(
            start.wrapping_add(size_of::<E>().saturating_sub(1).min(CACHE_LINE)),
        );
    }
    true
}

impl<K, V> Table<K, V> {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.entries.iter().map(|(key, value)| (key, value))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&K, &mut V)> {
        self.entries.iter_mut().map(|(key, value)| (&*key, value))
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&mut V) -> bool) {
        self.entries.retain(|(_, value)| keep(value));
    }
}

impl<K, V> IntoIterator for Table<K, V> {
    type Item = (K, V);
    type IntoIter = IntoIter<(K, V)>;

    fn into_iter(self) -> Self::IntoIter {
        self.entries.into_iter()
    }
}
