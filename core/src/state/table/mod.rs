//! The table that holds all keyed state.
//!
//! It has two parts, as a table of Lua has: an array for keys that are [dense](dense) integers, and
//! a hash table for all others. As the second grows, it decides anew which keys go where.
//!
//! A large table spends its time waiting for memory. So the entries for a run of records are
//! prefetched first, in a loop that is short enough for those waits to overlap.
//!
//! A table that is [backed] may have evicted some rows, and recalls each just before its key is looked up.

mod backed;
mod dense;
mod prefetch;

use std::borrow::Cow;
use std::hash::{BuildHasher, Hash, Hasher};
use std::iter::{Chain, Flatten};
use std::{hint, iter, mem, vec};

use derive_where::derive_where;
use hashbrown::{DefaultHashBuilder, HashTable, hash_table};

use self::backed::{Backing, Marks};
use self::dense::{Dense, dense_range};
use self::prefetch::fetch;
use crate::key::Selector;
use crate::{Key, Result};

/// How many records are prefetched for: enough to keep memory busy, and few enough for the first-level cache.
const LOOK_AHEAD: usize = 128;

/// One dense entry in so many is also loaded. That holds the loop back while memory is slow, so that no prefetch is dropped.
const PACE: usize = 16;

/// Up to this many bytes a table stays in the cache, and prefetching costs more than it saves.
const CACHED_BYTES: usize = 1 << 20;

/// So many keys are not worth rearranging for.
const FEW_KEYS: usize = 16;

/// A table from keys to values.
#[derive_where(Default)]
pub struct Table<K, V> {
    dense: Dense<K, V>,
    hashed: HashTable<(K, V)>,
    hasher: DefaultHashBuilder,
    /// How many keys may be hashed before it is rearranged. That takes time in proportion to all the entries, so
    /// enough of them have to be new.
    rearrange_after: usize,
    backing: Option<Backing<K, V>>,
    /// Empty unless it is backed.
    marks: Marks,
    /// How many of its rows are only on disk.
    evicted: usize,
}

/// Where the value of a key is, or would go.
pub enum Lookup<'a, K, V> {
    Occupied(&'a K, &'a mut V),
    Vacant(VacantEntry<'a, K, V>),
}

pub struct VacantEntry<'a, K, V> {
    pub key: K,
    hash: u64,
    table: &'a mut Table<K, V>,
}

/// What becomes of an entry that has been looked up.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Retention {
    Keep,
    Remove,
}

/// The index of an entry in one of the two parts.
#[derive(Clone, Copy)]
enum EntryIndex {
    Dense(usize),
    Hashed(usize),
}

impl<'a, K: Hash, V> VacantEntry<'a, K, V> {
    #[cold]
    #[inline(never)]
    pub fn insert(self, value: V) -> &'a mut V {
        let Self { key, hash, table } = self;
        let at = table.insert(hash, (key, value), Marks::TOUCHED);
        &mut table.entry(at).expect("the entry has just been put there").1
    }
}

impl<K: Hash, V> Table<K, V> {
    #[inline]
    fn insert(&mut self, hash: u64, entry: (K, V), mark: u8) -> EntryIndex {
        if self.hashed.len() > self.rearrange_after {
            self.rearrange();
        }
        self.put(hash, entry, mark)
    }

    #[inline]
    fn put(&mut self, hash: u64, entry: (K, V), mark: u8) -> EntryIndex {
        let at = if let Some(index) = self.dense.index_of(&entry.0)
            && let Some(slot @ None) = self.dense.slots.get_mut(index)
        {
            *slot = Some(entry);
            self.dense.len += 1;
            EntryIndex::Dense(index)
        } else {
            // If the hash table made room by itself, the entries would move away from their marks.
            if self.backing.is_some() && self.hashed.len() == self.hashed.capacity() {
                self.rehash(self.hashed.len() + self.hashed.len() / 14 + 1);
            }
            let rehash = |(key, _): &(K, V)| self.hasher.hash_one(key);
            EntryIndex::Hashed(self.hashed.insert_unique(hash, entry, rehash).bucket_index())
        };
        self.marks.add(at, mark);
        at
    }

    /// Moves the keys into an array if they have become dense, and out of one if they no longer are. Those that
    /// are left after an eviction count as sparse, since the array would have to span the evicted ones too.
    fn rearrange(&mut self) {
        let keys = self.iter().map(|(key, _)| key);
        let range = dense_range(keys, self.len()).filter(|_| self.evicted == 0);
        let array = self.dense.fit(range);
        let marks = if array.is_empty() { Vec::new() } else { mem::take(&mut self.marks.dense) };
        self.fit_marks();
        if range.is_some() {
            self.rehash(0);
        }
        self.put_all(array.into_iter(), marks);
        self.rearrange_after = self.hashed.len() + self.len() / 4 + FEW_KEYS;
    }

    /// Puts the hashed entries in again, with room for `capacity` of them.
    #[cold]
    fn rehash(&mut self, capacity: usize) {
        let mut old = mem::replace(&mut self.hashed, HashTable::with_capacity(capacity));
        let marks = mem::take(&mut self.marks.hashed);
        self.fit_marks();
        let buckets = 0..old.num_buckets();
        self.put_all(
            buckets.map(|index| Some(old.get_bucket_entry(index).ok()?.remove().0)),
            marks,
        );
    }

    fn put_all(&mut self, slots: impl Iterator<Item = Option<(K, V)>>, marks: Vec<u8>) {
        for (slot, mark) in slots.zip(marks.into_iter().chain(iter::repeat(0))) {
            if let Some(entry) = slot {
                self.put(self.hasher.hash_one(&entry.0), entry, mark);
            }
        }
    }
}

impl<K: Key, V> Table<K, V> {
    /// Hands `each` the entry of `key`.
    #[inline]
    pub fn with(
        &mut self,
        key: Cow<'_, K>,
        each: impl FnOnce(Lookup<'_, K, V>) -> Result<Retention>,
    ) -> Result<()> {
        if self.backing.is_some() {
            self.touch(&key, usize::MAX)?;
        }
        let found = self.find(&key, usize::MAX).map_err(|hash| (hash, key.into_owned()));
        self.hand_over(found, each)?;
        self.forget_removed()
    }

    /// Hands `each` the entry of the key of `record`, and then the record.
    #[inline(always)]
    pub fn with_record<T>(
        &mut self,
        record: T,
        selector: &impl Selector<T, Key = K>,
        each: impl FnOnce(Lookup<'_, K, V>, T) -> Result<Retention>,
    ) -> Result<()> {
        if self.backing.is_some() {
            self.touch(&selector.key(&record), usize::MAX)?;
        }
        self.with_guess((record, usize::MAX), selector, each)?;
        self.forget_removed()
    }

    #[inline(always)]
    fn with_guess<T>(
        &mut self,
        (record, guess): (T, usize),
        selector: &impl Selector<T, Key = K>,
        each: impl FnOnce(Lookup<'_, K, V>, T) -> Result<Retention>,
    ) -> Result<()> {
        let key = selector.key(&record);
        let found = match self.find(&key, guess) {
            Ok(at) => Ok(at),
            Err(hash) => Err((hash, key.into_owned())),
        };
        self.hand_over(
            found,
            #[inline(always)]
            |lookup| each(lookup, record),
        )
    }

    /// Hands `each` the next `count` of `records` with the entries of their keys, until it fails.
    /// The rest is returned, rather than borrowed, so that the position can stay in a register.
    #[inline(always)]
    pub fn visit<'a, T, S: Selector<T, Key = K>>(
        &mut self,
        mut records: vec::Drain<'a, T>,
        mut count: usize,
        selector: &S,
        mut each: impl FnMut(Lookup<'_, K, V>, T) -> Result<Retention>,
    ) -> Result<vec::Drain<'a, T>> {
        if self.backing.is_some() {
            self.touch_all(&records.as_slice()[..count], selector)?;
        }
        let bytes = self.hashed.allocation_size() + size_of_val(&*self.dense.slots);
        let mut guesses = [usize::MAX; LOOK_AHEAD];
        while count > 0 {
            let guesses = &mut guesses[..count.min(LOOK_AHEAD)];
            if S::IS_CHEAP && bytes > CACHED_BYTES {
                self.prefetch(records.as_slice(), selector, guesses);
            }

            for (&guess, record) in guesses.iter().zip(&mut records) {
                #[allow(
                    clippy::redundant_closure,
                    reason = "a call through `&mut` is not inlined"
                )]
                self.with_guess(
                    (record, guess),
                    selector,
                    #[inline(always)]
                    |lookup, record| each(lookup, record),
                )?;
            }
            count -= guesses.len();
        }
        self.forget_removed().map(|()| records)
    }

    /// Has the likeliest entry for each record fetched, and notes it if it is a bucket.
    #[inline(never)]
    fn prefetch<T>(
        &self,
        records: &[T],
        selector: &impl Selector<T, Key = K>,
        guesses: &mut [usize],
    ) {
        for (place, (guess, record)) in guesses.iter_mut().zip(records).enumerate() {
            let key = selector.key(record);
            if let Some(slot) = self.dense.index_of(&key).and_then(|at| self.dense.slots.get(at)) {
                fetch(slot);
                if place.is_multiple_of(PACE) {
                    hint::black_box(slot.is_some());
                }
            } else {
                let hash = hash_inlined(&self.hasher, &*key);
                // Comparing the keys would wait for memory, so the first entry that may match is taken.
                let is_likely = |entry: &_| {
                    fetch(entry);
                    true
                };
                *guess = self.hashed.find_bucket_index(hash, is_likely).unwrap_or(usize::MAX);
            }
        }
    }

    /// The index of `key`, or else its hash. The bucket `guess` is tried before the key is hashed.
    #[inline(always)]
    fn find(&self, key: &K, guess: usize) -> Result<EntryIndex, u64> {
        let is_own = |(known, _): &(K, V)| known == key;
        if let Some(index) = self.dense.index_of(key)
            && self.dense.slots.get(index).and_then(Option::as_ref).is_some_and(is_own)
        {
            return Ok(EntryIndex::Dense(index));
        }
        if self.hashed.get_bucket(guess).is_some_and(is_own) {
            return Ok(EntryIndex::Hashed(guess));
        }
        let hash = hash_inlined(&self.hasher, key);
        self.hashed.find_bucket_index(hash, is_own).map(EntryIndex::Hashed).ok_or(hash)
    }

    #[inline(always)]
    fn hand_over(
        &mut self,
        found: Result<EntryIndex, (u64, K)>,
        each: impl FnOnce(Lookup<'_, K, V>) -> Result<Retention>,
    ) -> Result<()> {
        let at = match found {
            Ok(at) => at,
            Err((hash, key)) => {
                return each(Lookup::Vacant(VacantEntry { key, hash, table: self })).map(drop);
            }
        };
        let (key, value) = self.entry(at).expect("the entry has just been found");
        if each(Lookup::Occupied(key, value))? == Retention::Remove {
            self.remove(at);
        }
        Ok(())
    }

    /// The value of `key` if that is in memory. A change to it reaches no incremental checkpoint.
    pub fn peek(&mut self, key: &K) -> Option<&mut V> {
        let at = self.find(key, usize::MAX).ok()?;
        self.entry(at).map(|(_, value)| value)
    }

    /// Inserts a key that is known not to be there.
    pub fn insert_new(&mut self, key: K, value: V) {
        VacantEntry { hash: self.hasher.hash_one(&key), key, table: self }.insert(value);
    }

    /// An empty table with room for the keys that this has.
    pub fn successor(&self) -> Self {
        // Keys that have moved on from the array, as rising ids do, will not come back to it.
        let dense = self.dense.successor().filter(|_| self.hashed.len() < self.dense.len);
        let room = if dense.is_some() { self.hashed.len() } else { self.len() };
        let (dense, hashed) = (dense.unwrap_or_default(), HashTable::with_capacity(room));
        let rearrange_after = room / 2 + self.len() / 4 + FEW_KEYS;
        Self { dense, hashed, hasher: self.hasher.clone(), rearrange_after, ..Self::default() }
    }

    /// Makes room for the keys of `other`, many of which may be here already. It must not be backed.
    pub fn reserve_for(&mut self, other: &Self) {
        if self.len() == 0 {
            *self = other.successor();
        } else {
            let additional = other.hashed.len().saturating_sub(self.len());
            self.hashed.reserve(additional, |(key, _)| self.hasher.hash_one(key));
        }
    }
}

#[inline(always)]
#[allow(clippy::manual_hash_one, reason = "`hash_one` has too many callers to be inlined")]
fn hash_inlined(hasher: &DefaultHashBuilder, key: &impl Hash) -> u64 {
    let mut hasher = hasher.build_hasher();
    key.hash(&mut hasher);
    hasher.finish()
}

/// These go by the entries in memory.
impl<K, V> Table<K, V> {
    pub fn len(&self) -> usize {
        self.dense.len + self.hashed.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.dense.slots.iter().flatten().chain(&self.hashed).map(|(key, value)| (key, value))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&K, &mut V)> {
        let entries = self.dense.slots.iter_mut().flatten().chain(&mut self.hashed);
        entries.map(|(key, value)| (&*key, value))
    }

    /// The number of places for entries, which can be gone through a few at a time.
    pub fn slots(&self) -> usize {
        self.dense.slots.len() + self.hashed.num_buckets()
    }

    pub fn in_slot(&mut self, slot: usize) -> Option<&mut (K, V)> {
        self.entry(self.index_of_slot(slot))
    }

    /// The bytes of its own allocations. A hash table that is nearly full counts as grown, so that a budget can
    /// keep it from growing.
    pub fn bytes(&self) -> usize {
        let is_nearly_full = self.hashed.len() > self.hashed.num_buckets() / 4 * 3;
        let hashed = self.hashed.allocation_size() + self.marks.hashed.len();
        let dense = size_of_val(&*self.dense.slots) + self.marks.dense.len();
        dense + if is_nearly_full { 2 * hashed } else { hashed }
    }

    fn index_of_slot(&self, slot: usize) -> EntryIndex {
        slot.checked_sub(self.dense.slots.len()).map_or(EntryIndex::Dense(slot), EntryIndex::Hashed)
    }

    #[inline(always)]
    fn entry(&mut self, at: EntryIndex) -> Option<&mut (K, V)> {
        match at {
            EntryIndex::Dense(index) => self.dense.slots[index].as_mut(),
            EntryIndex::Hashed(index) => self.hashed.get_bucket_mut(index),
        }
    }

    /// Takes an entry out, with its mark.
    fn take(&mut self, at: EntryIndex) -> Option<((K, V), u8)> {
        let entry = match at {
            EntryIndex::Dense(index) => {
                self.dense.slots[index].take().inspect(|_| self.dense.len -= 1)
            }
            EntryIndex::Hashed(index) => {
                self.hashed.get_bucket_entry(index).ok().map(|it| it.remove().0)
            }
        };
        Some((entry?, self.marks.get_mut(at).map_or(0, mem::take)))
    }
}

impl<K, V> IntoIterator for Table<K, V> {
    type Item = (K, V);
    type IntoIter = Chain<Flatten<vec::IntoIter<Option<(K, V)>>>, hash_table::IntoIter<(K, V)>>;

    fn into_iter(self) -> Self::IntoIter {
        self.dense.slots.into_iter().flatten().chain(self.hashed)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    /// A key that hashes only its first field.
    #[derive(
        Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
    )]
    struct Id(i64, bool);

    impl Hash for Id {
        fn hash<H: Hasher>(&self, hasher: &mut H) {
            self.0.hash(hasher);
        }
    }

    #[test]
    fn it_acts_as_a_map_while_its_keys_become_dense_and_sparse() {
        let mut arrays = 0;
        for seed in 0..60 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut table, mut model) = (Table::default(), BTreeMap::new());
            for _ in 0..6 {
                let first = [0, -50, 1000, i64::MAX - 9000][random.usize(..4)];
                let (range, drift) = (random.i64(1..600), random.i64(0..3));
                for step in 0..1500 {
                    let key = Id(first + drift * step + random.i64(0..range), random.u8(..) < 9);
                    let retention = [Retention::Remove, Retention::Keep][random.usize(..6).min(1)];
                    let each = |lookup: Lookup<'_, _, _>| {
                        match lookup {
                            Lookup::Occupied(_, value) => {
                                assert_eq!(model.remove(&key), Some(mem::replace(value, step)));
                                model.extend((retention == Retention::Keep).then_some((key, step)));
                            }
                            Lookup::Vacant(entry) => {
                                assert_eq!(model.insert(key, *entry.insert(step)), None);
                            }
                        }
                        Ok(retention)
                    };
                    table.with(Cow::Owned(key), each).unwrap();
                }
                arrays += usize::from(table.dense.len > 0);
                assert_eq!(table.len(), model.len(), "seed {seed}");
                assert_eq!(table.iter().map(|(k, v)| (*k, *v)).collect::<BTreeMap<_, _>>(), model);
                let oldest = [0, 1400, 2000][random.usize(..3)];
                table.retain(0..table.slots(), |step| *step >= oldest).unwrap();
                model.retain(|_, step| *step >= oldest);
            }
        }
        assert!(arrays > 60, "{arrays}");
    }
}
