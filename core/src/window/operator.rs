//! Windows as an operator: their clocks, and their way into a checkpoint.

use std::any::Any;
use std::marker::PhantomData;
use std::sync::Arc;

use super::combine::{Combiner, Partial, PartialKey};
use super::values::merge_at;
use super::{Assigner, Domain, Keeping, Store, WindowFunction, Work};
use crate::fusion::{
    Batch, Chunk, Exit, Fanout, Outlet, Output, Parcel, Setup, Signal, Stage, Task,
};
use crate::key::Selector;
use crate::operator::{LateRecords, Logic, Process};
use crate::rules::Hints;
use crate::schema::Redistribution;
use crate::snapshot::{DeclaredState, Slot, Snapshot, StoredOperator};
use crate::{Key, Record, Result, Timestamp};

/// The function `F` in the windows `W`, over records `T` that are keyed by `S`.
pub struct WindowOperator<T, F, S, W> {
    pub(crate) function: F,
    pub(crate) selector: S,
    pub(crate) windows: W,
    pub(crate) keeping: Keeping<T>,
}

impl<T, F: Clone, S: Clone, W: Clone> Clone for WindowOperator<T, F, S, W> {
    fn clone(&self) -> Self {
        Self {
            function: self.function.clone(),
            selector: self.selector.clone(),
            windows: self.windows.clone(),
            keeping: self.keeping,
        }
    }
}

/// One subtask of a [`WindowOperator`].
pub struct OpenWindows<T, F: WindowFunction<T, S::Key>, S: Selector<T>, W: Assigner<T>> {
    store: W::Store<S::Key, F>,
    selector: S,
    domain: Domain,
    function: F::Instance,
    keeping: Keeping<T>,
    watermark: Timestamp,
    peak: Timestamp,
    late_records: LateRecords,
    drops_pending: bool,
    task: Task,
}

fn slot<T, K: Key, F: WindowFunction<T, K>, S: Store<T, K, F>>(
    store: &S,
    domain: Domain,
) -> Slot<K, S::Index, S::Held> {
    let clock = match domain {
        Domain::Event => "event-time ",
        Domain::Processing => "processing-time ",
        Domain::Neither => "",
    };
    Slot::new("windows", format!("{clock}{}", store.describe()), Redistribution::Keyed)
}

type Late<T> = (Output<T, Fanout<T>>,);

impl<T: Record, F: WindowFunction<T, S::Key>, S: Selector<T>, W: Assigner<T>>
    OpenWindows<T, F, S, W>
{
    /// Raises the watermark to `time`, and then adds `records`.
    fn work<N: Stage<In = F::Out>>(
        &mut self,
        time: Timestamp,
        records: Option<&mut Chunk<T>>,
        out: &mut Output<F::Out, N>,
        (late,): &mut Late<T>,
    ) -> Result<()> {
        let previous = self.watermark;
        self.watermark = previous.max(time);
        let Self { store, selector, function, task, late_records, keeping, watermark, .. } = self;
        let mut work = Work {
            function,
            keeping: *keeping,
            watermark: *watermark,
            task,
            out,
            late,
            is_strict: self.domain == Domain::Event && !late_records.are_accepted(),
            late_records,
            drops_pending: self.drops_pending,
            key: PhantomData,
        };
        if records.is_none() || *watermark > previous {
            store.advance(previous, &mut work)?;
        }
        if let Some(chunk) = records {
            if self.domain != Domain::Event {
                chunk.times.clear();
            }
            let now =
                if self.domain == Domain::Event { Timestamp::MIN } else { watermark.shifted(1) };
            chunk.times.resize(chunk.len(), now);
            store.add(chunk, selector, &mut work)?;
            chunk.clear();
        }
        if self.domain == Domain::Processing {
            task.tick_at(store.next_due(*watermark).shifted(1));
        }
        self.late_records.report();
        Ok(())
    }

    fn finish<N: Stage<In = F::Out>>(
        &mut self,
        out: &mut Output<F::Out, N>,
        late: &mut Late<T>,
    ) -> Result<()> {
        match self.domain {
            Domain::Processing if self.drops_pending => return Ok(()),
            Domain::Processing => {}
            Domain::Event | Domain::Neither => self.work(self.peak, None, out, late)?,
        }
        self.work(Timestamp::MAX, None, out, late)
    }

    /// The stored subtasks may have come unequally far. Each is loaded once the windows of those
    /// behind it have caught up, so that none fires twice or never.
    fn restore<N: Stage<In = F::Out>>(
        &mut self,
        stored: &StoredOperator,
        out: &mut Output<F::Out, N>,
        late: &mut Late<T>,
    ) -> Result<()> {
        let (slot, lateness) = (slot(&self.store, self.domain), self.keeping.lateness);
        let mut subtasks: Vec<_> = stored.subtasks.iter().collect();
        subtasks.sort_by_key(|saved| saved.watermark);
        for saved in subtasks {
            self.work(saved.watermark, None, out, late)?;
            slot.read_subtask(saved, |key, index, held| {
                self.store.load(key, index, held, lateness);
            })?;
        }
        self.peak = stored.peak();
        self.late_records.restore(stored);
        // What is due by the clock is found at the first tick.
        self.task.tick_at(self.task.now());
        Ok(())
    }

    fn save(&self, snapshot: &mut Snapshot) -> Result<()> {
        snapshot.set_watermark(self.watermark);
        snapshot.set_peak(self.peak);
        self.late_records.save(snapshot);
        slot(&self.store, self.domain).write(snapshot, |entries| self.store.save(entries))
    }

    /// The watermark of processing-time windows, and one that changes nothing for the others.
    fn by_the_clock(&self) -> Timestamp {
        if self.domain == Domain::Processing { self.task.now().shifted(-1) } else { Timestamp::MIN }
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
    const COMBINES: bool = F::MERGES;

    fn states(&self) -> Vec<DeclaredState> {
        let store = self.windows.clone().store::<S::Key, F>();
        vec![store.declare(slot(&store, self.windows.domain()))]
    }

    fn open(self, setup: &Setup) -> Result<Self::Instance> {
        let Self { function, selector, windows, keeping } = self;
        Ok(OpenWindows {
            domain: windows.domain(),
            store: windows.store(),
            selector,
            function: function.open(setup)?,
            keeping,
            watermark: Timestamp::MIN,
            peak: Timestamp::MIN,
            late_records: LateRecords::new(setup),
            drops_pending: setup.policy.semantics.drops_pending,
            task: setup.task.clone(),
        })
    }

    fn signal<N>(
        this: &mut Self::Instance,
        signal: Signal,
        out: &mut Output<F::Out, N>,
        late: &mut Late<T>,
    ) -> Result<()>
    where
        N: Stage<In = F::Out>,
    {
        match signal {
            Signal::Watermark(time) if this.domain != Domain::Processing => {
                this.work(time, None, out, late)?;
            }
            Signal::Tick(_) => this.work(this.by_the_clock(), None, out, late)?,
            Signal::Peak(time) => this.peak = this.peak.max(time),
            Signal::Finish => this.finish(out, late)?,
            Signal::Restore => {
                this.task.restored().map_or(Ok(()), |stored| this.restore(&stored, out, late))?;
            }
            Signal::Barrier(barrier) => {
                this.task.snapshot(barrier, |snapshot| this.save(snapshot))?;
            }
            _ => {}
        }
        F::signal(&mut this.function, signal, out, &mut ())
    }

    fn absorb(this: &mut Self::Instance, batch: &mut dyn Batch, count: usize) -> Result<()> {
        let parcel = (batch as &mut dyn Any).downcast_mut::<Parcel<Partial<S::Key, F::Value>>>();
        let partials = parcel.expect("its combiner sent this").take(count);
        let mut rest = partials.records.drain(..);
        while let Some(&Partial { bucket, .. }) = rest.as_slice().first() {
            let run = rest.as_slice().iter().take_while(|partial| partial.bucket == bucket).count();
            let values = this.store.bucket(bucket).expect("only buckets are combined");
            rest = values.visit(rest, run, &PartialKey, |place, partial| {
                merge_at::<T, _, F>(&mut this.function, place, partial.value)
            })?;
        }
        Ok(())
    }

    fn close(this: Self::Instance) -> Result<()> {
        F::close(this.function)
    }

    fn census(this: &mut Self::Instance) -> (usize, usize) {
        (this.store.size(), 0)
    }
}

impl<T: Record, F: WindowFunction<T, S::Key>, S: Selector<T>, W: Assigner<T>> Process<T>
    for WindowOperator<T, F, S, W>
{
    fn process<N>(
        this: &mut Self::Instance,
        chunk: &mut Chunk<T>,
        out: &mut Output<F::Out, N>,
        late: &mut Late<T>,
    ) -> Result<()>
    where
        N: Stage<In = F::Out>,
    {
        this.work(this.by_the_clock(), Some(chunk), out, late)
    }

    fn combiner(self, outlet: Outlet<'_, T>) -> Box<dyn Exit<T>> {
        // In processing time, a record's bucket is decided where it arrives.
        let can_combine = self.windows.domain() != Domain::Processing;
        if let Some(watermark) = outlet.wire.combine_after.filter(|_| can_combine)
            && let Some(slicing) = self.windows.store::<S::Key, F>().slicing()
            && let Ok(function) =
                self.function.open(&Setup::new(outlet.reader, outlet.task, Arc::default()))
        {
            let combiner = Combiner::<T, F, S>::new;
            return Box::new(combiner(function, self.selector, slicing, watermark, outlet));
        }
        outlet.into_writer()
    }
}
