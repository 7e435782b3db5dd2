//! The state of one key.
//!
//! Reads take `&mut self` and no iterator lends, so that a store on disk would fit behind these.
//! With a `ttl`, an entry expires that long after it was last written, in processing time.

use std::collections::VecDeque;
use std::num::NonZero;

use hashbrown::HashMap;

use crate::snapshot::Entries;
use crate::{Key, Record, Result, Timestamp};

/// One handle in the tuple of a key.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not state",
    note = "state is a `Value`, `List` or `Map` of records, a `SubtaskList` or a `Broadcast`"
)]
pub trait KeyedPart: Default + 'static {
    /// What places a stored entry within its key.
    type Index: Record;
    /// The value of an entry.
    type Item: Record;
    /// What it is stored as.
    const KIND: &'static str;

    /// Writes its entries.
    fn save<K: Key>(&self, key: &K, entries: &mut Entries<K>) -> Result<()>;

    /// Takes one back, to expire no later than `deadline`.
    fn load(&mut self, index: Self::Index, item: Self::Item, deadline: Timestamp);

    /// Drops what has expired by `now`. What is written next expires at `deadline`.
    fn renew(&mut self, _now: Timestamp, _deadline: Timestamp) {}

    /// Follows each call for which it was renewed, with the same `deadline`.
    fn seal(&mut self, _deadline: Timestamp) {}

    /// Whether it holds nothing.
    fn is_vacant(&self) -> bool;
}

/// When a stored entry expires, in milliseconds, if it does.
type Expiry = Option<i64>;

fn stored(expiry: Timestamp) -> Expiry {
    (expiry < Timestamp::MAX).then_some(expiry.as_millis())
}

fn restored(expiry: Expiry, deadline: Timestamp) -> Timestamp {
    expiry.map_or(deadline, Timestamp::from_millis).min(deadline)
}

/// At most one value for the current key: `#[state] last: &mut Value<V>`.
///
/// ```
/// # use chainfuse::prelude::*;
/// /// Passes on the first record of each key, and forgets the key after a day.
/// #[operator(uid = "first")]
/// fn first_only(_: &u64, #[state(ttl = DAY)] seen: &mut Value<()>) -> bool {
///     seen.set_if_empty(())
/// }
/// ```
#[derive(Debug)]
pub struct Value<V> {
    /// With its expiry in milliseconds, whose zero stands for `None` so that a value costs one word
    /// more than `V`. A write sets it to [`NEVER`], and [`KeyedPart::seal`] lowers that.
    held: Option<(V, NonZero<i64>)>,
}

const NEVER: NonZero<i64> = NonZero::<i64>::MAX;

/// Clocks start at zero, so any earlier time is as good as that.
fn packed(expiry: Timestamp) -> NonZero<i64> {
    NonZero::new(expiry.as_millis()).unwrap_or(NonZero::<i64>::MIN)
}

impl<V> Value<V> {
    /// The value, if there is one.
    #[inline]
    pub fn get(&mut self) -> Option<&V> {
        self.held.as_ref().map(|(value, _)| value)
    }

    /// The value, to be changed. That counts as a write.
    #[inline]
    pub fn get_mut(&mut self) -> Option<&mut V> {
        self.held.as_mut().map(written)
    }

    /// Replaces the value.
    #[inline]
    pub fn set(&mut self, value: V) {
        self.held = Some((value, NEVER));
    }

    /// Sets the value unless there is one, and returns whether it did.
    pub fn set_if_empty(&mut self, value: V) -> bool {
        self.held.is_none() && self.held.replace((value, NEVER)).is_none()
    }

    /// The value, to be changed, starting from its default.
    #[inline]
    pub fn or_default(&mut self) -> &mut V
    where
        V: Default,
    {
        written(self.held.get_or_insert_with(|| (V::default(), NEVER)))
    }

    /// Removes the value.
    #[inline]
    pub fn take(&mut self) -> Option<V> {
        self.held.take().map(|(value, _)| value)
    }

    /// Removes the value, and drops it.
    pub fn clear(&mut self) {
        self.held = None;
    }
}

#[inline]
fn written<V>((value, expiry): &mut (V, NonZero<i64>)) -> &mut V {
    *expiry = NEVER;
    value
}

impl<V> Default for Value<V> {
    fn default() -> Self {
        Self { held: None }
    }
}

impl<V: Record> KeyedPart for Value<V> {
    type Index = Expiry;
    type Item = V;
    const KIND: &'static str = "a value";

    fn save<K: Key>(&self, key: &K, entries: &mut Entries<K>) -> Result<()> {
        self.held.iter().try_for_each(|(value, expiry)| {
            entries.put(key, &stored(Timestamp::from_millis(expiry.get())), value)
        })
    }

    fn load(&mut self, expiry: Expiry, value: V, deadline: Timestamp) {
        self.held = Some((value, packed(restored(expiry, deadline))));
    }

    #[inline]
    fn renew(&mut self, now: Timestamp, _: Timestamp) {
        self.held.take_if(|(_, expiry)| expiry.get() <= now.as_millis());
    }

    #[inline]
    fn seal(&mut self, deadline: Timestamp) {
        if let Some((_, expiry @ NEVER)) = &mut self.held {
            *expiry = packed(deadline);
        }
    }

    #[inline]
    fn is_vacant(&self) -> bool {
        self.held.is_none()
    }
}

/// A list for the current key: `#[state] items: &mut List<V>`. Each item expires by itself.
#[derive(Debug)]
pub struct List<V> {
    /// With their expiries, which never fall.
    items: VecDeque<(V, Timestamp)>,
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

impl<V: Record> KeyedPart for List<V> {
    type Index = Expiry;
    type Item = V;
    const KIND: &'static str = "a list";

    fn save<K: Key>(&self, key: &K, entries: &mut Entries<K>) -> Result<()> {
        self.items.iter().try_for_each(|(item, expiry)| entries.put(key, &stored(*expiry), item))
    }

    fn load(&mut self, expiry: Expiry, item: V, deadline: Timestamp) {
        self.items.push_back((item, restored(expiry, deadline)));
    }

    fn renew(&mut self, now: Timestamp, deadline: Timestamp) {
        self.items.drain(..self.items.partition_point(|(_, expiry)| *expiry <= now));
        self.deadline = deadline;
    }

    fn is_vacant(&self) -> bool {
        self.items.is_empty()
    }
}

/// A map for the current key: `#[state] hits: &mut Map<K, V>`. Each entry expires by itself.
#[derive(Debug)]
pub struct Map<K, V> {
    entries: HashMap<K, (V, Timestamp)>,
    /// No entry expires before it.
    first_expiry: Timestamp,
    deadline: Timestamp,
}

impl<K: Key, V> Map<K, V> {
    /// The value under `key`.
    pub fn get(&mut self, key: &K) -> Option<&V> {
        self.entries.get(key).map(|(value, _)| value)
    }

    /// Whether there is a value under `key`.
    pub fn contains_key(&mut self, key: &K) -> bool {
        self.entries.contains_key(key)
    }

    /// Puts `value` under `key`, and returns the one that was there.
    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        self.first_expiry = self.first_expiry.min(self.deadline);
        self.entries.insert(key, (value, self.deadline)).map(|(value, _)| value)
    }

    /// The place of `key`, to be filled or changed. That counts as a write.
    pub fn entry(&mut self, key: K) -> Entry<'_, K, V> {
        Entry { map: self, key }
    }

    /// Removes the value under `key`.
    pub fn remove(&mut self, key: &K) -> Option<V> {
        self.entries.remove(key).map(|(value, _)| value)
    }

    /// Copies of the entries, in no fixed order.
    pub fn iter(&mut self) -> impl Iterator<Item = (K, V)>
    where
        V: Clone,
    {
        self.entries.iter().map(|(key, (value, _))| (key.clone(), value.clone()))
    }

    /// Keeps the entries that `keep` accepts.
    pub fn retain(&mut self, mut keep: impl FnMut(&K, &V) -> bool) {
        self.entries.retain(|key, (value, _)| keep(key, value));
    }

    /// The number of entries.
    pub fn len(&mut self) -> usize {
        self.entries.len()
    }

    /// Whether there is no entry.
    pub fn is_empty(&mut self) -> bool {
        self.entries.is_empty()
    }

    /// Removes all the entries.
    pub fn clear(&mut self) {
        self.entries.clear();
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
        let Map { entries, first_expiry, deadline } = self.map;
        let (value, expiry) = entries.entry(self.key).or_insert_with(|| (new(), *deadline));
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
        Self { entries: HashMap::default(), first_expiry: Timestamp::MAX, deadline: Timestamp::MAX }
    }
}

impl<K: Key, V: Record> KeyedPart for Map<K, V> {
    type Index = (K, Expiry);
    type Item = V;
    const KIND: &'static str = "a map";

    fn save<Outer: Key>(&self, outer: &Outer, entries: &mut Entries<Outer>) -> Result<()> {
        (self.entries.iter()).try_for_each(|(key, (value, expiry))| {
            entries.put(outer, &(key, stored(*expiry)), value)
        })
    }

    fn load(&mut self, (key, expiry): (K, Expiry), value: V, deadline: Timestamp) {
        let expiry = restored(expiry, deadline);
        self.first_expiry = self.first_expiry.min(expiry);
        self.entries.insert(key, (value, expiry));
    }

    fn renew(&mut self, now: Timestamp, deadline: Timestamp) {
        if self.first_expiry <= now {
            self.entries.retain(|_, (_, expiry)| *expiry > now);
            self.first_expiry =
                self.entries.values().map(|(_, expiry)| *expiry).min().unwrap_or(Timestamp::MAX);
        }
        self.deadline = deadline;
    }

    fn is_vacant(&self) -> bool {
        self.entries.is_empty()
    }
}
