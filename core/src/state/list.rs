//! A list for each key.

use std::collections::VecDeque;

use super::Handle;
use super::ttl::{Aging, Expiry, stored};
use crate::snapshot::Entries;
use crate::spill::{heap_of, heap_of_all};
use crate::{Key, Record, Result, Timestamp};

/// A list for the current key: `#[state] items: &mut List<V>`. Each item expires by itself.
///
/// ```
/// # use chainfuse::prelude::*;
/// /// Emits the readings of each sensor three at a time.
/// #[operator(uid = "batch")]
/// fn batch((_, reading): (u32, f64), #[state] held: &mut List<f64>) -> Option<Vec<f64>> {
///     held.push(reading);
///     (held.len() == 3).then(|| held.drain().collect())
/// }
/// ```
#[derive(Debug)]
pub struct List<V> {
    /// Each item with its expiry. Later items never expire earlier.
    items: VecDeque<(V, Timestamp)>,
    /// When an item that is pushed now expires.
    deadline: Timestamp,
}

impl<V> List<V> {
    /// Adds `item` at the end.
    pub fn push(&mut self, item: V) {
        self.items.push_back((item, self.deadline));
    }

    /// Removes the oldest item.
    pub fn pop_front(&mut self) -> Option<V> {
        self.items.pop_front().map(|(item, _)| item)
    }

    /// Copies of the items, oldest first.
    pub fn iter(&mut self) -> impl Iterator<Item = V>
    where
        V: Clone,
    {
        self.items.iter().map(|(item, _)| item.clone())
    }

    /// Removes all the items, oldest first.
    pub fn drain(&mut self) -> impl Iterator<Item = V> {
        self.items.drain(..).map(|(item, _)| item)
    }

    /// Keeps the items that `keep` accepts.
    pub fn retain(&mut self, mut keep: impl FnMut(&V) -> bool) {
        self.items.retain(|(item, _)| keep(item));
    }

    /// The number of items.
    pub fn len(&mut self) -> usize {
        self.items.len()
    }

    /// Whether there is no item.
    pub fn is_empty(&mut self) -> bool {
        self.items.is_empty()
    }

    /// Removes all the items, and drops them.
    pub fn clear(&mut self) {
        self.items.clear();
    }
}

impl<V> Default for List<V> {
    fn default() -> Self {
        Self { items: VecDeque::new(), deadline: Timestamp::MAX }
    }
}

impl<V: Record> Handle for List<V> {
    type Index = Expiry;
    type Item = V;
    const KIND: &'static str = "a list";

    fn save<K: Key>(&self, key: &K, to: &mut Entries<K, Self::Index, V>) -> Result<()> {
        self.items.iter().try_for_each(|(item, expiry)| to.put(key, &stored(*expiry), item))
    }

    fn load(&mut self, expiry: Expiry, item: V, restored: impl FnOnce(Expiry) -> Timestamp) {
        self.items.push_back((item, restored(expiry)));
    }

    fn heap_bytes(&self) -> usize {
        let room = self.items.capacity() * size_of::<(V, Timestamp)>();
        heap_of_all(room, self.items.len(), self.items.iter().map(|(item, _)| heap_of(item)))
    }

    fn first_expiry(&self) -> Timestamp {
        self.items.front().map_or(Timestamp::MAX, |(_, expiry)| *expiry)
    }

    fn expire(&mut self, Aging { now, deadline, .. }: Aging) -> Timestamp {
        // Undated items are the last.
        for (_, expiry) in
            self.items.iter_mut().rev().take_while(|it| it.1 == Timestamp::MAX && deadline < it.1)
        {
            *expiry = deadline;
        }
        self.items.drain(..self.items.partition_point(|(_, expiry)| *expiry <= now));
        self.deadline = self.items.back().map_or(deadline, |(_, last)| deadline.max(*last));
        self.deadline
    }

    fn holds_nothing(&self) -> bool {
        self.items.is_empty()
    }
}
