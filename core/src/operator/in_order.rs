//! Puts each key's records into the order of event time, and may drop those that repeat an earlier one.

use std::marker::PhantomData;
use std::time::Duration;

use derive_where::derive_where;

use super::buffered::{Buffers, buffering_hooks, set_aside, timeline_state};
use crate::chain::{Call, Logic, Process, Stage};
use crate::key::Selector;
use crate::record::{Chunk, Emit};
use crate::rules::Hints;
use crate::schema::Redistribution;
use crate::snapshot::{DeclaredState, StateDescriptor, ValuePaths};
use crate::state::{Binding, Clock, KeyedStore, Row, Timeline, TimerSet};
use crate::task::{Signal, StateSize};
use crate::time::Mark;
use crate::{Key, Record, Result, Setup, Timestamp};

/// The operator of `sort_by_time`, or of `deduplicate` if it `DEDUPLICATES`, over records `T` that are keyed by `S`.
#[derive_where(Clone; S)]
pub struct InOrder<T, S, const DEDUPLICATES: bool> {
    selector: S,
    /// For how many milliseconds after a record the others of its key are dropped.
    span: i64,
    records: PhantomData<fn(T)>,
}

/// One subtask of an [`InOrder`].
pub struct OpenInOrder<T, S: Selector<T>> {
    selector: S,
    span: i64,
    buffers: Buffers<S::Key, Waiting<T>>,
    /// Whether it sends a watermark ahead of each record, so that the next operator's timers fall between them.
    orders_timers: bool,
    /// How far those watermarks may get ahead of the peak at the end of the input.
    lead: Duration,
}

/// The records of one key that an earlier one may still overtake.
#[derive_where(Default)]
struct Waiting<T> {
    records: Timeline<T>,
    /// The time of the last record that `deduplicate` has let pass, until its span is over.
    passed: Option<Timestamp>,
    timer: TimerSet,
}

impl<T: 'static> Row for Waiting<T> {
    fn is_empty(&self) -> bool {
        self.records.is_empty() && self.passed.is_none()
    }

    fn timers(&mut self, clock: Clock) -> Option<&mut TimerSet> {
        (clock == Clock::Event).then_some(&mut self.timer)
    }

    fn size(&mut self) -> StateSize {
        StateSize { entries: self.records.len() + self.passed.iter().len(), timers: 0 }
    }
}

impl<T> Waiting<T> {
    fn is_repeat(&self, time: Timestamp, span: i64) -> bool {
        self.passed.is_some_and(|passed| (passed..passed.shifted(span)).contains(&time))
    }

    fn reschedule(&mut self, span: i64) {
        let first = self.records.first().map(|(time, _)| time);
        self.timer.reset(first.or(self.passed.map(|passed| passed.shifted(span - 1))));
    }
}

impl<T: Record, S: Selector<T>, const DEDUPLICATES: bool> InOrder<T, S, DEDUPLICATES> {
    pub(crate) fn new(selector: S, span: i64) -> Self {
        Self { selector, span, records: PhantomData }
    }

    fn bindings(&self) -> Vec<Binding<S::Key, Waiting<T>>> {
        let span = self.span;
        let waiting = timeline_state(
            ("waiting", "records that wait for the watermark"),
            |row: &mut Waiting<T>| &mut row.records,
            move |row| row.reschedule(span),
        );
        [waiting].into_iter().chain(DEDUPLICATES.then(|| passed_state(span))).collect()
    }
}

fn passed_state<K: Key, T: 'static>(span: i64) -> Binding<K, Waiting<T>> {
    let state =
        StateDescriptor::new("passed", "the time of the last record", Redistribution::Keyed);
    Binding::part_of_row(
        &state.with_user_values(ValuePaths::default()),
        |key, row: &mut Waiting<T>, to| {
            row.passed.iter().try_for_each(|time| to.put(key, &(), &time.as_millis()))
        },
        move |row, (), millis, _| {
            row.passed = Some(Timestamp::from_millis(millis));
            row.reschedule(span);
        },
        |_| 0,
    )
}

impl<T: Record, S: Selector<T>, const DEDUPLICATES: bool> Logic for InOrder<T, S, DEDUPLICATES> {
    type Out = T;
    type Sides = (T,);
    type Instance = OpenInOrder<T, S>;
    const HINTS: Hints<'static> =
        Hints::named(if DEDUPLICATES { "deduplicate" } else { "sort_by_time" });

    buffering_hooks!();

    fn states(&self) -> Vec<DeclaredState> {
        KeyedStore::declare(self.bindings())
    }

    fn open(self, setup: &Setup) -> Result<Self::Instance> {
        let policy = &setup.context.policy;
        Ok(OpenInOrder {
            buffers: Buffers::new(self.bindings(), setup),
            selector: self.selector,
            span: self.span,
            orders_timers: policy.orders_timers && !setup.context.is_batch(),
            lead: policy.watermark_lag.filter(|_| policy.orders_timers).unwrap_or_default(),
        })
    }

    /// With a peak beyond all records, the time of every subtask ends alike, whichever keys it has.
    fn on_mark<N: Stage<In = T>>(call: Call<'_, Self, N>, mark: Mark) -> Result<Option<Mark>> {
        match mark {
            Mark::Peak(time) => Ok(Some(Mark::Peak(time + call.instance.lead))),
            Mark::Watermark(time) => Self::on_watermark(call, time).map(|()| Some(mark)),
            _ => Ok(Some(mark)),
        }
    }

    fn on_watermark<N: Stage<In = T>>(call: Call<'_, Self, N>, time: Timestamp) -> Result<()> {
        let Call { instance: OpenInOrder { span, buffers, orders_timers, .. }, out, .. } = call;
        let mut announced = Timestamp::MIN;
        buffers.advance(time, |due, row| {
            if *orders_timers && std::mem::replace(&mut announced, due) < due {
                out.send_signal(Signal::Mark(Mark::Watermark(due.shifted(-1))));
            }
            out.at(due);
            while let Some((_, record)) = row.records.pop_first_if(|time, _| time <= due) {
                if !row.is_repeat(due, *span) {
                    row.passed = DEDUPLICATES.then_some(due);
                    out.emit(record);
                }
            }
            if time < Timestamp::MAX {
                row.passed.take_if(|passed| passed.shifted(*span - 1) <= due);
            }
            // The end of the input forgets nothing, since a job that has been drained may go on.
            if time < Timestamp::MAX || !row.records.is_empty() {
                row.reschedule(*span);
            }
        })
    }
}

impl<T: Record, S: Selector<T>, const DEDUPLICATES: bool> Process<T>
    for InOrder<T, S, DEDUPLICATES>
{
    fn process<N>(call: Call<'_, Self, N>, chunk: &mut Chunk<T>) -> Result<()> {
        let OpenInOrder { selector, span, buffers: Buffers { store, late }, .. } = call.instance;
        let watermark = store.watermark();
        store.visit_timed(chunk, selector, |_, row, time, record| {
            if row.is_repeat(time, *span) {
                // A copy that is known for one is not late, however long it has taken.
            } else if time <= watermark {
                late.count(time, time, watermark);
                set_aside(&mut call.sides.0, time, record);
            } else {
                row.records.insert(time, record);
                row.timer.lower(time);
            }
            Ok(())
        })?;
        late.report();
        Ok(())
    }
}
