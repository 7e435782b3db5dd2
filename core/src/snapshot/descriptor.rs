//! One state with its types: how it is declared, written and read.

use std::marker::PhantomData;
use std::sync::Arc;

use derive_where::derive_where;

use super::{
    DeclaredState, Entries, EntryChecks, EntryWriter, Migration, Snapshot, StatePart,
    StoredOperator, SubtaskState, Unique, ValuePaths,
};
use crate::codec::{Decoder, Encoder};
use crate::key::{KeyGroups, key_hash};
use crate::schema::{Notes, Redistribution, StateSpec, Traced, read_whole};
use crate::{Key, Record, Result};

/// The options of a `#[state]` whose values are `V`: its name, and the versions that it reads.
#[derive_where(Clone)]
pub struct VersionedName<V> {
    name: &'static str,
    version: u32,
    migrations: Vec<Migration>,
    values: PhantomData<fn(V)>,
}

impl<V> VersionedName<V> {
    /// For a state that reads only its own `version`.
    pub fn new(name: &'static str, version: u32) -> Self {
        Self { name, version, migrations: Vec::new(), values: PhantomData }
    }
}

impl<V: Record> VersionedName<V> {
    /// Also reads `version`, whose values are `Old`.
    #[must_use]
    pub fn migrating<Old: Record + Into<V>>(mut self, version: u32) -> Self {
        self.migrations.push(Migration::new::<Old, V>(version, Old::into));
        self
    }
}

/// Names one state of an operator. Each of its entries is a key `K`, an index `I` and a value `V`.
///
/// The index tells the entries of one key apart, as a window's start does. It is `()` where their order
/// is enough, and so is the key of a state without keys.
#[derive_where(Clone)]
pub struct StateDescriptor<K, I, V> {
    name: VersionedName<V>,
    has_own_version: bool,
    kind: String,
    redistribution: Redistribution,
    user_values: ValuePaths,
    /// The field of `V` that is always empty, if there is one, and the type of what is left.
    vacant: (Option<&'static str>, fn() -> Arc<Traced>),
    types: PhantomData<fn(K, I)>,
}

impl<K: Key, I: Record, V: Record> StateDescriptor<K, I, V> {
    /// The state `name` of a built-in operator, whose version is that of the operator.
    ///
    /// `kind` says what the entries mean. A restore compares it as text, so it can never change.
    pub fn new(
        name: &'static str,
        kind: impl Into<String>,
        redistribution: Redistribution,
    ) -> Self {
        let name = VersionedName::new(name, 1);
        Self { has_own_version: false, ..Self::versioned(name, kind, redistribution) }
    }

    pub(crate) fn versioned(
        name: VersionedName<V>,
        kind: impl Into<String>,
        redistribution: Redistribution,
    ) -> Self {
        Self {
            name,
            has_own_version: true,
            kind: kind.into(),
            redistribution,
            user_values: ValuePaths::whole::<V>(),
            vacant: (None, Traced::of::<V>),
            types: PhantomData,
        }
    }

    /// Says where in a `V` the user's values are, for migrations. By default `V` is the user's type.
    pub(crate) fn with_user_values(self, user_values: ValuePaths) -> Self {
        Self { user_values, ..self }
    }

    /// Says that `field` is empty in every `V`, so that its type may change freely and only `Filled`
    /// has to be storable.
    pub(crate) fn with_vacant<Filled: Record>(self, field: &'static str) -> Self {
        Self { vacant: (Some(field), Traced::of::<Filled>), ..self }
    }

    /// Describes the state for the plan.
    pub fn declare(&self) -> DeclaredState {
        let ([key, index, value], (vacant, filled)) = (Self::traced(), self.vacant);
        let mut notes = Notes::default();
        for (root, traced) in [("key", &key), ("index", &index), ("value", &value)] {
            notes.extend(root, &traced.notes);
        }
        notes.vacant.extend(vacant.map(|field| format!("value.{field}")));
        let mut declared = DeclaredState {
            spec: StateSpec {
                name: self.name.name.to_owned(),
                kind: self.kind.clone(),
                redistribution: self.redistribution,
                key: key.shape.clone(),
                index: index.shape.clone(),
                value: value.shape.clone(),
                version: self.name.version,
                migrations: [].into(),
                notes: Some(notes),
            },
            has_own_version: self.has_own_version,
            value,
            paths: self.user_values.clone(),
            migrations: Vec::new(),
            unseen: key.unseen.or(index.unseen).or(filled().unseen),
            asymmetry: [key, index, filled()].iter().find_map(|it| it.asymmetry.clone()),
            unique: Unique::Never,
            verify: Self::verify,
            transcode: Self::transcode,
        };
        for migration in &self.name.migrations {
            declared.add(migration.clone());
        }
        declared
    }

    /// Adds the entries that `fill` puts to `snapshot`.
    pub fn write(
        &self,
        snapshot: &mut Snapshot,
        mut fill: impl FnMut(&mut Entries<K, I, V>) -> Result<()>,
    ) -> Result<()> {
        let is_keyed = self.redistribution == Redistribution::Keyed;
        let groups = if is_keyed { snapshot.key_groups } else { KeyGroups::new(1) };
        snapshot.write(self.name.name, groups, &mut |parts| {
            fill(&mut EntryChecks::new().before(EntryWriter::Parts(parts)))
        })
    }

    /// Hands `each` this state's entries in `stored`. Those of one key keep the order of their writing.
    pub fn read(
        &self,
        stored: &[SubtaskState],
        mut each: impl FnMut(K, I, V) -> Result<()>,
    ) -> Result<()> {
        stored.iter().try_for_each(|subtask| {
            subtask.read(self.name.name, &mut |part| {
                let mut decoder = part.decoder();
                while !decoder.is_at_end() {
                    let (key, index, value) = Self::entry(&mut decoder, [false; 3])?;
                    each(key, index, value)?;
                }
                Ok(())
            })
        })
    }

    /// All the values of this state in `stored`, each with its index.
    pub fn read_all(&self, stored: &[SubtaskState]) -> Result<Vec<(I, V)>> {
        let mut all = Vec::new();
        self.read(stored, |_, index, value| {
            all.push((index, value));
            Ok(())
        })?;
        Ok(all)
    }

    fn traced() -> [Arc<Traced>; 3] {
        [Traced::of::<K>(), Traced::of::<I>(), Traced::of::<V>()]
    }

    fn verify(spec: &StateSpec, stored: &StoredOperator, in_doubt: bool) -> Result<()> {
        let compares = Self::traced().map(|traced| in_doubt || !traced.is_plain);
        let mut verify_part = |part: &StatePart| {
            let mut decoder = part.decoder();
            while !decoder.is_at_end() {
                let (key, ..) = Self::entry(&mut decoder, compares)?;
                if spec.redistribution == Redistribution::Keyed
                    && stored.key_groups.group_of(key_hash(&key)?) != part.group
                {
                    return Err("a key no longer serializes as it did".into());
                }
            }
            Ok(())
        };
        stored.subtasks.iter().try_for_each(|subtask| subtask.read(&spec.name, &mut verify_part))
    }

    fn transcode(from: &mut Decoder<'_>, to: &mut Encoder) -> Result<(u32, [usize; 2])> {
        let (key, index, value) = Self::entry(from, [true; 3])?;
        to.canonically(|to| to.write(&key))?;
        let key_end = to.size();
        to.write(&index)?;
        let index_end = to.size();
        to.write(&value)?;
        Ok((key_hash(&key)?, [key_end, index_end]))
    }

    /// Decodes a key, an index and a value. `compares` says which are checked against their bytes.
    #[inline(never)]
    pub(crate) fn entry(decoder: &mut Decoder<'_>, compares: [bool; 3]) -> Result<(K, I, V)> {
        #[inline]
        fn read<T: Record>(decoder: &mut Decoder<'_>, compares: bool) -> Result<T> {
            if compares { read_whole(decoder) } else { Ok(decoder.read()?) }
        }
        let [key, index, value] = compares;
        Ok((read(decoder, key)?, read(decoder, index)?, read(decoder, value)?))
    }
}
