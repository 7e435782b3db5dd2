//! Timestamps and watermarks for a stream after its source.

use std::marker::PhantomData;

use super::{Logic, Process};
use crate::fusion::{
    Chunk, Marks, Output, Parcel, Setup, Signal, Stage, Stamper, Task, Timekeeper,
};
use crate::rules::Hints;
use crate::time::{WatermarkGenerator, Watermarks};
use crate::{Parameter, Record, Result, Timestamp};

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
