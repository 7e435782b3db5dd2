//! Timestamps and watermarks for a stream after its source.

use std::marker::PhantomData;

use super::{Logic, Process};
use crate::fusion::{Chunk, EventClock, Output, Setup, Signal, Stage, Stamper};
use crate::rules::Hints;
use crate::time::{WatermarkGenerator, Watermarks};
use crate::{Parameter, Record, Result, Timestamp};

/// The operator of [`Stream::event_time`](crate::describe::Stream::event_time).
pub struct Restamp<T, F, G>(pub(crate) F, pub(crate) Watermarks<G>, pub(crate) PhantomData<fn(T)>);

impl<T, F: Clone, G: Clone> Clone for Restamp<T, F, G> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), self.1.clone(), PhantomData)
    }
}

impl<T: Record, F, G> Logic for Restamp<T, F, G>
where
    F: FnMut(&T) -> Timestamp + Parameter,
    G: WatermarkGenerator<T>,
{
    type Out = T;
    type Sides = ();
    type Instance = EventClock<T>;
    const HINTS: Hints<'static> = Hints { sets_time: true, ..Hints::named("event_time") };
    const PASSES_MARKS: bool = true;

    fn open(self, setup: &Setup) -> Result<EventClock<T>> {
        Ok(EventClock::new(Box::new(Stamper::new(self.0, self.1)), setup))
    }

    /// A failure downstream closes the output, which the caller finds.
    fn signal<N: Stage<In = T>>(
        clock: &mut EventClock<T>,
        signal: Signal,
        out: &mut Output<T, N>,
        (): &mut (),
    ) -> Result<()> {
        match signal {
            Signal::Split(event) => _ = clock.deliver(&mut Chunk::new(), [(0, event)], out),
            Signal::Tick(_) => _ = clock.deliver(&mut Chunk::new(), [], out),
            _ => clock.ahead_of(signal).into_iter().for_each(|peak| out.send_signal(peak)),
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
        clock: &mut EventClock<T>,
        chunk: &mut Chunk<T>,
        out: &mut Output<T, N>,
        (): &mut (),
    ) -> Result<()> {
        _ = clock.deliver(chunk, [], out);
        Ok(())
    }
}
