//! State without a key, of which each subtask has one.

use std::ops::{Deref, DerefMut};

use hashbrown::HashMap;

use crate::snapshot::{Entries, Spread};
use crate::{Key, Record, Result};

/// One handle among those without a key.
pub trait SharedPart: Default + 'static {
    /// What places a stored entry.
    type Index: Record;
    /// The value of an entry.
    type Item: Record;
    /// What it is stored as.
    const KIND: &'static str;
    /// Who gets it after a restore.
    const SPREAD: Spread;

    /// Writes its entries.
    fn save(&self, entries: &mut Entries<()>) -> Result<()>;

    /// Takes one back.
    fn load(&mut self, index: Self::Index, item: Self::Item);
}

/// A list for the whole subtask: `#[state] batch: &mut SubtaskList<V>`. It derefs to a `Vec`.
///
/// After a restore with fewer subtasks, some hold several earlier lists, one after another.
#[derive(Debug)]
pub struct SubtaskList<V>(Vec<V>);

impl<V: Record> Default for SubtaskList<V> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<V: Record> SharedPart for SubtaskList<V> {
    type Index = ();
    type Item = V;
    const KIND: &'static str = "a subtask list";
    const SPREAD: Spread = Spread::Subtask;

    fn save(&self, entries: &mut Entries<()>) -> Result<()> {
        self.0.iter().try_for_each(|item| entries.put(&(), &(), item))
    }

    fn load(&mut self, (): (), item: V) {
        self.0.push(item);
    }
}

impl<V> Deref for SubtaskList<V> {
    type Target = Vec<V>;

    fn deref(&self) -> &Vec<V> {
        &self.0
    }
}

impl<V> DerefMut for SubtaskList<V> {
    fn deref_mut(&mut self) -> &mut Vec<V> {
        &mut self.0
    }
}

/// A map of which every subtask has the same copy, because only a broadcast input changes it.
///
/// An `#[input(broadcast)]` method takes it as `&mut Broadcast<K, V>`, and the others as `&Broadcast<K, V>`.
#[derive(Debug)]
pub struct Broadcast<K, V>(HashMap<K, V>);

impl<K: Key, V> Broadcast<K, V> {
    /// The value under `key`.
    pub fn get(&self, key: &K) -> Option<&V> {
        self.0.get(key)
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
    pub fn remove(&mut self, key: &K) {
        self.0.remove(key);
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
    const SPREAD: Spread = Spread::Broadcast;

    fn save(&self, entries: &mut Entries<()>) -> Result<()> {
        self.0.iter().try_for_each(|(key, value)| entries.put(&(), key, value))
    }

    fn load(&mut self, key: K, value: V) {
        self.insert(key, value);
    }
}
