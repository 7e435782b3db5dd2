//! Pairs each left record with the latest right one at or before its time.

use std::marker::PhantomData;

use derive_where::derive_where;

use super::Either;
use crate::chain::{Call, Logic, Process, Stage};
use crate::key::Selector;
use crate::operator::buffered::{Buffers, buffering_hooks, set_aside, timeline_state};
use crate::record::{Chunk, Emit};
use crate::rules::Hints;
use crate::snapshot::DeclaredState;
use crate::state::{Binding, Clock, KeyedStore, Row, Timeline, TimerSet};
use crate::task::StateSize;
use crate::{Key, Parameter, Record, Result, Setup, Timestamp};

/// Joins records `A` with versions `B`, keyed by `SA` and `SB`, into records `U` with the closure `F`.
#[derive_where(Clone; SA, SB, F)]
pub struct AsOfJoin<A, B, SA, SB, F, U> {
    selectors: (SA, SB),
    function: F,
    types: PhantomData<fn(A, B) -> U>,
}

impl<A, B, SA, SB, F, U> AsOfJoin<A, B, SA, SB, F, U> {
    pub(crate) fn new(selectors: (SA, SB), function: F) -> Self {
        Self { selectors, function, types: PhantomData }
    }
}

/// One subtask of an [`AsOfJoin`].
pub struct OpenAsOfJoin<A, B, SA: Selector<A>, SB, F> {
    selectors: (SA, SB),
    function: F,
    buffers: Buffers<SA::Key, History<A, B>>,
}

/// The versions of one key from the current one on, and the records that wait to learn which is theirs.
#[derive_where(Default)]
struct History<A, B> {
    waiting: Timeline<A>,
    versions: Timeline<B>,
    timer: TimerSet,
}

impl<A: 'static, B: 'static> Row for History<A, B> {
    fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.versions.is_empty()
    }

    fn timers(&mut self, clock: Clock) -> Option<&mut TimerSet> {
        (clock == Clock::Event).then_some(&mut self.timer)
    }

    fn size(&mut self) -> StateSize {
        StateSize { entries: self.waiting.len() + self.versions.len(), timers: 0 }
    }
}

impl<A, B> History<A, B> {
    /// The time from which nothing needs the first version.
    fn first_superseded(&self) -> Option<Timestamp> {
        self.versions.iter().nth(1).map(|(time, _)| time)
    }

    fn reschedule(&mut self) {
        let first = self.waiting.first().map(|(time, _)| time);
        self.timer.reset(first.into_iter().chain(self.first_superseded()).min());
    }
}

fn bindings<K: Key, A: Record, B: Record>() -> Vec<Binding<K, History<A, B>>> {
    const KIND: &str = "records of an as-of join";
    vec![
        timeline_state(("left", KIND), |row| &mut row.waiting, History::reschedule),
        timeline_state(("right", KIND), |row| &mut row.versions, History::reschedule),
    ]
}

impl<A: Record, B: Record, SA: Selector<A>, SB: Parameter, F, U: Record> Logic
    for AsOfJoin<A, B, SA, SB, F, U>
where
    F: FnMut(&A, Option<&B>) -> U + Parameter,
{
    type Out = U;
    type Sides = (Either<A, B>,);
    type Instance = OpenAsOfJoin<A, B, SA, SB, F>;
    const HINTS: Hints<'static> = Hints::named("as_of_join");

    buffering_hooks!();

    fn states(&self) -> Vec<DeclaredState> {
        KeyedStore::declare(bindings::<SA::Key, A, B>())
    }

    fn open(self, setup: &Setup) -> Result<Self::Instance> {
        let Self { selectors, function, .. } = self;
        Ok(OpenAsOfJoin { selectors, function, buffers: Buffers::new(bindings(), setup) })
    }

    fn on_watermark<N: Stage<In = U>>(call: Call<'_, Self, N>, time: Timestamp) -> Result<()> {
        let Call { instance: OpenAsOfJoin { function, buffers, .. }, out, .. } = call;
        buffers.advance(time, |due, row| {
            while row.first_superseded().is_some_and(|time| time <= due) {
                row.versions.pop_first_if(|_, _| true);
            }
            let version = row.versions.first().filter(|(time, _)| *time <= due);
            out.at(due);
            while let Some((_, record)) = row.waiting.pop_first_if(|time, _| time <= due) {
                out.emit(function(&record, version.map(|(_, version)| version)));
            }
            row.reschedule();
        })
    }
}

impl<A: Record, B: Record, SA: Selector<A>, SB: Parameter, F, U: Record> Process<A, 0>
    for AsOfJoin<A, B, SA, SB, F, U>
where
    F: FnMut(&A, Option<&B>) -> U + Parameter,
{
    fn process<N>(call: Call<'_, Self, N>, chunk: &mut Chunk<A>) -> Result<()> {
        let OpenAsOfJoin { selectors, buffers: Buffers { store, late }, .. } = call.instance;
        let watermark = store.watermark();
        store.visit_timed(chunk, &selectors.0, |_, row, time, record| {
            if time <= watermark {
                late.count(time, time, watermark);
                set_aside(&mut call.sides.0, time, Either::Left(record));
            } else {
                row.waiting.insert(time, record);
                row.timer.lower(time);
            }
            Ok(())
        })?;
        late.report();
        Ok(())
    }
}

impl<A: Record, B: Record, SA: Selector<A>, SB, F, U: Record> Process<B, 1>
    for AsOfJoin<A, B, SA, SB, F, U>
where
    SB: Selector<B, Key = SA::Key>,
    F: FnMut(&A, Option<&B>) -> U + Parameter,
{
    fn process<N>(call: Call<'_, Self, N>, chunk: &mut Chunk<B>) -> Result<()> {
        let OpenAsOfJoin { selectors, buffers: Buffers { store, late }, .. } = call.instance;
        let watermark = store.watermark();
        store.visit_timed(chunk, &selectors.1, |_, row, time, version| {
            if time <= watermark {
                late.count(time, time, watermark);
            }
            // A late version still serves the records to come, unless the job has asked for it.
            if time <= watermark && late.are_split_off() {
                set_aside(&mut call.sides.0, time, Either::Right(version));
            } else {
                row.versions.insert(time, version);
                row.reschedule();
            }
            Ok(())
        })?;
        late.report();
        Ok(())
    }
}
