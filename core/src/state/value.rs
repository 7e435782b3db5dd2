//! One value for each key.

use std::num::NonZero;

use derive_where::derive_where;

use super::Handle;
use super::ttl::{Aging, Expiry, stored};
use crate::snapshot::{Entries, Unique};
use crate::spill::heap_of;
use crate::{Key, Record, Result, Timestamp};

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
#[derive_where(Default)]
pub struct Value<V> {
    /// The value with its expiry in milliseconds. An expiry of zero stands for `None`, so that this costs
    /// one word more than `V`. A write sets it to [`NEVER`], and [`Handle::start_ttl`] lowers that.
    held: Option<(V, NonZero<i64>)>,
}

const NEVER: NonZero<i64> = NonZero::<i64>::MAX;

/// What would expire at the epoch itself does so a millisecond earlier.
fn packed(expiry: Timestamp) -> NonZero<i64> {
    const JUST_BEFORE: NonZero<i64> = NonZero::new(-1).unwrap();
    NonZero::new(expiry.as_millis()).unwrap_or(JUST_BEFORE)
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

    /// The value, to be changed, which `new` makes if there is none.
    #[inline]
    pub fn or_insert_with(&mut self, new: impl FnOnce() -> V) -> &mut V {
        written(self.held.get_or_insert_with(|| (new(), NEVER)))
    }

    /// The value, to be changed, starting from its default.
    #[inline]
    pub fn or_default(&mut self) -> &mut V
    where
        V: Default,
    {
        self.or_insert_with(V::default)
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

impl<V: Record> Handle for Value<V> {
    type Index = Expiry;
    type Item = V;
    const KIND: &'static str = "a value";
    const UNIQUE: Unique = Unique::ByKey;

    fn save<K: Key>(&self, key: &K, to: &mut Entries<K, Self::Index, V>) -> Result<()> {
        self.held.iter().try_for_each(|(value, expiry)| {
            to.put(key, &stored(Timestamp::from_millis(expiry.get())), value)
        })
    }

    fn load(&mut self, expiry: Expiry, value: V, restored: impl FnOnce(Expiry) -> Timestamp) {
        self.held = Some((value, packed(restored(expiry))));
    }

    fn heap_bytes(&self) -> usize {
        self.held.as_ref().map_or(0, |(value, _)| heap_of(value))
    }

    fn first_expiry(&self) -> Timestamp {
        Timestamp::from_millis(self.held.as_ref().map_or(NEVER, |(_, expiry)| *expiry).get())
    }

    #[inline]
    fn expire(&mut self, Aging { now, deadline, .. }: Aging) -> Timestamp {
        self.held.take_if(|(_, expiry)| *expiry != NEVER && expiry.get() <= now.as_millis());
        Some(self.first_expiry())
            .filter(|&it| it < Timestamp::MAX)
            .map_or(deadline, |it| it.max(deadline))
    }

    #[inline]
    fn start_ttl(&mut self, deadline: Timestamp) {
        if let Some((_, expiry @ NEVER)) = &mut self.held {
            *expiry = packed(deadline);
        }
    }

    #[inline]
    fn holds_nothing(&self) -> bool {
        self.held.is_none()
    }
}
