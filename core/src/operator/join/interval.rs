//! Pairs records whose timestamps lie within an interval of each other.

use std::marker::PhantomData;

use derive_where::derive_where;

use super::Either;
use crate::chain::{Call, Logic, Process, Stage};
use crate::key::Selector;
use crate::operator::buffered::{Buffers, buffering_hooks, set_aside};
use crate::record::{Chunk, Emit};
use crate::rules::Hints;
use crate::schema::Redistribution;
use crate::snapshot::{DeclaredState, StateDescriptor};
use crate::spill::heap_of;
use crate::state::{Binding, Clock, KeyedStore, Row, Timeline, TimerSet};
use crate::task::StateSize;
use crate::{Key, Parameter, Record, Result, Setup, Timestamp};

/// The least and the most milliseconds from a record to its partners.
type Gap = (i64, i64);

/// Joins records `A` and `B`, keyed by `SA` and `SB`, into records `U` with the closure `F`. `LEFT` and `RIGHT` say
/// whether the records of that side are also given to `F` alone, if they have had no partner.
#[derive_where(Clone; SA, SB, F)]
pub struct IntervalJoin<A, B, SA, SB, F, U, const LEFT: bool, const RIGHT: bool> {
    selectors: (SA, SB),
    function: F,
    /// The gap from a left record to its partners, and that from a right one.
    gaps: [Gap; 2],
    types: PhantomData<fn(A, B) -> U>,
}

/// The closure of the form of the join that `LEFT` and `RIGHT` name.
pub trait Pairing<A, B, U, const LEFT: bool, const RIGHT: bool>: Parameter {
    /// Calls it, unless a record is missing that it needs.
    fn pair(&mut self, left: Option<&A>, right: Option<&B>) -> Option<U>;
}

macro_rules! pairings {
    ($($left_outer:literal $right_outer:literal $parameters:tt |$left:ident, $right:ident| $arguments:tt;)*) => {$(
        impl<A, B, U, F: FnMut $parameters -> U + Parameter> Pairing<A, B, U, $left_outer, $right_outer> for F {
            #[inline]
            fn pair(&mut self, $left: Option<&A>, $right: Option<&B>) -> Option<U> {
                Some(self $arguments)
            }
        }
    )*};
}

pairings! {
    false false (&A, &B) |left, right| (left?, right?);
    true false (&A, Option<&B>) |left, right| (left?, right);
    false true (Option<&A>, &B) |left, right| (left, right?);
    true true (Option<&A>, Option<&B>) |left, right| (left, right);
}

/// One subtask of an [`IntervalJoin`].
pub struct OpenJoin<A, B, SA: Selector<A>, SB, F> {
    selectors: (SA, SB),
    function: F,
    gaps: [Gap; 2],
    buffers: Buffers<SA::Key, Sides<A, B>>,
}

/// The records of one key that a record of the other side may yet match.
#[derive_where(Default)]
struct Sides<A, B> {
    left: Timeline<Held<A>>,
    right: Timeline<Held<B>>,
    /// Set for when the first of them expires.
    timer: TimerSet,
}

struct Held<T> {
    record: T,
    /// Whether it is to be emitted alone, since its side is outer and it has had no partner.
    is_unmatched: bool,
}

impl<A: 'static, B: 'static> Row for Sides<A, B> {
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

impl<A, B> Sides<A, B> {
    fn reschedule(&mut self, gaps: [Gap; 2]) {
        let expiries = [first_expiry(&self.left, gaps[0]), first_expiry(&self.right, gaps[1])];
        self.timer.reset(expiries.into_iter().flatten().min());
    }
}

/// The watermark at which the oldest record can have no more partners.
fn first_expiry<T>(side: &Timeline<T>, (_, most): Gap) -> Option<Timestamp> {
    side.first().map(|(time, _)| time.shifted(most))
}

/// Drops the records that expire by `watermark`, and hands `alone` the unmatched ones with the time of their result.
fn expire<T>(
    side: &mut Timeline<Held<T>>,
    (_, most): Gap,
    watermark: Timestamp,
    mut alone: impl FnMut(Timestamp, &T),
) {
    while let Some((time, held)) = side.pop_first_if(|time, _| time.shifted(most) <= watermark) {
        if held.is_unmatched {
            alone(time.shifted(most.max(0)), &held.record);
        }
    }
}

/// The records of one side that are unmatched, or the others. The index of an entry is its record's timestamp.
fn side_state<K: Key, A: 'static, B: 'static, T: Record>(
    (name, is_unmatched): (&'static str, bool),
    pick: fn(&mut Sides<A, B>) -> &mut Timeline<Held<T>>,
    gaps: [Gap; 2],
) -> Binding<K, Sides<A, B>> {
    Binding::part_of_row(
        &StateDescriptor::new(name, "records of an interval join", Redistribution::Keyed),
        move |key, row, to| {
            let mut own = pick(row).iter().filter(|(_, held)| held.is_unmatched == is_unmatched);
            own.try_for_each(|(time, held)| to.put(key, &time.as_millis(), &held.record))
        },
        move |row, millis, record, _| {
            pick(row).insert(Timestamp::from_millis(millis), Held { record, is_unmatched });
            row.reschedule(gaps);
        },
        move |row| if is_unmatched { 0 } else { pick(row).heap_bytes(|it| heap_of(&it.record)) },
    )
}

impl<A: Record, B: Record, SA, SB, F, U, const LEFT: bool, const RIGHT: bool>
    IntervalJoin<A, B, SA, SB, F, U, LEFT, RIGHT>
{
    pub(crate) fn new(selectors: (SA, SB), function: F, (least, most): Gap) -> Self {
        let gaps = [(least, most), (most.saturating_neg(), least.saturating_neg())];
        Self { selectors, function, gaps, types: PhantomData }
    }

    fn bindings<K: Key>(&self) -> Vec<Binding<K, Sides<A, B>>> {
        let left = |state| side_state(state, |row| &mut row.left, self.gaps);
        let right = |state| side_state(state, |row| &mut row.right, self.gaps);
        let mut all = vec![left(("left", false)), right(("right", false))];
        all.extend(LEFT.then(|| left(("unmatched left", true))));
        all.extend(RIGHT.then(|| right(("unmatched right", true))));
        all
    }
}

impl<A: Record, B: Record, SA, SB, F, U: Record, const LEFT: bool, const RIGHT: bool> Logic
    for IntervalJoin<A, B, SA, SB, F, U, LEFT, RIGHT>
where
    SA: Selector<A>,
    SB: Parameter,
    F: Pairing<A, B, U, LEFT, RIGHT>,
{
    type Out = U;
    type Sides = (Either<A, B>,);
    type Instance = OpenJoin<A, B, SA, SB, F>;
    const HINTS: Hints<'static> = Hints::named(match (LEFT, RIGHT) {
        (false, false) => "interval_join",
        (true, false) => "left_interval_join",
        (false, true) => "right_interval_join",
        (true, true) => "full_interval_join",
    });

    buffering_hooks!();

    fn states(&self) -> Vec<DeclaredState> {
        KeyedStore::declare(self.bindings::<SA::Key>())
    }

    fn open(self, setup: &Setup) -> Result<Self::Instance> {
        let buffers = Buffers::new(self.bindings(), setup);
        Ok(OpenJoin {
            selectors: self.selectors,
            function: self.function,
            gaps: self.gaps,
            buffers,
        })
    }

    fn on_watermark<N: Stage<In = U>>(call: Call<'_, Self, N>, time: Timestamp) -> Result<()> {
        let Call { instance: OpenJoin { function, gaps, buffers, .. }, out, .. } = call;
        let mut emit = |time, left: Option<&A>, right: Option<&B>| {
            out.at(time);
            if let Some(result) = function.pair(left, right) {
                out.emit(result);
            }
        };
        buffers.advance(time, |due, row| {
            let until = due.max(time);
            expire(&mut row.left, gaps[0], until, |time, left| emit(time, Some(left), None));
            expire(&mut row.right, gaps[1], until, |time, right| emit(time, None, Some(right)));
            row.reschedule(*gaps);
        })
    }

    /// An inner join has emitted every pair already. Its records stay, since a job that is drained may go on.
    fn finish<N: Stage<In = U>>(call: Call<'_, Self, N>) -> Result<()> {
        if LEFT || RIGHT { Self::on_watermark(call, Timestamp::MAX) } else { Ok(()) }
    }
}

macro_rules! inputs {
    ($($record:ident $position:tt $tag:ident $is_outer:ident: $own:ident, $others:ident, |$new:ident, $old:ident| $pair:tt;)*) => {$(
        impl<A: Record, B: Record, SA, SB, F, U: Record, const LEFT: bool, const RIGHT: bool> Process<$record, $position>
            for IntervalJoin<A, B, SA, SB, F, U, LEFT, RIGHT>
        where
            SA: Selector<A>,
            SB: Selector<B, Key = SA::Key>,
            F: Pairing<A, B, U, LEFT, RIGHT>,
        {
            fn process<N: Stage<In = U>>(call: Call<'_, Self, N>, chunk: &mut Chunk<$record>) -> Result<()> {
                let Call { instance: OpenJoin { selectors, function, gaps, buffers }, out, sides } = call;
                let (Buffers { store, late }, (least, most)) = (buffers, gaps[$position]);
                let watermark = store.watermark();
                store.visit_timed(chunk, &selectors.$position, |_, row, time, record| {
                    // As in Flink, an inner join still takes a record at the watermark itself. An outer one may have
                    // reported its partner as unmatched.
                    let deadline = time.shifted((!LEFT && !RIGHT).into());
                    if deadline <= watermark {
                        late.count(time, deadline, watermark);
                        set_aside(&mut sides.0, time, Either::$tag(record));
                        return Ok(());
                    }
                    let (mut is_unmatched, last) = ($is_outer, time.shifted(most));
                    for (other_time, other) in row.$others.since_mut(time.shifted(least)).take_while(|it| it.0 <= last) {
                        (is_unmatched, other.is_unmatched) = (false, false);
                        let ($new, $old) = (Some(&record), Some(&other.record));
                        out.at(time.max(other_time));
                        if let Some(result) = function.pair $pair {
                            out.emit(result);
                        }
                    }
                    row.$own.insert(time, Held { record, is_unmatched });
                    row.reschedule(*gaps);
                    Ok(())
                })?;
                late.report();
                Ok(())
            }
        }
    )*};
}

inputs! {
    A 0 Left LEFT: left, right, |new, old| (new, old);
    B 1 Right RIGHT: right, left, |new, old| (old, new);
}
