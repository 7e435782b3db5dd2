//! The state of many keys.
//!
//! A large table spends its time waiting for memory. So the entries for a row of records are
//! fetched first, in a loop that is short enough for those waits to overlap.

use std::borrow::Cow;
use std::hash::{BuildHasher, Hash};
use std::ptr;
use std::vec::Drain;

use branches::prefetch_read_data;
use hashbrown::hash_table::{IntoIter, OccupiedEntry};
use hashbrown::{DefaultHashBuilder, HashTable};

use super::Selector;
use crate::Result;

/// Enough fetches to keep memory busy, and few enough for the first-level cache.
const LOOK_AHEAD: usize = 128;

/// Up to this many bytes, a table is near enough that fetching ahead costs more than it saves.
const NEAR: usize = 1 << 20;

const CACHE_LINE: usize = 64;

pub struct Table<K, V> {
    entries: HashTable<(K, V)>,
    hasher: DefaultHashBuilder,
}

/// Where the value of a key is, or would go.
pub enum Place<'a, K, V> {
    Known(OccupiedEntry<'a, (K, V)>),
    New(Vacancy<'a, K, V>),
}

pub struct Vacancy<'a, K, V> {
    pub key: K,
    hash: u64,
    entries: &'a mut HashTable<(K, V)>,
    hasher: &'a DefaultHashBuilder,
}

impl<'a, K: Hash, V> Vacancy<'a, K, V> {
    #[cold]
    #[inline(never)]
    pub fn fill(self, value: V) -> &'a mut V {
        let Self { key, hash, entries, hasher } = self;
        let rehash = |(key, _): &(K, V)| hasher.hash_one(key);
        &mut entries.insert_unique(hash, (key, value), rehash).into_mut().1
    }
}

impl<'a, K: Hash, V> Place<'a, K, V> {
    #[inline]
    pub fn or_insert_with(self, new: impl FnOnce() -> V) -> &'a mut V {
        match self {
            Self::Known(entry) => &mut entry.into_mut().1,
            Self::New(vacancy) => vacancy.fill(new()),
        }
    }
}

impl<K: Clone + Eq + Hash, V> Table<K, V> {
    #[inline(always)]
    pub fn place(&mut self, key: Cow<'_, K>) -> Place<'_, K, V> {
        self.place_by(self.hasher.hash_one(&*key), key)
    }

    #[inline(always)]
    fn place_by(&mut self, hash: u64, key: Cow<'_, K>) -> Place<'_, K, V> {
        let hasher = &self.hasher;
        match self.entries.find_entry(hash, |(known, _)| *known == *key) {
            Ok(entry) => Place::Known(entry),
            Err(absent) => {
                let entries = absent.into_table();
                Place::New(Vacancy { key: key.into_owned(), hash, entries, hasher })
            }
        }
    }

    /// Hands `each` the next `count` of `records` with the places of their keys, until it fails.
    /// The rest is returned, rather than borrowed, so that the position can stay in a register.
    #[inline(always)]
    pub fn visit<'a, T, S: Selector<T, Key = K>>(
        &mut self,
        mut records: Drain<'a, T>,
        mut count: usize,
        selector: &S,
        mut each: impl FnMut(Place<'_, K, V>, T) -> Result<()>,
    ) -> Result<Drain<'a, T>> {
        if !S::IS_CHEAP || self.entries.allocation_size() <= NEAR {
            let hasher = self.hasher.clone();
            for record in records.by_ref().take(count) {
                let key = selector.key(&record);
                each(self.place_by(hasher.hash_one(&*key), key), record)?;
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
                    Ok(entry) if entry.get().0 == *key => each(Place::Known(entry), record)?,
                    _ => each(self.place_after_all(key), record)?,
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
    fn place_after_all(&mut self, key: Cow<'_, K>) -> Place<'_, K, V> {
        self.place(key)
    }

    pub fn get(&self, key: &K) -> Option<&V> {
        let entry = self.entries.find(self.hasher.hash_one(key), |(known, _)| known == key);
        entry.map(|(_, value)| value)
    }

    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        let entry = self.entries.find_mut(self.hasher.hash_one(key), |(known, _)| known == key);
        entry.map(|(_, value)| value)
    }

    /// For a key that is not there yet.
    pub fn insert_new(&mut self, key: K, value: V) {
        let Self { entries, hasher } = self;
        Vacancy { hash: hasher.hash_one(&key), key, entries, hasher }.fill(value);
    }

    pub fn remove(&mut self, key: &K) {
        if let Ok(entry) = self.entries.find_entry(self.hasher.hash_one(key), |it| it.0 == *key) {
            entry.remove();
        }
    }

    /// An empty table with room for as many keys as this has.
    pub fn successor(&self) -> Self {
        Self { entries: HashTable::with_capacity(self.len()), hasher: self.hasher.clone() }
    }

    pub fn reserve(&mut self, additional: usize) {
        self.entries.reserve(additional, |(key, _)| self.hasher.hash_one(key));
    }
}

/// Has `entry` brought into the cache, and accepts it unseen.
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

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self { entries: HashTable::new(), hasher: DefaultHashBuilder::default() }
    }
}

impl<K, V> IntoIterator for Table<K, V> {
    type Item = (K, V);
    type IntoIter = IntoIter<(K, V)>;

    fn into_iter(self) -> Self::IntoIter {
        self.entries.into_iter()
    }
}
