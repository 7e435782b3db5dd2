//! How the rows of a store become the entries of named states in a checkpoint, and back.

use std::time::Duration;

use super::rows::Rows;
use super::{Handle, Row};
use crate::snapshot::{
    DeclaredState, Entries, Snapshot, StateDescriptor, SubtaskState, VersionedName,
};
use crate::{Key, Record, Result, Timestamp};

/// Ties one named state to where it is kept in a [`KeyedStore<K, R, S>`](super::KeyedStore).
pub struct Binding<K, R, S = ()> {
    /// What the plan says of the state.
    pub(crate) declared: DeclaredState,
    pub(super) save: Save<Rows<K, R, S>>,
    pub(super) load: Load<Rows<K, R, S>>,
}

type Save<Rows> = Box<dyn Fn(&mut Rows, &mut Snapshot) -> Result<()>>;

/// Loads one state. The timestamp is the processing time, from which a `ttl` counts.
type Load<Rows> = Box<dyn Fn(&mut Rows, &[SubtaskState], Timestamp) -> Result<()>>;

impl<K: Key, R: 'static, S: 'static> Binding<K, R, S> {
    fn new<Stored: Key, I: Record, V: Record>(
        descriptor: StateDescriptor<Stored, I, V>,
        save: impl Fn(&mut Rows<K, R, S>, &mut Entries<Stored, I, V>) -> Result<()> + 'static,
        load: impl Fn(&mut Rows<K, R, S>, (Stored, I, V), Timestamp) -> Result<()> + 'static,
    ) -> Self {
        let (declared, writer, reader) = (descriptor.declare(), descriptor.clone(), descriptor);
        Self {
            declared,
            save: Box::new(move |rows, snapshot| writer.write(snapshot, |to| save(rows, to))),
            load: Box::new(move |rows, stored, now| {
                reader.read(stored, |key, index, value| load(rows, (key, index, value), now))
            }),
        }
    }

    /// The state without a key that `pick` finds.
    pub fn shared<H: Handle<false>>(
        pick: fn(&mut S) -> &mut H,
        name: VersionedName<H::Item>,
    ) -> Self {
        Self::new(
            StateDescriptor::versioned(name, H::KIND, H::REDISTRIBUTION),
            move |rows, to| pick(&mut rows.shared).save(&(), to),
            move |rows, ((), index, item), _| {
                pick(&mut rows.shared).load(index, item, Timestamp::MAX);
                Ok(())
            },
        )
    }
}

impl<K: Key, R: Row, S: 'static> Binding<K, R, S> {
    /// The handle that `pick` finds in each row.
    pub fn handle<H: Handle>(
        pick: fn(&mut R) -> &mut H,
        name: VersionedName<H::Item>,
        ttl: Option<Duration>,
    ) -> Self {
        Self::part_of_row(
            StateDescriptor::versioned(name, H::KIND, H::REDISTRIBUTION),
            move |key, row, to| pick(row).save(key, to),
            move |row, index, item, now| {
                pick(row).load(index, item, ttl.map_or(Timestamp::MAX, |ttl| now + ttl));
            },
        )
    }

    /// The entries that `save` makes of each row, and that `load` puts back into one. Timers that
    /// `load` sets are queued.
    pub(crate) fn part_of_row<I: Record, V: Record>(
        descriptor: StateDescriptor<K, I, V>,
        save: impl Fn(&K, &mut R, &mut Entries<K, I, V>) -> Result<()> + 'static,
        load: impl Fn(&mut R, I, V, Timestamp) + 'static,
    ) -> Self {
        Self::new(
            descriptor,
            move |rows, to| rows.by_key.iter_mut().try_for_each(|(key, row)| save(key, row, to)),
            move |rows, (key, index, value), now| {
                rows.update(key, |_, row, _| {
                    load(row, index, value, now);
                    Ok(())
                })
            },
        )
    }
}

impl<K: Key, R: Record> Binding<K, R> {
    /// Each row is one entry.
    pub(crate) fn whole_rows(descriptor: StateDescriptor<K, (), R>) -> Self {
        Self::new(
            descriptor,
            |rows, to| rows.by_key.iter().try_for_each(|(key, row)| to.put(key, &(), row)),
            |rows, (key, (), row), _| {
                rows.by_key.insert_new(key, row);
                Ok(())
            },
        )
    }

    /// Each row of each namespace is one entry, whose index is the namespace in milliseconds.
    pub(crate) fn namespaced_rows(descriptor: StateDescriptor<K, i64, R>) -> Self {
        Self::new(
            descriptor,
            |rows, to| {
                rows.by_namespace.iter().try_for_each(|(namespace, table)| {
                    table.iter().try_for_each(|(key, row)| to.put(key, &namespace.as_millis(), row))
                })
            },
            |rows, (key, millis, row), _| {
                let namespace = Timestamp::from_millis(millis);
                rows.by_namespace.entry(namespace).or_default().insert_new(key, row);
                Ok(())
            },
        )
    }
}
