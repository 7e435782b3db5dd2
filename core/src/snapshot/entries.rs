//! What one subtask of an operator writes at a barrier.

use derive_where::derive_where;
use serde::Serialize;

use super::declared::Unstorable;
use super::row::append_entry;
use super::{StatePart, SubtaskState};
use crate::codec::Encoder;
use crate::key::{KeyGroups, key_hash};
use crate::schema::ReadBack;
use crate::{Key, Record, Result};

/// Takes the state of one subtask of an operator at a barrier.
pub struct Snapshot {
    pub(crate) key_groups: KeyGroups,
    /// See [`Barrier::whole`](super::Barrier::whole).
    pub(crate) is_whole: bool,
    /// `None` until the operator writes something, so that a stateless one stores nothing.
    pub(crate) state: Option<SubtaskState>,
}

impl Snapshot {
    pub(crate) fn new(key_groups: KeyGroups, is_whole: bool) -> Self {
        Self { key_groups, is_whole, state: None }
    }

    pub(crate) fn state(&mut self) -> &mut SubtaskState {
        self.state.get_or_insert_default()
    }

    /// Adds the entries that `fill` writes as the state `name`, in a part for each of the `groups`.
    pub(crate) fn write(
        &mut self,
        name: &str,
        groups: KeyGroups,
        fill: &mut dyn FnMut(&mut PartWriter) -> Result<()>,
    ) -> Result<()> {
        let encoders = std::iter::repeat_with(Default::default).take(groups.count()).collect();
        let mut writer = PartWriter { groups, encoders };
        fill(&mut writer).map_err(|error| Unstorable::new(name, error))?;
        let filled =
            writer.encoders.into_iter().enumerate().filter(|(_, (entries, _))| *entries > 0);
        self.state().parts.extend(filled.map(|(group, (entries, encoder))| {
            StatePart::new(name.to_owned(), group, entries, encoder.into_bytes().into())
        }));
        Ok(())
    }
}

/// Sorts the entries of one state into key groups.
pub(crate) struct PartWriter {
    groups: KeyGroups,
    /// By key group, each with its number of entries.
    encoders: Vec<(usize, Encoder)>,
}

/// Gathers the entries of one key, as an [`EncodedRow`](super::EncodedRow) has them.
pub(crate) struct RowWriter {
    /// The number of the state that is being written.
    pub state: usize,
    pub encoder: Encoder,
    pub entries: Vec<u8>,
}

/// Where entries go.
pub(crate) enum EntryWriter<'a> {
    Parts(&'a mut PartWriter),
    Row(&'a mut RowWriter),
}

/// Refuses any key, index or value that would not come back as it is.
#[derive_where(Clone, Copy)]
pub(crate) struct EntryChecks<K, I, V>(ReadBack<K>, ReadBack<I>, ReadBack<V>);

impl<K: Key, I: Record, V: Record> EntryChecks<K, I, V> {
    pub fn new() -> Self {
        Self(ReadBack::new(), ReadBack::new(), ReadBack::new())
    }

    pub fn before(self, writer: EntryWriter<'_>) -> Entries<'_, K, I, V> {
        Entries { checks: self, writer }
    }
}

/// Takes the entries of one state.
pub struct Entries<'a, K, I, V> {
    checks: EntryChecks<K, I, V>,
    writer: EntryWriter<'a>,
}

impl<K: Key, I: Record, V: Record> Entries<'_, K, I, V> {
    /// Adds an entry. The index may be a borrowed form of an `I`.
    #[inline]
    pub fn put(&mut self, key: &K, index: &impl Serialize, value: &V) -> Result<()> {
        let EntryChecks(keys, indexes, values) = self.checks;
        let encoder = match &mut self.writer {
            EntryWriter::Parts(PartWriter { groups, encoders }) => {
                let (count, encoder) = &mut encoders[groups.group_of(key_hash(key)?)];
                *count += 1;
                keys.write_key(encoder, key)?;
                encoder
            }
            EntryWriter::Row(RowWriter { encoder, .. }) => {
                encoder.clear();
                encoder
            }
        };
        indexes.write_borrowed(encoder, index)?;
        values.write(encoder, value)?;
        if let EntryWriter::Row(RowWriter { state, encoder, entries }) = &mut self.writer {
            append_entry(entries, *state, encoder.as_bytes());
        }
        Ok(())
    }
}
