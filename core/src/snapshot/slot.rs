//! One state with its types: how it is declared, written and read.

use std::marker::PhantomData;
use std::sync::Arc;

use serde::Serialize;

use super::{
    DeclaredState, DroppedRecords, Migration, Places, SinkRun, StatePart, StoredOperator,
    SubtaskState,
};
use crate::codec::{Decoder, Encoder};
use crate::key::{KeyGroups, key_hash};
use crate::schema::{Asymmetry, Notes, ReadBack, Redistribution, StateSpec, Traced, read_whole};
use crate::{Key, Record, Result, Timestamp};

/// The name of a `#[state]` whose values are `V`, and the versions of them that it reads.
pub struct Label<V> {
    name: &'static str,
    version: u32,
    migrations: Vec<Migration>,
    values: PhantomData<fn(V)>,
}

impl<V> Label<V> {
    /// A state that reads only its own `version`.
    pub fn new(name: &'static str, version: u32) -> Self {
        Self { name, version, migrations: Vec::new(), values: PhantomData }
    }
}

impl<V: Record> Label<V> {
    /// Also reads `version`, whose values are `Old`.
    #[must_use]
    pub fn migrating<Old: Record + Into<V>>(mut self, version: u32) -> Self {
        self.migrations.push(Migration::new::<Old, V>(version, Old::into));
        self
    }
}

/// A state whose entries are a key `K`, an index `I` and a value `V`.
pub struct Slot<K, I, V> {
    label: Label<V>,
    has_own_version: bool,
    kind: String,
    redistribution: Redistribution,
    types: PhantomData<fn(K, I)>,
}

impl<K: Key, I: Record, V: Record> Slot<K, I, V> {
    /// A state that has the version of its operator.
    pub fn new(
        name: &'static str,
        kind: impl Into<String>,
        redistribution: Redistribution,
    ) -> Self {
        Self { has_own_version: false, ..Self::labelled(Label::new(name, 1), kind, redistribution) }
    }

    pub(crate) fn labelled(
        label: Label<V>,
        kind: impl Into<String>,
        redistribution: Redistribution,
    ) -> Self {
        Self { label, has_own_version: true, kind: kind.into(), redistribution, types: PhantomData }
    }

    /// Describes it for the plan.
    pub fn declare(self) -> DeclaredState {
        self.declare_filling::<V>(Places::whole::<V>())
    }

    /// The same, where only the part `Filled` of its values ever holds anything, and the user's
    /// values are at `places`.
    pub(crate) fn declare_filling<Filled: Record>(self, places: Places) -> DeclaredState {
        let [key, index, value] = Self::traced();
        let mut notes = Notes::default();
        for (root, traced) in [("key", &key), ("index", &index), ("value", &value)] {
            notes.extend(root, &traced.notes);
        }
        let Label { name, version, migrations, .. } = self.label;
        let mut declared = DeclaredState {
            spec: StateSpec {
                name: name.to_owned(),
                kind: self.kind,
                redistribution: self.redistribution,
                key: key.shape.clone(),
                index: index.shape.clone(),
                value: value.shape.clone(),
                version,
                migrations: [].into(),
                notes: Some(notes),
            },
            has_own_version: self.has_own_version,
            value,
            places,
            migrations: Vec::new(),
            asymmetry: [key, index, Traced::of::<Filled>()]
                .iter()
                .find_map(|it| it.asymmetry.clone()),
            verify: Self::verify,
        };
        for migration in migrations {
            declared.add(migration);
        }
        declared
    }

    /// Adds the entries that `fill` puts.
    pub fn write(
        &self,
        snapshot: &mut Snapshot,
        fill: impl FnOnce(&mut Entries<K, I, V>) -> Result<()>,
    ) -> Result<()> {
        let groups = if self.redistribution == Redistribution::Keyed {
            snapshot.groups
        } else {
            KeyGroups::new(1)
        };
        let encoders = std::iter::repeat_with(Default::default).take(groups.count()).collect();
        let (keys, indexes, values) = (ReadBack::new(), ReadBack::new(), ReadBack::new());
        let (mut entries, name) =
            (Entries { groups, encoders, keys, indexes, values }, self.label.name);
        fill(&mut entries).map_err(|error| match error.downcast_ref() {
            Some(asymmetry) => unreadable(name, asymmetry),
            None => format!("cannot store the state `{name}`: {error}"),
        })?;
        snapshot.add(name, entries.encoders);
        Ok(())
    }

    /// Hands `each` all its entries in `stored`, those of one key in the order in which they were put.
    pub fn read(&self, stored: &StoredOperator, mut each: impl FnMut(K, I, V)) -> Result<()> {
        stored.subtasks.iter().try_for_each(|saved| self.read_subtask(saved, &mut each))
    }

    /// The same for one of the stored subtasks.
    pub(crate) fn read_subtask(
        &self,
        saved: &SubtaskState,
        mut each: impl FnMut(K, I, V),
    ) -> Result<()> {
        for part in saved.parts.iter().filter(|part| part.state == self.label.name) {
            let mut decoder = Decoder::new(&part.bytes);
            while !decoder.is_at_end() {
                let (key, index, value) = Self::entry(&mut decoder, [false; 3])?;
                each(key, index, value);
            }
        }
        Ok(())
    }

    /// The number of its entries in `stored`.
    pub(crate) fn count(&self, stored: &StoredOperator) -> usize {
        stored.entries(self.label.name)
    }

    fn traced() -> [Arc<Traced>; 3] {
        [Traced::of::<K>(), Traced::of::<I>(), Traced::of::<V>()]
    }

    fn verify(spec: &StateSpec, stored: &StoredOperator, in_doubt: bool) -> Result<()> {
        let compares = Self::traced().map(|traced| in_doubt || !traced.is_plain);
        for part in stored.parts(&spec.name) {
            let mut decoder = Decoder::new(&part.bytes);
            while !decoder.is_at_end() {
                let (key, ..) = Self::entry(&mut decoder, compares)?;
                if spec.redistribution == Redistribution::Keyed
                    && stored.key_groups.group_of(key_hash(&key)?) != part.group
                {
                    return Err("a key no longer serializes as it did".into());
                }
            }
        }
        Ok(())
    }

    /// `compares` says which of the three are compared with what was stored.
    #[inline(never)]
    fn entry(decoder: &mut Decoder<'_>, compares: [bool; 3]) -> Result<(K, I, V)> {
        #[inline]
        fn read<T: Record>(decoder: &mut Decoder<'_>, compares: bool) -> Result<T> {
            if compares { read_whole(decoder) } else { Ok(decoder.read()?) }
        }
        let [key, index, value] = compares;
        Ok((read(decoder, key)?, read(decoder, index)?, read(decoder, value)?))
    }
}

pub(super) fn unreadable(state: &str, asymmetry: &Asymmetry) -> String {
    format!("the state `{state}` cannot read back what it stores: {asymmetry}")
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
    /// Adds one. The index may be a borrowed form of an `I`.
    #[inline]
    pub fn put(&mut self, key: &K, index: &impl Serialize, value: &V) -> Result<()> {
        let (count, encoder) = &mut self.encoders[self.groups.group_of(key_hash(key)?)];
        *count += 1;
        self.keys.write_key(encoder, key)?;
        self.indexes.write_borrowed(encoder, index)?;
        self.values.write(encoder, value)
    }
}

/// What one subtask of an operator is saving.
pub struct Snapshot {
    groups: KeyGroups,
    saved: SubtaskState,
}

impl Snapshot {
    /// What `fill` saves for a subtask whose keys fall into `groups`.
    pub(crate) fn take(
        groups: KeyGroups,
        fill: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<SubtaskState> {
        let mut snapshot = Self { groups, saved: SubtaskState::default() };
        fill(&mut snapshot).map(|()| snapshot.saved)
    }

    /// The end of time is left out: it empties what depends on time, and a drained job may go on.
    pub(crate) fn set_watermark(&mut self, watermark: Timestamp) {
        if watermark < Timestamp::MAX {
            self.saved.watermark = watermark;
        }
    }

    pub(crate) fn set_peak(&mut self, peak: Timestamp) {
        if peak < Timestamp::MAX {
            self.saved.peak = peak;
        }
    }

    pub(crate) fn set_dropped(&mut self, dropped: DroppedRecords) {
        self.saved.dropped = dropped;
    }

    pub(crate) fn set_author(&mut self, author: SinkRun) {
        self.saved.author = Some(author);
    }

    pub(crate) fn set_finished(&mut self, finished: bool) {
        self.saved.finished = finished;
    }

    fn add(&mut self, state: &str, encoders: Vec<(usize, Encoder)>) {
        let filled = encoders.into_iter().enumerate().filter(|(_, (entries, _))| *entries > 0);
        self.saved.parts.extend(filled.map(|(group, (entries, encoder))| StatePart {
            state: state.to_owned(),
            group,
            entries,
            bytes: encoder.into_bytes().into(),
        }));
    }
}
