//! What one subtask of an operator writes at a barrier.

use serde::Serialize;

use super::declared::Unstorable;
use super::{StatePart, SubtaskState};
use crate::codec::Encoder;
use crate::key::{KeyGroups, key_hash};
use crate::schema::{Asymmetry, ReadBack};
use crate::{Key, Record, Result};

/// Takes the state of one subtask of an operator at a barrier.
pub struct Snapshot {
    pub(super) key_groups: KeyGroups,
    /// `None` until the operator writes something, so that a stateless one stores nothing.
    pub(crate) state: Option<SubtaskState>,
}

impl Snapshot {
    pub(crate) fn new(key_groups: KeyGroups) -> Self {
        Self { key_groups, state: None }
    }

    pub(crate) fn state(&mut self) -> &mut SubtaskState {
        self.state.get_or_insert_default()
    }

    /// Adds the entries that `fill` puts as the state `name`, in a part for each of the `groups`.
    pub(super) fn write<K: Key, I: Record, V: Record>(
        &mut self,
        name: &str,
        groups: KeyGroups,
        fill: impl FnOnce(&mut Entries<K, I, V>) -> Result<()>,
    ) -> Result<()> {
        let encoders = std::iter::repeat_with(Default::default).take(groups.count()).collect();
        let (keys, indexes, values) = (ReadBack::new(), ReadBack::new(), ReadBack::new());
        let mut entries = Entries { groups, encoders, keys, indexes, values };
        let outcome = fill(&mut entries);
        self.add(name, outcome.map(|()| entries.encoders))
    }

    fn add(&mut self, name: &str, encoders: Result<Vec<(usize, Encoder)>>) -> Result<()> {
        let encoders = encoders.map_err(|error| match error.downcast::<Asymmetry>() {
            Ok(asymmetry) => Unstorable::Asymmetric(name.to_owned(), *asymmetry),
            Err(error) => Unstorable::Unwritable(name.to_owned(), error),
        })?;
        let filled = encoders.into_iter().enumerate().filter(|(_, (entries, _))| *entries > 0);
        self.state().parts.extend(filled.map(|(group, (entries, encoder))| StatePart {
            state: name.to_owned(),
            group,
            entries,
            bytes: encoder.into_bytes().into(),
        }));
        Ok(())
    }
}

/// Takes the entries of one state, and refuses any that would not come back as it is.
pub struct Entries<K, I, V> {
    groups: KeyGroups,
    /// By key group, each with its number of entries.
    encoders: Vec<(usize, Encoder)>,
    keys: ReadBack<K>,
    indexes: ReadBack<I>,
    values: ReadBack<V>,
}

impl<K: Key, I: Record, V: Record> Entries<K, I, V> {
    /// Adds an entry. The index may be a borrowed form of an `I`.
    #[inline]
    pub fn put(&mut self, key: &K, index: &impl Serialize, value: &V) -> Result<()> {
        let (count, encoder) = &mut self.encoders[self.groups.group_of(key_hash(key)?)];
        *count += 1;
        self.keys.write_key(encoder, key)?;
        self.indexes.write_borrowed(encoder, index)?;
        self.values.write(encoder, value)
    }
}
