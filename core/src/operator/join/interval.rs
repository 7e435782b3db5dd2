//! Pairs records whose timestamps lie within an interval of each other.

use std::marker::PhantomData;

use derive_where::derive_where;

use super::Either;
use crate::chain::{Call, Logic, Process, Stage};
use crate::key::Selector;
use crate::operator::LateRecords;
use crate::record::{Chunk, Emit};
use crate::rules::Hints;
use crate::schema::Redistribution;
use crate::snapshot::{DeclaredState, RestoredState, Snapshot, StateDescriptor};
use crate::spill::heap_of;
use crate::state::{Binding, Clock, KeyedStore, Row, Timeline, TimerRound, TimerSet};
use crate::task::StateSize;
use crate::{Key, Parameter, Record, Result, Setup, Timestamp};

/// The least and the most milliseconds from a record to its partners.
type Gap = (i64, i64);

/// Joins records `A` and `B`, keyed by `SA` and `SB`, into records `U` with the closure `F`.
#[derive_where(Clone; SA, SB, F)]
pub struct IntervalJoin<A, B, SA, SB, F, U> {
    selectors: (SA, SB),
    function: F,
    /// The gap from a left record to its partners, and that from a right one.
    gaps: [Gap; 2],
    types: PhantomData<fn(A, B) -> U>,
}

impl<A, B, SA, SB, F, U> IntervalJoin<A, B, SA, SB, F, U> {
    pub(crate) fn new(selectors: (SA, SB), function: F, (least, most): Gap) -> Self {
        let gaps = [(least, most), (most.saturating_neg(), least.saturating_neg())];
        Self { selectors, function, gaps, types: PhantomData }
    }
}

/// One subtask of an [`IntervalJoin`].
pub struct OpenJoin<A, B, SA: Selector<A>, SB, F, U> {
    join: IntervalJoin<A, B, SA, SB, F, U>,
    store: KeyedStore<SA::Key, Buffers<A, B>>,
    late_records: LateRecords,
}

/// The records of one key that a record of the other side may yet match.
#[derive_where(Default)]
struct Buffers<A, B> {
    left: Timeline<A>,
    right: Timeline<B>,
    /// Set for when the first of them expires.
    timer: TimerSet,
}

impl<A: 'static, B: 'static> Row for Buffers<A, B> {
    fn is_empty(&self) -> bool {
        self.left.is_empty() && self.right.is_empty()
    }

    fn timers(&mut self, clock: Clock) -> Option<&mut TimerSet> {
        (clock == Clock::Event).then_some(&mut self.timer)
    }

    /// A key counts once for each side on which it has records.
    fn size(&mut self) -> StateSize {
        StateSize { entries: self.left.len().min(1) + self.right.len().min(1), timers: 0 }
    }
}

impl<A, B> Buffers<A, B> {
    fn reschedule(&mut self, gaps: [Gap; 2]) {
        let expiries = [first_expiry(&self.left, gaps[0]), first_expiry(&self.right, gaps[1])];
        self.timer.reset(expiries.into_iter().flatten().min());
    }
}

/// The watermark at which the oldest record can have no more partners.
fn first_expiry<T>(buffer: &Timeline<T>, (_, most): Gap) -> Option<Timestamp> {
    buffer.first().map(|(time, _)| time.shifted(most))
}

fn expire<T>(buffer: &mut Timeline<T>, (_, most): Gap, watermark: Timestamp) {
    while buffer.pop_first_if(|time, _| time.shifted(most) <= watermark).is_some() {}
}

/// The records of `others` that lie within `gap` of `time`.
fn partners<T>(
    others: &Timeline<T>,
    time: Timestamp,
    gap: Gap,
) -> impl Iterator<Item = (Timestamp, &T)> {
    others.since(time.shifted(gap.0)).take_while(move |(other, _)| *other <= time.shifted(gap.1))
}

fn bindings<K: Key, A: Record, B: Record>(gaps: [Gap; 2]) -> Vec<Binding<K, Buffers<A, B>>> {
    vec![side("left", |row| &mut row.left, gaps), side("right", |row| &mut row.right, gaps)]
}

/// The state of one side. The index of an entry is its record's timestamp.
fn side<K: Key, A: 'static, B: 'static, T: Record>(
    name: &'static str,
    pick: fn(&mut Buffers<A, B>) -> &mut Timeline<T>,
    gaps: [Gap; 2],
) -> Binding<K, Buffers<A, B>> {
    Binding::part_of_row(
        &StateDescriptor::new(name, "records of an interval join", Redistribution::Keyed),
        move |key, row, to| {
            pick(row).iter().try_for_each(|(time, record)| to.put(key, &time.as_millis(), record))
        },
        move |row, millis, record, _| {
            pick(row).insert(Timestamp::from_millis(millis), record);
            row.reschedule(gaps);
        },
        move |row| pick(row).heap_bytes(heap_of),
    )
}

impl<A: Record, B: Record, SA: Selector<A>, SB: Parameter, F: Parameter, U: Record> Logic
    for IntervalJoin<A, B, SA, SB, F, U>
{
    type Out = U;
    type Sides = (Either<A, B>,);
    type Instance = OpenJoin<A, B, SA, SB, F, U>;
    const HINTS: Hints<'static> = Hints::named("interval_join");
    const SIDE_NAMES: &'static [&'static str] = &["late"];

    fn states(&self) -> Vec<DeclaredState> {
        KeyedStore::declare(bindings::<SA::Key, A, B>(self.gaps))
    }

    fn open(self, setup: &Setup) -> Result<Self::Instance> {
        let store = KeyedStore::new(bindings(self.gaps), setup);
        Ok(OpenJoin { join: self, store, late_records: LateRecords::new(setup) })
    }

    fn restore<N>(call: Call<'_, Self, N>, state: &RestoredState) -> Result<()> {
        call.instance.late_records.restore(state);
        call.instance.store.restore(state)
    }

    fn on_watermark<N>(call: Call<'_, Self, N>, time: Timestamp) -> Result<()> {
        let (store, gaps) = (&mut call.instance.store, call.instance.join.gaps);
        let mut round = TimerRound::new(Clock::Event, time, "expiry");
        store.advance(time);
        while store.fire_next(&mut round, |_, _, row, ()| {
            expire(&mut row.left, gaps[0], time);
            expire(&mut row.right, gaps[1], time);
            row.reschedule(gaps);
            Ok(false)
        })? {}
        Ok(())
    }

    fn end_key<N: Stage<In = U>>(call: Call<'_, Self, N>, watermark: Timestamp) -> Result<()> {
        let Call { instance, out, sides } = call;
        if watermark < Timestamp::MAX {
            Self::on_watermark(Call { instance, out, sides }, watermark)?;
        }
        instance.store.end_key()
    }

    fn on_tick<N>(call: Call<'_, Self, N>, _: Timestamp) -> Result<()> {
        call.instance.late_records.report();
        call.instance.store.balance()
    }

    fn snapshot(this: &mut Self::Instance, snapshot: &mut Snapshot) -> Result<()> {
        this.late_records.snapshot(snapshot);
        this.store.snapshot(snapshot)
    }

    fn state_size(this: &mut Self::Instance) -> StateSize {
        this.store.size()
    }

    /// Every pair has been emitted already. The records stay, since a job that is drained may go on.
    fn finish<N>(_: Call<'_, Self, N>) -> Result<()> {
        Ok(())
    }
}

macro_rules! inputs {
    ($($record:ident $position:tt $tag:ident: $own:ident, $others:ident, |$new:ident, $old:ident| $pair:tt;)*) => {$(
        impl<A: Record, B: Record, SA, SB, F, U: Record> Process<$record, $position> for IntervalJoin<A, B, SA, SB, F, U>
        where
            SA: Selector<A>,
            SB: Selector<B, Key = SA::Key>,
            F: FnMut(&A, &B) -> U + Parameter,
        {
            fn process<N: Stage<In = U>>(call: Call<'_, Self, N>, chunk: &mut Chunk<$record>) -> Result<()> {
                let Call { instance: OpenJoin { join, store, late_records }, out, sides: (late,) } = call;
                let watermark = store.watermark();
                store.visit_timed(chunk, &join.selectors.$position, |_, row, time, record| {
                    // As in Flink, a record at the watermark itself is still joined.
                    if time < watermark {
                        late_records.count(time, time.shifted(1), watermark);
                        late.at(time);
                        late.emit(Either::$tag(record));
                        return Ok(());
                    }
                    for (other_time, $old) in partners(&row.$others, time, join.gaps[$position]) {
                        let $new = &record;
                        out.at(time.max(other_time));
                        out.emit((join.function) $pair);
                    }
                    row.$own.insert(time, record);
                    row.reschedule(join.gaps);
                    Ok(())
                })?;
                late_records.report();
                Ok(())
            }
        }
    )*};
}

inputs! {
    A 0 Left: left, right, |new, old| (new, old);
    B 1 Right: right, left, |new, old| (old, new);
}
