//! The two ends of a job under test, behind which the test itself stands.

use std::marker::PhantomData;
use std::sync::mpsc::Sender;

use chainfuse_core::connector::{Progress, Source, SourceOutput, SourceReader};
use chainfuse_core::describe::bind::PerRecord;
use chainfuse_core::describe::{BoxStream, Env, Stream};
use chainfuse_core::fusion::{Chunk, Output, Setup, Signal};
use chainfuse_core::operator::{Logic, Operator, Process};
use chainfuse_core::rules::Hints;
use chainfuse_core::{Record, Result, Timestamp};

/// A record that left a [`Harness`](super::Harness).
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Emitted<T> {
    /// The record.
    pub record: T,
    /// Its timestamp.
    pub time: Timestamp,
    /// The last watermark that left before it.
    pub watermark: Timestamp,
}

/// A stream that the test feeds at the operator after its source.
pub fn input<T: Record>(env: &Env) -> BoxStream<T> {
    env.source(ByHand(PhantomData)).map(|record: T| record).boxed()
}

/// Stands for the test in the topology. It is never opened.
struct ByHand<T>(PhantomData<fn() -> T>);

impl<T> Clone for ByHand<T> {
    fn clone(&self) -> Self {
        Self(PhantomData)
    }
}

impl<T: Record> Source for ByHand<T> {
    type Item = T;
    type Split = ();
    type Reader = Self;
    const NAME: &'static str = "test";
    const REPLAYS: bool = false;
    const HINTS: Hints<'static> = Hints { sets_time: true, ..Hints::named(Self::NAME) };

    fn splits(&self, _: usize) -> Result<Vec<()>> {
        Ok(Vec::new())
    }

    fn open(self, _: &Setup) -> Result<Self> {
        Ok(self)
    }
}

impl<T: 'static> SourceReader for ByHand<T> {
    type Item = T;
    type Split = ();

    fn add_split(&mut self, (): ()) -> Result<()> {
        Ok(())
    }

    fn poll(&mut self, _: &mut SourceOutput<T>) -> Result<Progress> {
        Ok(Progress::End)
    }

    fn remaining(&mut self) -> Result<Vec<()>> {
        Ok(Vec::new())
    }
}

/// The last operator, which hands records back to the test.
pub struct Capture<T>(pub Sender<Emitted<T>>);

impl<T> Clone for Capture<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

#[diagnostic::do_not_recommend]
impl<T: Record> Operator<T> for Capture<T> {
    type Kind = PerRecord;
    type Logic = Self;

    fn logic(self) -> Self {
        self
    }
}

impl<T: Record> Logic for Capture<T> {
    type Out = ();
    type Sides = ();
    type Instance = (Self, Timestamp);
    const HINTS: Hints<'static> = Hints::named("capture");

    fn open(self, _: &Setup) -> Result<Self::Instance> {
        Ok((self, Timestamp::MIN))
    }

    fn signal<N>(
        (_, watermark): &mut Self::Instance,
        signal: Signal,
        _: &mut Output<(), N>,
        (): &mut (),
    ) -> Result<()> {
        if let Signal::Watermark(time) = signal {
            *watermark = time;
        }
        Ok(())
    }
}

impl<T: Record> Process<T> for Capture<T> {
    fn process<N>(
        (this, watermark): &mut Self::Instance,
        chunk: &mut Chunk<T>,
        _: &mut Output<(), N>,
        (): &mut (),
    ) -> Result<()> {
        for (time, record) in chunk.drain() {
            // The receiver lives as long as the chain does.
            _ = this.0.send(Emitted { record, time, watermark: *watermark });
        }
        Ok(())
    }
}
