//! What [`Value`](super::Value), [`List`](super::List) and the other arguments for state have in common.
//!
//! All the handles of a key are in memory while an operator is called for it, so their methods cannot fail.
//! With a `ttl`, an entry expires that long after it was last written.

use super::ttl::Aging;
use super::{Clock, TimerSet};
use crate::schema::Redistribution;
use crate::snapshot::{Entries, Unique};
use crate::{Key, Record, Result, Timestamp};

/// One named state: of one key if `KEYED`, and otherwise of a whole subtask.
#[doc(hidden)]
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not state",
    note = "state is a `Value`, `List`, `Map` or `SortedMap` of records, a `SubtaskList` or a `Broadcast`"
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
    /// Which of its entries cannot be there together.
    const UNIQUE: Unique = Unique::Never;

    /// Writes its entries under `key`.
    fn save<K: Key>(&self, key: &K, to: &mut Entries<K, Self::Index, Self::Item>) -> Result<()>;

    /// Takes one entry back. It expires at what `restored` makes of its stored expiry.
    fn load(
        &mut self,
        index: Self::Index,
        item: Self::Item,
        restored: impl FnOnce(Option<i64>) -> Timestamp,
    );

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

    /// Comes before each call of an operator if the state has a `ttl`, and drops what has expired. It returns when what
    /// the call writes expires, since a record that is out of order shortens no life.
    fn expire(&mut self, aging: Aging) -> Timestamp {
        aging.deadline
    }

    /// Comes after that call, with that `deadline`.
    fn start_ttl(&mut self, _deadline: Timestamp) {}
}
