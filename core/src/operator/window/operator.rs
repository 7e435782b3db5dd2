//! Windows as an operator: their clocks, and their way into a checkpoint.

use std::marker::PhantomData;
use std::mem::needs_drop;
use std::rc::Rc;

use derive_where::derive_where;

use super::combiner::{Partial, WindowCombiner};
use super::session_combiner::SessionCombiner;
use super::{Assigner, Domain, WindowContext, WindowFunction, WindowOptions, Windowing};
use crate::chain::{Call, Logic, Process, Stage};
use crate::exchange::{Batch, Combiner, Holding, OutputEdge};
use crate::key::Selector;
use crate::operator::LateRecords;
use crate::record::Chunk;
use crate::rules::Hints;
use crate::snapshot::{DeclaredState, RestoredState, Snapshot};
use crate::state::{Binding, KeyedStore};
use crate::task::{OperatorContext, StateSize};
use crate::{Record, Result, Setup, Timestamp};

/// The function `F` in the windows `W`, over records `T` that are keyed by `S`.
#[derive_where(Clone; F, S, W)]
pub struct WindowOperator<T, F, S, W> {
    pub(crate) function: F,
    pub(crate) selector: S,
    pub(crate) windows: W,
    pub(crate) options: WindowOptions<T>,
}

type WindowingOf<T, F, S, W> = <W as Assigner<T>>::Windowing<<S as Selector<T>>::Key, F>;
type RowOf<T, F, S, W> = <WindowingOf<T, F, S, W> as Windowing<T, <S as Selector<T>>::Key, F>>::Row;

/// One subtask of a [`WindowOperator`].
///
/// In processing time, the watermark of its store follows the clock.
pub struct OpenWindows<T, F: WindowFunction<T, S::Key>, S: Selector<T>, W: Assigner<T>> {
    windowing: WindowingOf<T, F, S, W>,
    store: KeyedStore<S::Key, RowOf<T, F, S, W>>,
    selector: S,
    function: F::Instance,
    options: WindowOptions<T>,
    late_records: LateRecords,
    context: Rc<OperatorContext>,
    /// For a join: the allocation in which the records of both inputs are tagged.
    pub(crate) tagged: Chunk<T>,
}

impl<T: Record, F: WindowFunction<T, S::Key>, S: Selector<T>, W: Assigner<T>>
    WindowOperator<T, F, S, W>
{
    fn binding(&self) -> Binding<S::Key, RowOf<T, F, S, W>> {
        let clock = match self.options.domain {
            Domain::Event => "event-time ",
            Domain::Processing => "processing-time ",
            Domain::Neither => "",
        };
        self.windows.windowing::<S::Key, F>().binding(clock, self.options.lateness)
    }
}

impl<T: Record, F: WindowFunction<T, S::Key>, S: Selector<T>, W: Assigner<T>, N: Stage<In = F::Out>>
    Call<'_, WindowOperator<T, F, S, W>, N>
{
    /// Raises the watermark to `time`, and then adds any `records`.
    fn advance_and_add(&mut self, time: Timestamp, records: Option<&mut Chunk<T>>) -> Result<()> {
        let domain = self.instance.options.domain;
        let OpenWindows { windowing, store, selector, .. } = self.instance;
        let (previous, watermark) = (store.watermark(), store.advance(time));
        let late_records = &mut self.instance.late_records;
        let mut context = WindowContext {
            function: &mut self.instance.function,
            options: self.instance.options,
            watermark,
            operator: &self.instance.context,
            out: self.out,
            late: &mut self.sides.0,
            is_strict: domain == Domain::Event && !late_records.are_accepted(),
            late_records,
            key: PhantomData,
        };
        if records.is_none() || watermark > previous {
            windowing.advance(store, previous, &mut context)?;
        }
        let count = records.as_ref().map_or(0, |chunk| chunk.len());
        if let Some(chunk) = records {
            if domain == Domain::Event {
                chunk.times.resize(chunk.len(), Timestamp::MIN);
            } else {
                // On any other clock a record is just in time.
                let has_own_clock = domain == Domain::Processing && context.operator.is_batch();
                let time =
                    if has_own_clock { context.operator.host.now() } else { watermark.shifted(1) };
                chunk.times.clear();
                chunk.times.resize(chunk.len(), time);
            }
            windowing.add(store, chunk, selector, &mut context)?;
            chunk.clear();
        }
        if domain == Domain::Processing {
            context.operator.host.tick_at(windowing.next_due(store).shifted(1));
        }
        context.late_records.report();
        store.balance(count)
    }

    /// The watermark of processing-time windows, and one that changes nothing for the others.
    fn clock_watermark(&self) -> Timestamp {
        let OpenWindows { options, context, .. } = &*self.instance;
        if options.domain == Domain::Processing && !context.is_batch() {
            context.host.now().shifted(-1)
        } else {
            Timestamp::MIN
        }
    }
}

impl<T: Record, F: WindowFunction<T, S::Key>, S: Selector<T>, W: Assigner<T>> Logic
    for WindowOperator<T, F, S, W>
{
    type Out = F::Out;
    type Sides = (T,);
    type Instance = OpenWindows<T, F, S, W>;
    const HINTS: Hints<'static> = F::HINTS.in_parallel(S::PARALLEL);
    const SIDE_NAMES: &'static [&'static str] = &["late"];

    fn states(&self) -> Vec<DeclaredState> {
        KeyedStore::declare(vec![self.binding()])
    }

    fn open(self, setup: &Setup) -> Result<Self::Instance> {
        Ok(OpenWindows {
            windowing: self.windows.windowing(),
            store: KeyedStore::new(vec![self.binding()], setup),
            selector: self.selector,
            function: self.function.open(setup)?,
            options: self.options,
            late_records: LateRecords::new(setup),
            context: Rc::clone(&setup.context),
            tagged: Chunk::default(),
        })
    }

    /// The stored subtasks may have come unequally far. Each is loaded once the windows of those
    /// behind it have caught up, so that none fires twice or never.
    fn restore<N: Stage<In = F::Out>>(
        mut call: Call<'_, Self, N>,
        state: &RestoredState,
    ) -> Result<()> {
        let mut subtasks: Vec<_> = state.subtasks.iter().collect();
        subtasks.sort_by_key(|subtask| subtask.watermark);
        for subtask in subtasks {
            call.advance_and_add(subtask.watermark, None)?;
            let OpenWindows { windowing, store, context, .. } = &mut *call.instance;
            store.load(subtask)?;
            windowing.forget_rows();
            // What is due by the clock is found at the first tick.
            context.host.tick_at(context.host.now());
        }
        call.instance.late_records.restore(state);
        Ok(())
    }

    fn on_watermark<N: Stage<In = F::Out>>(
        mut call: Call<'_, Self, N>,
        time: Timestamp,
    ) -> Result<()> {
        let follows_clock = call.instance.options.domain == Domain::Processing;
        if follows_clock { Ok(()) } else { call.advance_and_add(time, None) }
    }

    fn on_peak(this: &mut Self::Instance, time: Timestamp) {
        this.store.note_peak(time);
    }

    fn end_key<N: Stage<In = F::Out>>(
        mut call: Call<'_, Self, N>,
        watermark: Timestamp,
    ) -> Result<()> {
        if watermark == Timestamp::MAX || call.instance.options.domain != Domain::Processing {
            call.advance_and_add(watermark, None)?;
        }
        call.instance.windowing.forget_rows();
        call.instance.store.end_key()
    }

    fn on_tick<N: Stage<In = F::Out>>(mut call: Call<'_, Self, N>, _: Timestamp) -> Result<()> {
        if call.instance.context.is_batch() {
            return Ok(());
        }
        call.advance_and_add(call.clock_watermark(), None)
    }

    fn snapshot(this: &mut Self::Instance, snapshot: &mut Snapshot) -> Result<()> {
        this.late_records.snapshot(snapshot);
        this.store.snapshot(snapshot)
    }

    fn state_size(this: &mut Self::Instance) -> StateSize {
        StateSize { entries: WindowingOf::<T, F, S, W>::size(&this.store), timers: 0 }
    }

    fn finish<N: Stage<In = F::Out>>(mut call: Call<'_, Self, N>) -> Result<()> {
        let follows_clock = call.instance.options.domain == Domain::Processing;
        if !follows_clock {
            call.advance_and_add(call.instance.store.peak(), None)?;
        }
        if !(follows_clock && call.instance.context.policy.semantics.drops_pending) {
            call.advance_and_add(Timestamp::MAX, None)?;
        }
        F::finish(Call { instance: &mut call.instance.function, out: call.out, sides: &mut () })
    }

    fn close(this: Self::Instance) -> Result<()> {
        F::close(this.function)
    }
}

impl<T: Record, F: WindowFunction<T, S::Key>, S: Selector<T>, W: Assigner<T>> Process<T>
    for WindowOperator<T, F, S, W>
{
    fn process<N: Stage<In = F::Out>>(
        mut call: Call<'_, Self, N>,
        chunk: &mut Chunk<T>,
    ) -> Result<()> {
        call.advance_and_add(call.clock_watermark(), Some(chunk))
    }

    fn combiner(&self, setup: &Setup, edge: &OutputEdge) -> Option<Box<dyn Combiner<T>>> {
        // In processing time, a record's bucket is decided where it arrives.
        if !F::MERGES || self.options.domain == Domain::Processing {
            return None;
        }
        let windowing = self.windows.windowing::<S::Key, F>();
        let open = || Some((self.function.clone().open(setup).ok()?, self.selector.clone()));
        if let Some(slicing) = windowing.slicing() {
            let (function, selector) = open()?;
            return Some(Box::new(WindowCombiner::<T, F, S>::new(
                function, selector, slicing, setup, edge,
            )));
        }
        let saves_frees = needs_drop::<T>() && (edge.channels.len() > 1 || edge.is_sorted);
        let (function, selector) = (saves_frees && windowing.has_plain_sessions()).then(open)??;
        Some(Box::new(SessionCombiner::<T, F, S>::new(function, selector, setup, edge)))
    }

    fn partials() -> Option<Holding> {
        if const { F::MERGES } { Some(Holding::of::<Partial<S::Key, F::Value>>()) } else { None }
    }

    fn merge(this: &mut Self::Instance, batch: &mut Batch, count: usize) -> Result<()> {
        let Chunk { records, times } = batch.take::<Partial<S::Key, F::Value>>(count);
        times.clear();
        this.windowing.merge(&mut this.store, records.drain(..), &mut this.function)?;
        this.store.balance(count)
    }
}
