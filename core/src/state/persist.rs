//! How the handles of an operator get into a checkpoint and out again.

use std::borrow::Cow;
use std::time::Duration;

use super::{KeyedPart, SharedPart};
use crate::key::Table;
use crate::schema::Redistribution;
use crate::snapshot::{DeclaredState, Label, Slot, Snapshot, StoredOperator};
use crate::{Key, Result, Timestamp};

/// All the state of one subtask.
pub struct Handles<K, Keyed, Shared> {
    pub(super) keys: Table<K, Keyed>,
    pub(super) shared: Shared,
}

impl<K, Keyed, Shared: Default> Default for Handles<K, Keyed, Shared> {
    fn default() -> Self {
        Self { keys: Table::default(), shared: Shared::default() }
    }
}

/// One named state among the [`Handles`].
pub trait Persist<K, Keyed, Shared> {
    /// Describes it for the plan.
    fn declare(self: Box<Self>) -> DeclaredState;

    /// Writes its entries.
    fn save(&self, handles: &mut Handles<K, Keyed, Shared>, snapshot: &mut Snapshot) -> Result<()>;

    /// Reads them back.
    fn restore(
        &self,
        handles: &mut Handles<K, Keyed, Shared>,
        stored: &StoredOperator,
        now: Timestamp,
    ) -> Result<()>;
}

/// Any [`Persist`].
pub type Persisted<K, Keyed, Shared> = Box<dyn Persist<K, Keyed, Shared>>;

/// The state that `pick` finds in the tuple of each key.
pub fn keyed<K: Key, Keyed: Default + 'static, Shared, P: KeyedPart>(
    pick: fn(&mut Keyed) -> &mut P,
    label: Label<P::Item>,
    ttl: Option<Duration>,
) -> Persisted<K, Keyed, Shared> {
    Box::new(PerKey { slot: Slot::labelled(label, P::KIND, Redistribution::Keyed), pick, ttl })
}

/// The state that `pick` finds among those without a key.
pub fn shared<K, Keyed, Shared: 'static, P: SharedPart>(
    pick: fn(&mut Shared) -> &mut P,
    label: Label<P::Item>,
) -> Persisted<K, Keyed, Shared> {
    Box::new(PerSubtask { slot: Slot::labelled(label, P::KIND, P::SPREAD), pick })
}

struct PerKey<K, Keyed, P: KeyedPart> {
    slot: Slot<K, P::Index, P::Item>,
    pick: fn(&mut Keyed) -> &mut P,
    ttl: Option<Duration>,
}

impl<K: Key, Keyed: Default, Shared, P: KeyedPart> Persist<K, Keyed, Shared>
    for PerKey<K, Keyed, P>
{
    fn declare(self: Box<Self>) -> DeclaredState {
        self.slot.declare()
    }

    fn save(&self, handles: &mut Handles<K, Keyed, Shared>, snapshot: &mut Snapshot) -> Result<()> {
        self.slot.write(snapshot, |entries| {
            (handles.keys.iter_mut()).try_for_each(|(key, all)| (self.pick)(all).save(key, entries))
        })
    }

    fn restore(
        &self,
        Handles { keys, .. }: &mut Handles<K, Keyed, Shared>,
        stored: &StoredOperator,
        now: Timestamp,
    ) -> Result<()> {
        // A time to live that is new or shorter applies to what is stored too.
        let deadline = self.ttl.map_or(Timestamp::MAX, |ttl| now + ttl);
        self.slot.read(stored, |key, index, item| {
            let all = keys.place(Cow::Owned(key)).or_insert_with(Keyed::default);
            (self.pick)(all).load(index, item, deadline);
        })
    }
}

struct PerSubtask<Shared, P: SharedPart> {
    slot: Slot<(), P::Index, P::Item>,
    pick: fn(&mut Shared) -> &mut P,
}

impl<K, Keyed, Shared, P: SharedPart> Persist<K, Keyed, Shared> for PerSubtask<Shared, P> {
    fn declare(self: Box<Self>) -> DeclaredState {
        self.slot.declare()
    }

    fn save(&self, handles: &mut Handles<K, Keyed, Shared>, snapshot: &mut Snapshot) -> Result<()> {
        self.slot.write(snapshot, |entries| (self.pick)(&mut handles.shared).save(entries))
    }

    fn restore(
        &self,
        handles: &mut Handles<K, Keyed, Shared>,
        stored: &StoredOperator,
        _: Timestamp,
    ) -> Result<()> {
        self.slot.read(stored, |(), index, item| (self.pick)(&mut handles.shared).load(index, item))
    }
}
