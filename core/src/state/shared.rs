//! State without a key, of which each subtask has one.

use std::borrow::Borrow;
use std::hash::Hash;

use hashbrown::HashMap;

use crate::schema::Redistribution;
use crate::snapshot::Entries;
use crate::{Key, Record, Result};

/// One handle among those without a key.
#[doc(hidden)]
pub trait SharedPart: Default + 'static {
    /// What places a stored entry.
    type Index: Record;
    /// The value of an entry.
    type Item: Record;
    /// What it is stored as.
    const KIND: &'static str;
    /// Who gets it after a restore.
    const SPREAD: Redistribution;

    /// Writes its entries.
    fn save(&self, entries: &mut Entries<(), Self::Index, Self::Item>) -> Result<()>;

    /// Takes one back.
    fn load(&mut self, index: Self::Index, item: Self::Item);
}

/// A list for the whole subtask: `#[state] batch: &mut SubtaskList<V>`.
///
/// After a restore with fewer subtasks, some hold several earlier lists, one after another.
#[derive(Debug)]
pub struct SubtaskList<V>(Vec<V>);

impl<V> SubtaskList<V> {
    /// Adds `item` at the end.
    pub fn push(&mut self, item: V) {
        self.0.push(item);
    }

    /// Copies of the items, oldest first.
    pub fn iter(&mut self) -> impl Iterator<Item = V>
    where
        V: Clone,
    {
        self.0.iter().cloned()
    }

    /// Removes all the items, oldest first.
    pub fn drain(&mut self) -> impl Iterator<Item = V> {
        self.0.drain(..)
    }

    /// Keeps the items that `keep` accepts.
    pub fn retain(&mut self, keep: impl FnMut(&V) -> bool) {
        self.0.retain(keep);
    }

    /// The number of items.
    pub fn len(&mut self) -> usize {
        self.0.len()
    }

    /// Whether there is no item.
    pub fn is_empty(&mut self) -> bool {
        self.0.is_empty()
    }

    /// Removes all the items, and drops them.
    pub fn clear(&mut self) {
        self.0.clear();
    }
}

impl<V: Record> Default for SubtaskList<V> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<V: Record> SharedPart for SubtaskList<V> {
    type Index = ();
    type Item = V;
    const KIND: &'static str = "a subtask list";
    const SPREAD: Redistribution = Redistribution::Subtask;

    fn save(&self, entries: &mut Entries<(), Self::Index, Self::Item>) -> Result<()> {
        self.0.iter().try_for_each(|item| entries.put(&(), &(), item))
    }

    fn load(&mut self, (): (), item: V) {
        self.0.push(item);
    }
}

/// A map of which every subtask has the same copy, because only a broadcast input changes it.
///
/// An `#[input(broadcast)]` method takes it as `&mut Broadcast<K, V>`, and the others as `&Broadcast<K, V>`.
#[derive(Debug)]
pub struct Broadcast<K, V>(HashMap<K, V>);

impl<K: Key, V> Broadcast<K, V> {
    /// The value under `key`.
    pub fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        self.0.get(key)
    }

    /// Whether there is a value under `key`.
    pub fn contains_key<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> bool
    where
        K: Borrow<Q>,
    {
        self.0.contains_key(key)
    }

    /// The entries, in an order that differs between subtasks.
    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.0.iter()
    }

    /// Puts `value` under `key`.
    pub fn insert(&mut self, key: K, value: V) {
        self.0.insert(key, value);
    }

    /// Removes the value under `key`.
    pub fn remove<Q: Hash + Eq + ?Sized>(&mut self, key: &Q)
    where
        K: Borrow<Q>,
    {
        self.0.remove(key);
    }

    /// Removes all the entries.
    pub fn clear(&mut self) {
        self.0.clear();
    }
}

impl<K: Key, V: Record> Default for Broadcast<K, V> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<K: Key, V: Record> SharedPart for Broadcast<K, V> {
    type Index = K;
    type Item = V;
    const KIND: &'static str = "a broadcast map";
    const SPREAD: Redistribution = Redistribution::Broadcast;

    fn save(&self, entries: &mut Entries<(), Self::Index, Self::Item>) -> Result<()> {
        self.0.iter().try_for_each(|(key, value)| entries.put(&(), key, value))
    }

    fn load(&mut self, key: K, value: V) {
        self.insert(key, value);
    }
}
