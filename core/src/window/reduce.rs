//! A reduce in windows.

use std::collections::BTreeMap;

use super::Assigner;
use crate::fusion::{Chunk, Output, Signal, Stage, Task, bulk};
use crate::key::Selector;
use crate::operator::{Emit, Logic, Process, Reduce, Setup, Table, accumulate};
use crate::rules::Hints;
use crate::{Record, Result, Timestamp};

/// Emits each key's total when its window ends.
#[derive(Clone)]
pub struct WindowReduce<R, K, W> {
    pub(crate) reduce: R,
    pub(crate) selector: K,
    pub(crate) windows: W,
}

/// One subtask of a [`WindowReduce`].
pub struct OpenWindows<R: Logic, K: Selector<R::Out>, W> {
    reduce: R::Instance,
    selector: K,
    windows: W,
    by_end: BTreeMap<Timestamp, Table<K::Key, R::Out>>,
    task: Task,
}

impl<R: Logic, K: Selector<R::Out>, W> OpenWindows<R, K, W> {
    fn fire(&mut self, now: Timestamp, out: &mut impl Emit<R::Out>) {
        while let Some(window) = self.by_end.first_entry().filter(|window| *window.key() <= now) {
            window.remove().into_values().for_each(|total| out.emit(total));
        }
        self.await_next();
    }

    fn await_next(&self) {
        if let Some((&end, _)) = self.by_end.first_key_value() {
            self.task.tick_at(end);
        }
    }
}

impl<R: Logic<Sides = ()>, K: Selector<R::Out>, W: Assigner<R::Out>> Logic
    for WindowReduce<R, K, W>
{
    type Out = R::Out;
    type Sides = ();
    type Instance = OpenWindows<R, K, W>;
    const HINTS: Hints<'static> = R::HINTS;
    const STATEFUL: bool = true;

    fn open(self, setup: &Setup) -> Result<Self::Instance> {
        let Self { reduce, selector, windows } = self;
        let (reduce, task) = (reduce.open(setup)?, setup.task.clone());
        Ok(OpenWindows { reduce, selector, windows, by_end: BTreeMap::new(), task })
    }

    fn signal<N>(
        this: &mut Self::Instance,
        signal: Signal,
        out: &mut Output<R::Out, N>,
        (): &mut (),
    ) -> Result<()>
    where
        N: Stage<In = R::Out>,
    {
        match signal {
            Signal::Tick(now) => this.fire(now, out),
            Signal::Finish => this.fire(Timestamp::MAX, out),
            _ => {}
        }
        R::signal(&mut this.reduce, signal, out, &mut ())
    }

    fn close(this: Self::Instance) -> Result<()> {
        R::close(this.reduce)
    }
}

impl<T: Record, R: Reduce<T>, K: Selector<T>, W: Assigner<T>> Process<T> for WindowReduce<R, K, W> {
    #[inline]
    fn process<N>(
        this: &mut Self::Instance,
        chunk: &mut Chunk<T>,
        _: &mut Output<T, N>,
        (): &mut (),
    ) -> Result<()> {
        let now = this.task.now();
        bulk::for_each(chunk, this, |this, record| {
            this.windows.assign(now, record, |end, record| {
                let totals = this.by_end.entry(end).or_default();
                accumulate::<T, R, K>(&mut this.reduce, &this.selector, totals, record, |_| {})
            })
        })?;
        this.await_next();
        Ok(())
    }
}
