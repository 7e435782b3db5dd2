//! State without a key, of which each subtask has one.

use std::borrow::Borrow;
use std::hash::Hash;

use derive_where::derive_where;
use hashbrown::HashMap;

use super::Handle;
use crate::schema::Redistribution;
use crate::snapshot::Entries;
use crate::{Key, Record, Result, Timestamp};

/// A list for the whole subtask: `#[state] batch: &mut SubtaskList<V>`.
///
/// After a restore with fewer subtasks, some hold several earlier lists, one after another.
#[derive(Debug)]
#[derive_where(Default)]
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

impl<V: Record> Handle<false> for SubtaskList<V> {
    type Index = ();
    type Item = V;
    const KIND: &'static str = "a subtask list";
    const REDISTRIBUTION: Redistribution = Redistribution::Subtask;

    fn save<K: Key>(&self, key: &K, to: &mut Entries<K, (), V>) -> Result<()> {
        self.0.iter().try_for_each(|item| to.put(key, &(), item))
    }

    fn load(&mut self, (): (), item: V, _: impl FnOnce(Option<i64>) -> Timestamp) {
        self.0.push(item);
    }

    fn holds_nothing(&self) -> bool {
        self.0.is_empty()
    }
}

/// A map of which every subtask has the same copy, because only a broadcast input changes it.
///
/// An `#[input(broadcast)]` method takes it as `&mut Broadcast<K, V>`, and the others as `&Broadcast<K, V>`.
#[derive(Debug)]
#[derive_where(Default)]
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

impl<K: Key, V: Record> Handle<false> for Broadcast<K, V> {
    type Index = K;
    type Item = V;
    const KIND: &'static str = "a broadcast map";
    const REDISTRIBUTION: Redistribution = Redistribution::Broadcast;

    fn save<Outer: Key>(&self, outer: &Outer, to: &mut Entries<Outer, K, V>) -> Result<()> {
        self.0.iter().try_for_each(|(key, value)| to.put(outer, key, value))
    }

    fn load(&mut self, key: K, value: V, _: impl FnOnce(Option<i64>) -> Timestamp) {
        self.insert(key, value);
    }

    fn holds_nothing(&self) -> bool {
        self.0.is_empty()
    }
}
