//! What the operators have in common that hold records until the watermark has passed them.

use super::LateRecords;
use crate::chain::SideOutput;
use crate::record::Emit;
use crate::schema::Redistribution;
use crate::snapshot::{RestoredState, Snapshot, StateDescriptor};
use crate::spill::heap_of;
use crate::state::{Binding, Clock, KeyedStore, Row, Timeline, TimerRound};
use crate::{Key, Record, Result, Setup, Timestamp};

/// A store whose rows `R` each have one event-time timer, and the count of the records that were too late for it.
pub struct Buffers<K, R> {
    pub(super) store: KeyedStore<K, R>,
    pub(super) late: LateRecords,
}

impl<K: Key, R: Row> Buffers<K, R> {
    pub(super) fn new(bindings: Vec<Binding<K, R>>, setup: &Setup) -> Self {
        Self { store: KeyedStore::new(bindings, setup), late: LateRecords::new(setup) }
    }

    /// Raises the watermark to `time`, and hands `each` the rows whose timers are due, earliest first, with that time.
    pub(super) fn advance(
        &mut self,
        time: Timestamp,
        mut each: impl FnMut(Timestamp, &mut R),
    ) -> Result<()> {
        let mut round = TimerRound::new(Clock::Event, self.store.advance(time), "timer");
        while self.store.fire_next(&mut round, |due, _, row, ()| {
            each(due, row);
            Ok(false)
        })? {}
        Ok(())
    }

    pub(super) fn tick(&mut self) -> Result<()> {
        self.late.report();
        self.store.balance(0)
    }

    pub(super) fn snapshot(&mut self, snapshot: &mut Snapshot) -> Result<()> {
        self.late.snapshot(snapshot);
        self.store.snapshot(snapshot)
    }

    pub(super) fn restore(&mut self, state: &RestoredState) -> Result<()> {
        self.late.restore(state);
        self.store.restore(state)
    }
}

/// Sends a late `record` with that `time` to the side output for those.
#[cold]
pub(super) fn set_aside<T: Record>(late: &mut SideOutput<T>, time: Timestamp, record: T) {
    late.at(time);
    late.emit(record);
}

/// The state `name` of that `kind`, which has the records that `pick` finds. The index of an entry is its timestamp.
pub(super) fn timeline_state<K: Key, R: Row, T: Record>(
    (name, kind): (&'static str, &str),
    pick: fn(&mut R) -> &mut Timeline<T>,
    reschedule: impl Fn(&mut R) + Copy + 'static,
) -> Binding<K, R> {
    Binding::part_of_row(
        &StateDescriptor::new(name, kind, Redistribution::Keyed),
        move |key, row, to| {
            pick(row).iter().try_for_each(|(time, record)| to.put(key, &time.as_millis(), record))
        },
        move |row, millis, record, _| {
            pick(row).insert(Timestamp::from_millis(millis), record);
            reschedule(row);
        },
        move |row| pick(row).heap_bytes(heap_of),
    )
}

/// The hooks of a [`Logic`](crate::chain::Logic) whose instance has its [`Buffers`] in the field `buffers`.
macro_rules! buffering_hooks {
    () => {
        const SIDE_NAMES: &'static [&'static str] = &["late"];

        fn restore<N>(
            call: Call<'_, Self, N>,
            state: &$crate::snapshot::RestoredState,
        ) -> Result<()> {
            call.instance.buffers.restore(state)
        }

        fn end_key<N: Stage<In = Self::Out>>(
            call: Call<'_, Self, N>,
            watermark: Timestamp,
        ) -> Result<()> {
            let Call { instance, out, sides } = call;
            Self::on_watermark(Call { instance, out, sides }, watermark)?;
            instance.buffers.store.end_key()
        }

        fn on_tick<N>(call: Call<'_, Self, N>, _: Timestamp) -> Result<()> {
            call.instance.buffers.tick()
        }

        fn snapshot(
            this: &mut Self::Instance,
            snapshot: &mut $crate::snapshot::Snapshot,
        ) -> Result<()> {
            this.buffers.snapshot(snapshot)
        }

        fn state_size(this: &mut Self::Instance) -> StateSize {
            this.buffers.store.size()
        }
    };
}

pub(super) use buffering_hooks;
