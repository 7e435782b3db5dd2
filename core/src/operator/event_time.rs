//! Timestamps and watermarks for a source, or for a stream further on.

use std::marker::PhantomData;

use super::{Logic, Process, Setup};
use crate::connector::Source;
use crate::fusion::{Chunk, Marks, Output, Parcel, Signal, Stage, Task};
use crate::rules::Hints;
use crate::time::{Stamper, Timekeeper, WatermarkGenerator, Watermarks};
use crate::{Parameter, Record, Result, Timestamp};

/// Gives a source event time. It is in the prelude.
pub trait SourceExt: Source {
    /// Reads each record's timestamp with `time_of`, and derives `watermarks` for each split.
    ///
    /// Prefer it to [`Stream::event_time`](crate::stream::Stream::event_time), which cannot tell one
    /// split from another.
    ///
    /// ```
    /// # use chainfuse::prelude::*;
    /// let seconds = iter([1_i64, 2, 61]);
    /// let timed = seconds.event_time(|s| Timestamp::from_millis(1000 * s), Watermarks::bounded(SECOND));
    /// ```
    fn event_time<F, G>(self, time_of: F, watermarks: Watermarks<G>) -> Timed<Self, F, G>
    where
        F: FnMut(&Self::Item) -> Timestamp + Parameter,
        G: WatermarkGenerator<Self::Item>,
    {
        Timed { source: self, time_of, watermarks }
    }
}

impl<S: Source> SourceExt for S {}

/// The source `S` with event time.
#[derive(Clone)]
#[must_use]
pub struct Timed<S, F, G> {
    source: S,
    time_of: F,
    watermarks: Watermarks<G>,
}

impl<S: Source, F, G> Source for Timed<S, F, G>
where
    F: FnMut(&S::Item) -> Timestamp + Parameter,
    G: WatermarkGenerator<S::Item>,
{
    type Item = S::Item;
    type Split = S::Split;
    type Reader = S::Reader;
    const NAME: &'static str = S::NAME;
    const PARALLEL: bool = S::PARALLEL;
    const REPLAYS: bool = S::REPLAYS;
    const HINTS: Hints<'static> = Hints { sets_time: true, ..S::HINTS };

    fn splits(&self, parallelism: usize) -> Result<Vec<S::Split>> {
        self.source.splits(parallelism)
    }

    fn owner(split: &S::Split, parallelism: usize) -> Option<usize> {
        S::owner(split, parallelism)
    }

    fn open(self, setup: &Setup) -> Result<S::Reader> {
        self.source.open(setup)
    }

    fn timekeeper(&self) -> Option<Box<dyn Timekeeper<S::Item>>> {
        Some(Box::new(Stamper::new(self.time_of.clone(), self.watermarks.clone())))
    }
}

/// The operator of [`Stream::event_time`](crate::stream::Stream::event_time).
pub struct Restamp<T, F, G>(pub(crate) F, pub(crate) Watermarks<G>, pub(crate) PhantomData<fn(T)>);

impl<T, F: Clone, G: Clone> Clone for Restamp<T, F, G> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), self.1.clone(), PhantomData)
    }
}

/// One subtask of a [`Restamp`].
pub struct Restamping<T> {
    timekeeper: Box<dyn Timekeeper<T>>,
    marks: Marks,
    parcel: Parcel<T>,
    task: Task,
}

impl<T: Record> Restamping<T> {
    fn deliver<N: Stage<In = T>>(&mut self, chunk: &mut Chunk<T>, out: &mut Output<T, N>) {
        // A failure downstream closes the output, which the caller finds.
        _ = out.deliver_timed(
            &mut *self.timekeeper,
            chunk,
            &mut self.marks,
            &mut self.parcel,
            &self.task,
        );
    }
}

impl<T: Record, F, G> Logic for Restamp<T, F, G>
where
    F: FnMut(&T) -> Timestamp + Parameter,
    G: WatermarkGenerator<T>,
{
    type Out = T;
    type Sides = ();
    type Instance = Restamping<T>;
    const HINTS: Hints<'static> = Hints { sets_time: true, ..Hints::named("event_time") };

    fn open(self, setup: &Setup) -> Result<Restamping<T>> {
        // The first tick starts the wait for idleness.
        setup.task.tick_at(setup.task.now());
        let (mut timekeeper, mut marks) = (Box::new(Stamper::new(self.0, self.1)), Marks::new());
        timekeeper.start(0, 0, &mut marks);
        Ok(Restamping { timekeeper, marks, parcel: Parcel::default(), task: setup.task.clone() })
    }

    fn signal<N: Stage<In = T>>(
        this: &mut Restamping<T>,
        signal: Signal,
        out: &mut Output<T, N>,
        (): &mut (),
    ) -> Result<()> {
        if let Signal::Tick(_) = signal {
            this.deliver(&mut Chunk::new(), out);
        }
        Ok(())
    }
}

impl<T: Record, F, G> Process<T> for Restamp<T, F, G>
where
    F: FnMut(&T) -> Timestamp + Parameter,
    G: WatermarkGenerator<T>,
{
    fn process<N: Stage<In = T>>(
        this: &mut Restamping<T>,
        chunk: &mut Chunk<T>,
        out: &mut Output<T, N>,
        (): &mut (),
    ) -> Result<()> {
        chunk.times.clear();
        this.timekeeper.stamp(0, chunk, 0..chunk.len(), &mut this.marks);
        this.deliver(chunk, out);
        Ok(())
    }
}
