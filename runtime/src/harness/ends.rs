//! The two ends of a job under test, behind which the test itself stands.

use std::marker::PhantomData;
use std::sync::mpsc::Sender;

use chainfuse_core::chain::{Call, Logic, Process};
use chainfuse_core::connector::{Progress, Source, SourceExt, SourceOutput, SourceReader};
use chainfuse_core::describe::bind::PerRecord;
use chainfuse_core::describe::{BoxStream, Env, Stream};
use chainfuse_core::operator::Operator;
use chainfuse_core::record::Chunk;
use chainfuse_core::rules::Hints;
use chainfuse_core::time::Watermarks;
use chainfuse_core::{Record, Result, Setup, Timestamp};
use derive_where::derive_where;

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
    // The test gives the times, so these only say that the stream has them.
    let source =
        TestSource(PhantomData).event_time(|_| Timestamp::MIN, Watermarks::custom(|_: &T, _| None));
    env.source(source).map(|record: T| record).boxed()
}

/// Stands for the test in the topology. It is never opened.
#[derive_where(Clone)]
struct TestSource<T>(PhantomData<fn() -> T>);

impl<T: Record> Source for TestSource<T> {
    type Item = T;
    type Split = ();
    type Reader = Self;
    const NAME: &'static str = "test";
    const REPLAYS: bool = false;

    fn splits(&self, _: usize) -> Result<Vec<()>> {
        Ok(Vec::new())
    }

    fn open(self, _: &Setup) -> Result<Self> {
        Ok(self)
    }
}

impl<T: 'static> SourceReader for TestSource<T> {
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
#[derive_where(Clone)]
pub struct Capture<T>(pub Sender<Emitted<T>>);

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
    /// With the last watermark.
    type Instance = (Self, Timestamp);
    const HINTS: Hints<'static> = Hints::named("capture");

    fn open(self, _: &Setup) -> Result<Self::Instance> {
        Ok((self, Timestamp::MIN))
    }

    fn on_watermark<N>(call: Call<'_, Self, N>, time: Timestamp) -> Result<()> {
        call.instance.1 = time;
        Ok(())
    }
}

impl<T: Record> Process<T> for Capture<T> {
    fn process<N>(call: Call<'_, Self, N>, chunk: &mut Chunk<T>) -> Result<()> {
        let (this, watermark) = call.instance;
        for (time, record) in chunk.drain() {
            // The receiver lives as long as the chain does.
            _ = this.0.send(Emitted { record, time, watermark: *watermark });
        }
        Ok(())
    }
}
