//! What [`Value`](super::Value), [`List`](super::List) and the other arguments for state have in common.
//!
//! All the handles of a key are in memory while an operator is called for it, so their methods cannot fail.
//! With a `ttl`, an entry expires that long after it was last written, in processing time.

use super::{Clock, TimerSet};
use crate::schema::Redistribution;
use crate::snapshot::Entries;
use crate::{Key, Record, Result, Timestamp};

/// One named state: of one key if `KEYED`, and otherwise of a whole subtask.
#[doc(hidden)]
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not state",
    note = "state is a `Value`, `List` or `Map` of records, a `SubtaskList` or a `Broadcast`"
)]
pub trait Handle<const KEYED: bool = true>: Default + 'static {
    /// The index of its stored entries.
    type Index: Record;
    /// Their value.
    type Item: Record;
    /// See [`StateDescriptor::new`](crate::snapshot::StateDescriptor::new).
    const KIND: &'static str;
    /// Which subtask gets an entry after a restore.
    const REDISTRIBUTION: Redistribution = Redistribution::Keyed;

    /// Writes its entries under `key`.
    fn save<K: Key>(&self, key: &K, to: &mut Entries<K, Self::Index, Self::Item>) -> Result<()>;

    /// Takes one entry back, to expire no later than `deadline`.
    fn load(&mut self, index: Self::Index, item: Self::Item, deadline: Timestamp);

    /// Whether it has no entry.
    fn holds_nothing(&self) -> bool;

    /// About how many bytes its allocations take. It looks at no more than a few entries.
    fn heap_bytes(&self) -> usize {
        0
    }

    /// When the first of the entries that it would save expires.
    fn first_expiry(&self) -> Timestamp {
        Timestamp::MAX
    }

    /// Itself, if it is the timers on `clock`.
    #[inline(always)]
    fn timers(&mut self, _clock: Clock) -> Option<&mut TimerSet> {
        None
    }

    /// Comes before each call of an operator if the state has a `ttl`. It drops what has expired by
    /// `now`. What the call writes will expire at `deadline`.
    fn expire(&mut self, _now: Timestamp, _deadline: Timestamp) {}

    /// Comes after that call, with the same `deadline`.
    fn start_ttl(&mut self, _deadline: Timestamp) {}
}

/// When a stored entry expires, in milliseconds, if it does.
pub(super) type Expiry = Option<i64>;

pub(super) fn stored(expiry: Timestamp) -> Expiry {
    (expiry < Timestamp::MAX).then_some(expiry.as_millis())
}

/// A `ttl` that is new or shorter gives a `deadline`, which applies to stored entries too.
pub(super) fn restored(expiry: Expiry, deadline: Timestamp) -> Timestamp {
    expiry.map_or(deadline, Timestamp::from_millis).min(deadline)
}
