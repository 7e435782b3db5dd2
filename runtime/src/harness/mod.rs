//! Operators under test, with no thread and a clock that stands still.

mod bench;
mod ends;

use std::convert::Infallible;
use std::fmt;
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use chainfuse_core::describe::{BoxStream, Env, Stream};
use chainfuse_core::fusion::{Chunk, Flow, Halted, Parcel, Signal, SplitEvent};
use chainfuse_core::snapshot::{Barrier, StoredOperator};
use chainfuse_core::{Error, Program, Record, Timestamp};

use crate::Config;
use crate::admission::check_storable;
use crate::checkpoint::Checkpoint;
use crate::late::check_late;
use crate::recovery::Start;
use crate::subtask::gate::Gate;
use bench::Bench;
use ends::{Capture, input};

pub use ends::Emitted;

/// Drives operators by hand: records, watermarks and the clock come when a test says so.
///
/// Everything runs on the caller's thread, as one subtask, before each call returns. The clock
/// starts at the Unix epoch.
///
/// ```
/// # use chainfuse::prelude::*;
/// let mut counts = Harness::new(|letters: BoxStream<char>| {
///     letters.key_by(|letter| letter).window(Tumbling::event_time(MINUTE)).count().map(|count| count.value)
/// })?;
/// let noon: Timestamp = "2018-01-31T12:00:00Z".parse()?;
/// counts.push(noon, 'a')?;
/// counts.push(noon + SECOND, 'a')?;
/// assert!(counts.take_output().is_empty());
/// counts.watermark(noon + MINUTE)?;
/// assert_eq!((counts.take_output(), counts.state_count()), (vec![2], 0));
/// # Ok::<(), chainfuse::BoxError>(())
/// ```
pub struct Harness<In, Out, Second = Infallible> {
    /// The first `inputs` of them are those that the test feeds.
    heads: Vec<Gate>,
    inputs: usize,
    bench: Rc<Bench>,
    output: Receiver<Emitted<Out>>,
    watermark: Timestamp,
    program: Program,
    types: PhantomData<fn(In, Second)>,
}

impl<In: Record, Out: Record> Harness<In, Out> {
    /// Opens the operators that `build` applies to a stream with event time.
    pub fn new<S: Stream<Item = Out>>(
        build: impl FnOnce(BoxStream<In>) -> S,
    ) -> Result<Self, Error> {
        Self::describe(1, |env| build(input(env)))
    }
}

impl<In: Record, Out: Record, Second: Record> Harness<In, Out, Second> {
    /// The same for two streams, which share their watermark.
    ///
    /// ```
    /// # use chainfuse::prelude::*;
    /// let mut pairs = Harness::with_two_inputs(|shown: BoxStream<char>, clicked: BoxStream<char>| {
    ///     shown.key_by(|ad| ad).connect(clicked.key_by(|ad| ad)).interval_join(0..=1000, |ad, _| *ad)
    /// })?;
    /// let noon: Timestamp = "2018-01-31T12:00:00Z".parse()?;
    /// pairs.push(noon, 'a')?;
    /// pairs.restart()?;
    /// pairs.push_second(noon + SECOND, 'a')?;
    /// assert_eq!(pairs.take_output(), ['a']);
    /// # Ok::<(), chainfuse::BoxError>(())
    /// ```
    pub fn with_two_inputs<S: Stream<Item = Out>>(
        build: impl FnOnce(BoxStream<In>, BoxStream<Second>) -> S,
    ) -> Result<Self, Error> {
        Self::describe(2, |env| build(input(env), input(env)))
    }

    /// Like [`push`](Self::push), for the second stream.
    pub fn push_second(&mut self, time: Timestamp, record: Second) -> Result<(), Error> {
        self.feed(1, time, record)
    }
}

impl<In: Record, Out: Record, Second> Harness<In, Out, Second> {
    fn describe<S: Stream<Item = Out>>(
        inputs: usize,
        build: impl FnOnce(&Env) -> S,
    ) -> Result<Self, Error> {
        let (sender, output) = mpsc::channel();
        let program =
            Program::describe("harness", |env| build(env).apply(Capture(sender)).discard())?;
        let bench = Bench::new(program.topology.clone());
        let heads = bench.build(&program)?;
        let (watermark, types) = (Timestamp::MIN, PhantomData);
        let this = Self { heads, inputs, bench, output, watermark, program, types };
        this.open().map(|()| this)
    }

    /// Takes a checkpoint, closes the operators, and restores new ones from its bytes, as after a
    /// crash. What is not in their state is gone.
    ///
    /// ```
    /// # use chainfuse::prelude::*;
    /// let mut sums = Harness::new(|numbers: BoxStream<u64>| numbers.key_with(|_| ()).reduce(|sum, n| *sum += n))?;
    /// sums.push(Timestamp::MIN, 1)?;
    /// sums.restart()?;
    /// sums.push(Timestamp::MIN, 2)?;
    /// assert_eq!(sums.take_output(), [1, 3]);
    /// # Ok::<(), chainfuse::Error>(())
    /// ```
    pub fn restart(&mut self) -> Result<(), Error> {
        let config = Config::new().parallelism(1);
        let graph = config.plan(&self.program, None)?.job_graph;
        check_storable(&self.program, &graph)?;
        self.signal(Signal::Barrier(Barrier { number: 1, stores: true, last: false }))?;
        let mut saved = self.bench.saved.take();
        let operators = graph.operators().filter_map(|(vertex, operator)| {
            let subtasks = vec![saved.remove(&operator.node)?];
            Some(StoredOperator { subtasks, ..StoredOperator::planned(vertex, operator) })
        });
        let file = Checkpoint::new(&graph.name, operators.collect()).encode().concat();
        let checkpoint = Checkpoint::decode(file.into()).map_err(Error::setup)?;
        let claims = Start::plan(&self.program, &config, &checkpoint.operators)?.claims;
        claims.admit(false, "the harness")?;

        self.signal(Signal::Close)?;
        self.bench.stored.replace(claims.by_node);
        self.heads = self.bench.build(&self.program)?;
        self.open()
    }

    /// Readers first, since a restore may emit.
    fn open(&self) -> Result<(), Error> {
        let open =
            |head: &Gate| head.signal(Signal::Open).and_then(|()| head.signal(Signal::Restore));
        let begin = |input: &Gate| SplitEvent::one_sequence().try_for_each(|it| input.mark(0, it));
        let opened = self.heads.iter().rev().try_for_each(open);
        self.settle(opened.and_then(|()| self.heads[..self.inputs].iter().try_for_each(begin)))
    }

    /// Feeds in one record with the timestamp `time`.
    pub fn push(&mut self, time: Timestamp, record: In) -> Result<(), Error> {
        self.feed(0, time, record)
    }

    fn feed<T: Record>(&self, input: usize, time: Timestamp, record: T) -> Result<(), Error> {
        let mut parcel = Parcel::default();
        parcel.load(&mut Chunk { records: vec![record], times: vec![time] }, &mut Vec::new());
        self.settle(self.heads[input].feed(0, 0, &mut parcel, 1).map(drop))
    }

    /// Raises the watermark to `time`, unless it is that high already.
    pub fn watermark(&mut self, time: Timestamp) -> Result<(), Error> {
        if time <= self.watermark {
            return Ok(());
        }
        self.watermark = time;
        self.settle(send(&self.heads[..self.inputs], Signal::Watermark(time)))
    }

    /// Moves the clock on by `time`, stopping at each moment that an operator waits for.
    pub fn advance(&mut self, time: Duration) -> Result<(), Error> {
        let end = self.bench.now.get() + time;
        while self.bench.next_tick.get() <= end && self.bench.next_tick.get() < Timestamp::MAX {
            let now = self.bench.next_tick.replace(Timestamp::MAX).max(self.bench.now.get());
            self.bench.now.set(now);
            self.signal(Signal::Tick(now))?;
        }
        self.bench.now.set(end);
        Ok(())
    }

    /// Ends the input. As in a job, that is an error if late records were dropped unasked.
    pub fn finish(&mut self) -> Result<(), Error> {
        self.signal(Signal::Finish)?;
        let nodes = self.program.topology.iter().map(|(node, _)| node);
        check_late(&self.program, None, nodes.zip(self.bench.meters.iter().map(|meter| &**meter)))
    }

    /// Removes the records that have come out so far.
    pub fn take_output(&mut self) -> Vec<Out> {
        self.output.try_iter().map(|emitted| emitted.record).collect()
    }

    /// The same, with their times.
    pub fn take_emitted(&mut self) -> Vec<Emitted<Out>> {
        self.output.try_iter().collect()
    }

    /// The keys that have state, and the values that open windows hold.
    pub fn state_count(&self) -> u64 {
        self.bench.meters.iter().map(|meter| meter.state_entries()).sum()
    }

    /// The timers that operators have set and that have not fired.
    pub fn timer_count(&self) -> u64 {
        self.bench.meters.iter().map(|meter| meter.timers()).sum()
    }

    fn signal(&self, signal: Signal) -> Result<(), Error> {
        self.settle(send(&self.heads, signal))
    }

    fn settle(&self, flow: Flow) -> Result<(), Error> {
        let flow = [Signal::Flush, Signal::Census]
            .into_iter()
            .fold(flow, |flow, signal| flow.and_then(|()| send(&self.heads, signal)));
        flow.map_err(|Halted| {
            self.bench.error.take().unwrap_or_else(|| Error::setup("an operator has failed before"))
        })
    }
}

fn send(heads: &[Gate], signal: Signal) -> Flow {
    heads.iter().try_for_each(|head| head.signal(signal))
}

impl<In, Out, Second> Drop for Harness<In, Out, Second> {
    fn drop(&mut self) {
        while send(&self.heads, Signal::Close).is_err() {}
    }
}

impl<In, Out, Second> fmt::Debug for Harness<In, Out, Second> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Harness").field("watermark", &self.watermark).finish_non_exhaustive()
    }
}
