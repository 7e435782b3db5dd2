//! State without a key, of which each subtask has one.

use std::ops::{Deref, DerefMut};

use crate::operator::Table;
use crate::{Key, Record};

/// A list for the whole subtask: `#[state] batch: &mut SubtaskList<V>`. It derefs to a `Vec`.
#[derive(Debug)]
pub struct SubtaskList<V>(Vec<V>);

impl<V: Record> Default for SubtaskList<V> {
    fn default() -> Self {
        Self(Vec::new())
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
pub struct Broadcast<K, V>(Table<K, V>);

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
        Self(Table::default())
    }
}
