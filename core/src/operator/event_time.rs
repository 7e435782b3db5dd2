//! Timestamps and watermarks for a stream after its source.

use std::marker::PhantomData;

use derive_where::derive_where;

use crate::chain::{Call, Logic, Process, Stage, TimestampAssigner};
use crate::record::Chunk;
use crate::rules::Hints;
use crate::snapshot::Barrier;
use crate::task::Signal;
use crate::time::{Mark, Timestamps, WatermarkGenerator, Watermarks};
use crate::{Parameter, Record, Result, Setup, Timestamp};

/// The operator of [`Stream::event_time`](crate::describe::Stream::event_time).
///
/// It ignores whether later stages have halted, since its own stage finds its output closed.
#[derive_where(Clone; F, G)]
pub struct AssignTimestamps<T, F, G>(F, Watermarks<G>, PhantomData<fn(T)>);

impl<T: Record, F: FnMut(&T) -> Timestamp + Parameter, G: WatermarkGenerator<T>>
    AssignTimestamps<T, F, G>
{
    pub(crate) fn new(time_of: F, watermarks: Watermarks<G>) -> Self {
        Self(time_of, watermarks, PhantomData)
    }

    pub(crate) fn timestamps(self) -> Timestamps<T> {
        Timestamps::new(self.0, self.1)
    }
}

impl<T: Record, F: FnMut(&T) -> Timestamp + Parameter, G: WatermarkGenerator<T>> Logic
    for AssignTimestamps<T, F, G>
{
    type Out = T;
    type Sides = ();
    type Instance = TimestampAssigner<T>;
    const HINTS: Hints<'static> = Hints::named("event_time");

    fn open(self, setup: &Setup) -> Result<TimestampAssigner<T>> {
        Ok(TimestampAssigner::new(self.timestamps(), &setup.context))
    }

    /// The watermarks of the input are dropped, and its splits get new ones.
    fn on_mark<N: Stage<In = T>>(call: Call<'_, Self, N>, mark: Mark) -> Result<Option<Mark>> {
        if let Mark::Split(event) = mark {
            _ = call.instance.deliver(&mut Chunk::default(), [(0, event)], call.out);
        }
        Ok(None)
    }

    fn on_tick<N: Stage<In = T>>(call: Call<'_, Self, N>, _: Timestamp) -> Result<()> {
        _ = call.instance.deliver(&mut Chunk::default(), [], call.out);
        Ok(())
    }

    fn prepare_snapshot<N: Stage<In = T>>(call: Call<'_, Self, N>, _: Barrier) -> Result<()> {
        Self::stop(call)
    }

    fn finish<N: Stage<In = T>>(call: Call<'_, Self, N>) -> Result<()> {
        Self::stop(call)
    }

    /// The peak goes ahead of each barrier and of either ending.
    fn stop<N: Stage<In = T>>(call: Call<'_, Self, N>) -> Result<()> {
        if let Some(peak) = call.instance.peak() {
            call.out.send_signal(Signal::Mark(peak));
        }
        Ok(())
    }
}

impl<T: Record, F: FnMut(&T) -> Timestamp + Parameter, G: WatermarkGenerator<T>> Process<T>
    for AssignTimestamps<T, F, G>
{
    fn process<N: Stage<In = T>>(call: Call<'_, Self, N>, chunk: &mut Chunk<T>) -> Result<()> {
        _ = call.instance.deliver(chunk, [], call.out);
        Ok(())
    }
}
