//! What the handles of one key have in common.
//!
//! Reads take `&mut self` and no iterator lends, so that a store on disk would fit behind these.
//! With a `ttl`, an entry expires that long after it was last written, in processing time.

use crate::snapshot::Entries;
use crate::{Key, Record, Result, Timestamp};

/// One handle in the tuple of a key.
#[doc(hidden)]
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
    fn save<K: Key>(
        &self,
        key: &K,
        entries: &mut Entries<K, Self::Index, Self::Item>,
    ) -> Result<()>;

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
pub(super) type Expiry = Option<i64>;

pub(super) fn stored(expiry: Timestamp) -> Expiry {
    (expiry < Timestamp::MAX).then_some(expiry.as_millis())
}

pub(super) fn restored(expiry: Expiry, deadline: Timestamp) -> Timestamp {
    expiry.map_or(deadline, Timestamp::from_millis).min(deadline)
}
