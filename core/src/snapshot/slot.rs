//! One state with its types: how it is declared, written and read.

use std::marker::PhantomData;
use std::sync::Arc;

use serde::Serialize;

use super::{Author, Dropped, Part, Saved, StoredOperator};
use crate::codec::{Decoder, Encoder};
use crate::key::{KeyGroups, key_hash};
use crate::schema::{Shape, Spread, StateSpec};
use crate::{Record, Result, Timestamp};

/// The name of a state whose values are `V`, and the versions of them that it reads.
pub struct Label<V> {
    name: &'static str,
    version: u32,
    migrations: Vec<Migration<V>>,
}

struct Migration<V> {
    version: u32,
    shape: fn() -> Shape,
    read: Read<V>,
}

/// Reads a value, and if asked makes sure that nothing of it was dropped.
type Read<V> = fn(&mut Decoder<'_>, bool) -> Result<V>;

#[inline]
fn read_as<Stored: Record + Into<V>, V>(decoder: &mut Decoder<'_>, thorough: bool) -> Result<V> {
    let stored: Stored = decoder.read()?;
    if thorough {
        decoder.check_kept(&stored)?;
    }
    Ok(stored.into())
}

impl<V> Label<V> {
    /// A state that reads only its own `version`.
    pub fn new(name: &'static str, version: u32) -> Self {
        Self { name, version, migrations: Vec::new() }
    }

    /// Also reads `version`, whose values are `Old`.
    #[must_use]
    pub fn migrating<Old: Record + Into<V>>(mut self, version: u32) -> Self {
        self.migrations.push(Migration {
            version,
            shape: Shape::of::<Old>,
            read: read_as::<Old, V>,
        });
        self
    }
}

/// A state whose entries are a key `K`, an index `I` and a value `V`.
pub struct Slot<K, I, V> {
    label: Label<V>,
    kind: String,
    spread: Spread,
    types: PhantomData<fn(K, I)>,
}

/// A state for the plan, and the code that knows its types.
pub struct Declared {
    pub(crate) spec: StateSpec,
    pub(crate) verifier: Verifier,
}

/// Decodes every entry of one state, and keeps none.
pub type Verifier = Arc<dyn Fn(&StoredOperator) -> Result<()> + Send + Sync>;

impl<K: Record, I: Record, V: Record> Slot<K, I, V> {
    /// A state that users give no version.
    pub fn new(name: &'static str, kind: impl Into<String>, spread: Spread) -> Self {
        Self::labelled(Label::new(name, 1), kind, spread)
    }

    pub(crate) fn labelled(label: Label<V>, kind: impl Into<String>, spread: Spread) -> Self {
        Self { label, kind: kind.into(), spread, types: PhantomData }
    }

    /// Describes it for the plan.
    pub fn declare(self) -> Declared {
        let Label { name, version, migrations } = &self.label;
        let spec = StateSpec {
            name: (*name).to_owned(),
            kind: self.kind.clone(),
            spread: self.spread,
            key: Shape::of::<K>(),
            index: Shape::of::<I>(),
            value: Shape::of::<V>(),
            version: *version,
            migrations: migrations.iter().map(|old| (old.version, (old.shape)())).collect(),
        };
        Declared { spec, verifier: Arc::new(move |stored| self.verify(stored)) }
    }

    /// Adds the entries that `fill` puts.
    pub fn write(
        &self,
        snapshot: &mut Snapshot,
        fill: impl FnOnce(&mut Entries<K>) -> Result<()>,
    ) -> Result<()> {
        let groups = if self.spread == Spread::Keyed { snapshot.groups } else { KeyGroups::new(1) };
        let encoders = std::iter::repeat_with(Default::default).take(groups.count()).collect();
        let (mut entries, name) =
            (Entries { groups, encoders, keys: PhantomData }, self.label.name);
        fill(&mut entries).map_err(|error| format!("cannot store the state `{name}`: {error}"))?;

        let first = snapshot.saved.parts.len();
        snapshot.add(name, entries.encoders);
        // A type that cannot read what it writes is better found now than after a crash.
        if let Some(part) = snapshot.saved.parts.get(first) {
            Self::entry(&mut Decoder::new(&part.bytes), read_as::<V, V>, false).map_err(
                |error| format!("the state `{name}` cannot read back what it stores: {error}"),
            )?;
        }
        Ok(())
    }

    /// Hands `each` all its entries in `stored`, those of one key in the order in which they were put.
    pub fn read(&self, stored: &StoredOperator, mut each: impl FnMut(K, I, V)) -> Result<()> {
        stored.subtasks.iter().try_for_each(|saved| self.read_subtask(stored, saved, &mut each))
    }

    /// The same for one of the subtasks of `stored`.
    pub(crate) fn read_subtask(
        &self,
        stored: &StoredOperator,
        saved: &Saved,
        mut each: impl FnMut(K, I, V),
    ) -> Result<()> {
        for part in saved.parts.iter().filter(|part| part.state == self.label.name) {
            let (mut decoder, read) = (Decoder::new(&part.bytes), self.reader(stored));
            while !decoder.is_at_end() {
                let (key, index, value) = Self::entry(&mut decoder, read, false)?;
                each(key, index, value);
            }
        }
        Ok(())
    }

    /// The number of its entries in `stored`.
    pub(crate) fn count(&self, stored: &StoredOperator) -> usize {
        stored.entries(self.label.name)
    }

    fn verify(&self, stored: &StoredOperator) -> Result<()> {
        for part in stored.parts(self.label.name) {
            let (mut decoder, read) = (Decoder::new(&part.bytes), self.reader(stored));
            while !decoder.is_at_end() {
                let (key, ..) = Self::entry(&mut decoder, read, true)?;
                if self.spread == Spread::Keyed
                    && stored.key_groups.group_of(key_hash(&key)?) != part.group
                {
                    return Err("a key no longer serializes as it did".into());
                }
            }
        }
        Ok(())
    }

    fn reader(&self, stored: &StoredOperator) -> Read<V> {
        let version = stored.state(self.label.name).map(|state| state.version);
        let migration = self.label.migrations.iter().find(|old| Some(old.version) == version);
        migration.map_or(read_as::<V, V>, |old| old.read)
    }

    #[inline(never)]
    fn entry(decoder: &mut Decoder<'_>, read: Read<V>, thorough: bool) -> Result<(K, I, V)> {
        let key = read_as::<K, K>(decoder, thorough)?;
        Ok((key, read_as::<I, I>(decoder, thorough)?, read(decoder, thorough)?))
    }
}

/// Takes the entries of one state.
pub struct Entries<K> {
    groups: KeyGroups,
    /// By key group, each with its number of entries.
    encoders: Vec<(usize, Encoder)>,
    keys: PhantomData<fn(K)>,
}

impl<K: Serialize> Entries<K> {
    /// Adds one. The index and the value may be borrowed forms of the slot's types.
    #[inline]
    pub fn put(&mut self, key: &K, index: &impl Serialize, value: &impl Serialize) -> Result<()> {
        let (count, encoder) = &mut self.encoders[self.groups.group_of(key_hash(key)?)];
        *count += 1;
        encoder.write(key)?;
        encoder.write(index)?;
        Ok(encoder.write(value)?)
    }
}

/// What one subtask of an operator is saving.
pub struct Snapshot {
    groups: KeyGroups,
    saved: Saved,
}

impl Snapshot {
    /// What `fill` saves for a subtask whose keys fall into `groups`.
    pub(crate) fn take(
        groups: KeyGroups,
        fill: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<Saved> {
        let mut snapshot = Self { groups, saved: Saved::default() };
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

    pub(crate) fn set_dropped(&mut self, dropped: Dropped) {
        self.saved.dropped = dropped;
    }

    pub(crate) fn set_author(&mut self, author: Author) {
        self.saved.author = Some(author);
    }

    pub(crate) fn set_finished(&mut self, finished: bool) {
        self.saved.finished = finished;
    }

    fn add(&mut self, state: &str, encoders: Vec<(usize, Encoder)>) {
        let filled = encoders.into_iter().enumerate().filter(|(_, (entries, _))| *entries > 0);
        self.saved.parts.extend(filled.map(|(group, (entries, encoder))| Part {
            state: state.to_owned(),
            group,
            entries,
            bytes: encoder.into_bytes().into(),
        }));
    }
}
