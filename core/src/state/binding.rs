//! How the rows of a store become the entries of named states, and back.

use std::time::Duration;

use super::rows::Rows;
use super::ttl::sweep_time;
use super::{Clock, Context, Handle, Row, TimerSet, Ttl};
use crate::codec::Decoder;
use crate::snapshot::{
    DeclaredState, Entries, EntryChecks, EntryWriter, Snapshot, StateDescriptor, Unique,
    VersionedName,
};
use crate::spill::heap_of;
use crate::{Key, Record, Result, Timestamp};

/// Ties one named state to where it is kept in a [`KeyedStore<K, R, S>`](super::KeyedStore).
pub struct Binding<K, R, S = ()> {
    /// What the plan says of the state.
    pub(crate) declared: DeclaredState,
    pub(super) restore: Restore<Rows<K, R, S>>,
    pub(super) kept: Kept<K, R, S>,
}

/// Takes on the next entry of a checkpoint. A `ttl` counts from the times of the restore.
pub(super) type Restore<Rows> = Box<dyn Fn(&mut Rows, &mut Decoder<'_>, Context) -> Result<()>>;

pub(super) enum Kept<K, R, S> {
    InRows(RowPart<K, R>),
    Shared(SaveShared<S>),
}

pub(super) type SaveShared<S> = Box<dyn Fn(&mut S, &mut Snapshot) -> Result<()>>;

/// The part that one state has in each row.
pub struct RowPart<K, R> {
    pub(super) name: String,
    /// Its `ttl`, if that goes by the clock.
    pub(super) ttl: Option<Duration>,
    pub(super) has_namespaces: bool,
    pub(super) save: SaveRow<K, R>,
    pub(super) load: LoadEntry<R>,
    /// The bytes of the allocations that it owns.
    pub(super) heap: Measure<R, usize>,
    pub(super) first_expiry: Measure<R, Timestamp>,
    /// The timers of the whole row.
    pub(super) timers: fn(&mut R, Clock) -> Option<&mut TimerSet>,
}

/// Writes the entries of a row, given its namespace and its key.
type SaveRow<K, R> = Box<dyn Fn(Timestamp, &K, &mut R, EntryWriter<'_>) -> Result<()>>;

/// Decodes an index and a value into a row, which the first entry makes.
type LoadEntry<R> = Box<dyn Fn(&mut Option<R>, &mut Decoder<'_>) -> Result<()>>;

type Measure<R, T> = Box<dyn Fn(&mut R) -> T>;

fn restore<Rows, K: Key, I: Record, V: Record>(
    load: impl Fn(&mut Rows, (K, I, V), Context) -> Result<()> + 'static,
) -> Restore<Rows> {
    Box::new(move |rows, from, times| load(rows, StateDescriptor::entry(from, [false; 3])?, times))
}

impl<K: Key, R: 'static, S: 'static> Binding<K, R, S> {
    /// The state without a key that `pick` finds.
    pub fn shared<H: Handle<false>>(
        pick: fn(&mut S) -> &mut H,
        name: VersionedName<H::Item>,
    ) -> Self {
        let descriptor = StateDescriptor::versioned(name, H::KIND, H::REDISTRIBUTION);
        Self {
            declared: descriptor.declare(),
            restore: restore(move |rows: &mut Rows<K, R, S>, ((), index, item), _| {
                pick(&mut rows.shared).load(index, item, |_| Timestamp::MAX);
                Ok(())
            }),
            kept: Kept::Shared(Box::new(move |shared, snapshot| {
                descriptor.write(snapshot, |to| pick(shared).save(&(), to))
            })),
        }
    }
}

impl<K: Key, R: Row, S: 'static> Binding<K, R, S> {
    /// The handle that `pick` finds in each row.
    pub fn handle<H: Handle>(
        pick: fn(&mut R) -> &mut H,
        name: VersionedName<H::Item>,
        ttl: Option<Ttl>,
    ) -> Self {
        let mut this = Self::part_of_row(
            &StateDescriptor::versioned(name, H::KIND, H::REDISTRIBUTION),
            move |key, row, to| pick(row).save(key, to),
            move |row, index, item, times| {
                let mut expiry = Timestamp::MAX;
                pick(row).load(index, item, |stored| {
                    expiry = ttl.map_or(Timestamp::MAX, |ttl| ttl.restored(stored, times));
                    expiry
                });
                if ttl.is_some_and(|ttl| ttl.clock == Clock::Event) {
                    row.await_expiry(sweep_time(expiry));
                }
            },
            move |row| pick(row).heap_bytes(),
        );
        this.declared.unique = H::UNIQUE;
        if let (Kept::InRows(part), Some(Ttl { clock: Clock::Processing, length, .. })) =
            (&mut this.kept, ttl)
        {
            part.ttl = Some(length);
            part.first_expiry = Box::new(move |row| pick(row).first_expiry());
        }
        this
    }

    /// The entries that `save` makes of each row, and that `load` puts back into one. Timers that `load` sets are
    /// queued. Its times are those of the restore, or all [`Timestamp::MAX`] for a row that comes back from disk.
    pub(crate) fn part_of_row<I: Record, V: Record>(
        descriptor: &StateDescriptor<K, I, V>,
        save: impl Fn(&K, &mut R, &mut Entries<K, I, V>) -> Result<()> + 'static,
        load: impl Fn(&mut R, I, V, Context) + Copy + 'static,
        heap: impl Fn(&mut R) -> usize + 'static,
    ) -> Self {
        let (declared, checks) = (descriptor.declare(), EntryChecks::new());
        let part = RowPart {
            name: declared.spec.name.clone(),
            ttl: None,
            has_namespaces: false,
            save: Box::new(move |_, key, row, to| save(key, row, &mut checks.before(to))),
            load: Box::new(move |row, from| {
                load(row.get_or_insert_default(), from.read()?, from.read()?, Context::END_OF_TIME);
                Ok(())
            }),
            heap: Box::new(heap),
            first_expiry: Box::new(|_| Timestamp::MAX),
            timers: |row, clock| row.timers(clock),
        };
        let restore = restore(move |rows: &mut Rows<K, R, S>, (key, index, value), times| {
            rows.update(key, |_, row, _| {
                load(row, index, value, times);
                Ok(())
            })
        });
        Self { declared, restore, kept: Kept::InRows(part) }
    }
}

impl<K: Key, R: Record> Binding<K, R> {
    /// Each row is one entry.
    pub(crate) fn whole_rows(descriptor: &StateDescriptor<K, (), R>) -> Self {
        Self::records(
            descriptor,
            false,
            |_| (),
            |rows, (key, (), row)| rows.by_key.insert_new(key, row),
        )
    }

    /// Each row of each namespace is one entry, whose index is the namespace in milliseconds.
    pub(crate) fn namespaced_rows(descriptor: &StateDescriptor<K, i64, R>) -> Self {
        Self::records(descriptor, true, Timestamp::as_millis, |rows, (key, millis, row)| {
            let namespace = Timestamp::from_millis(millis);
            rows.by_namespace.entry(namespace).or_default().insert_new(key, row);
        })
    }

    fn records<I: Record>(
        descriptor: &StateDescriptor<K, I, R>,
        has_namespaces: bool,
        index: fn(Timestamp) -> I,
        insert: impl Fn(&mut Rows<K, R, ()>, (K, I, R)) + 'static,
    ) -> Self {
        let (mut declared, checks) = (descriptor.declare(), EntryChecks::<K, I, R>::new());
        declared.unique = Unique::ByIndex;
        let part = RowPart {
            name: declared.spec.name.clone(),
            ttl: None,
            has_namespaces,
            save: Box::new(move |namespace, key, row, to| {
                checks.before(to).put(key, &index(namespace), row)
            }),
            load: Box::new(|row, from| {
                from.read::<I>()?;
                *row = Some(from.read()?);
                Ok(())
            }),
            heap: Box::new(|row| heap_of(row)),
            first_expiry: Box::new(|_| Timestamp::MAX),
            timers: |_, _| None,
        };
        let restore = restore(move |rows, entry, _| {
            insert(rows, entry);
            Ok(())
        });
        Self { declared, restore, kept: Kept::InRows(part) }
    }
}
