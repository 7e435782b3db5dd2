//! Operators under test, with no thread and a clock that stands still.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::fmt;
use std::marker::PhantomData;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::task::Waker;
use std::time::Duration;

use chainfuse_core::connector::{Progress, Source, SourceOutput, SourceReader};
use chainfuse_core::fusion::{
    Chunk, Entry, Flow, Focus, Halted, Host, Meter, OperatorHead, Output, Pace, Parcel, Signal,
    Task, Wire,
};
use chainfuse_core::key::KeyGroups;
use chainfuse_core::operator::{Logic, Operator, PerRecord, Process, Setup, Subtask};
use chainfuse_core::plan::{EdgeId, NodeId, Topology};
use chainfuse_core::rules::Hints;
use chainfuse_core::snapshot::{Barrier, Saved, StoredOperator};
use chainfuse_core::stream::{BoxStream, Stream};
use chainfuse_core::{BoxError, Culprit, Error, ErrorKind, Program, Record, Result, Timestamp};

use crate::Config;
use crate::checkpoint::Checkpoint;
use crate::recovery::Start;

/// Drives a row of operators by hand: records, watermarks and the clock come when a test says so.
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
/// # Ok::<(), chainfuse::Error>(())
/// ```
pub struct Harness<In, Out> {
    head: Box<dyn OperatorHead>,
    bench: Rc<Bench>,
    output: Receiver<Emitted<Out>>,
    watermark: Timestamp,
    input: PhantomData<fn(In)>,
    program: Program,
}

/// A record that left a [`Harness`].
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

impl<In: Record, Out: Record> Harness<In, Out> {
    /// Opens the operators that `build` applies to a stream with event time.
    pub fn new<S: Stream<Item = Out>>(
        build: impl FnOnce(BoxStream<In>) -> S,
    ) -> Result<Self, Error> {
        let (sender, output) = mpsc::channel();
        let program = Program::describe("harness", |env| {
            build(env.source(ByHand(PhantomData)).map(|record: In| record).boxed())
                .apply(Capture(sender))
                .discard();
        })?;
        let joining =
            program.topology.iter().find(|(_, node)| node.inputs.iter().flatten().count() > 1);
        if let Some((_, joining)) = joining {
            let problem =
                format!("`{}` reads several streams, and a harness has one", joining.name);
            return Err(Error::setup(problem));
        }
        let nodes: Vec<_> = program.topology.iter().map(|(node, _)| node).collect();
        nodes.iter().rev().try_for_each(|&node| program.entry(node).map(drop))?;
        let bench = Rc::new(Bench {
            meters: nodes.iter().map(|_| Arc::default()).collect(),
            topology: program.topology.clone(),
            focus: Arc::new(Focus::new(nodes[1])),
            first: nodes[1],
            now: Cell::new(Timestamp::from_millis(0)),
            next_tick: Cell::new(Timestamp::MAX),
            error: RefCell::new(None),
            saved: RefCell::default(),
            stored: RefCell::default(),
        });
        let head = bench.build(&program)?;
        let mut this =
            Self { head, bench, output, watermark: Timestamp::MIN, input: PhantomData, program };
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
        self.signal(Signal::Barrier(Barrier { number: 1, stores: true, last: false }))?;
        let (config, mut saved) = (Config::new().parallelism(1), self.bench.saved.take());
        let graph = config.plan(&self.program, None)?.job_graph;
        let operators = graph.operators().filter_map(|(vertex, operator)| {
            let subtasks = vec![saved.remove(&operator.node)?];
            Some(StoredOperator { subtasks, ..StoredOperator::planned(vertex, operator) })
        });
        let file = Checkpoint::new(&graph.name, operators.collect()).encode().concat();
        let checkpoint = Checkpoint::decode(file.into()).map_err(Error::setup)?;
        let claims = Start::plan(&self.program, &config, &checkpoint.operators)?.claims;
        claims.admit(false, "the harness")?;

        let closed = self.head.signal(Signal::Close);
        self.settle(closed)?;
        self.bench.stored.replace(claims.by_node);
        self.head = self.bench.build(&self.program)?;
        self.open()
    }

    fn open(&mut self) -> Result<(), Error> {
        let flow = self.head.signal(Signal::Open).and_then(|()| self.head.signal(Signal::Restore));
        self.settle(flow)
    }

    /// Feeds in one record with the timestamp `time`.
    pub fn push(&mut self, time: Timestamp, record: In) -> Result<(), Error> {
        let mut parcel = Parcel::default();
        parcel.load(&mut Chunk { records: vec![record], times: vec![time] }, &mut Vec::new());
        let flow = self.head.push(0, &mut parcel, 1);
        self.settle(flow)
    }

    /// Raises the watermark to `time`, unless it is that high already.
    pub fn watermark(&mut self, time: Timestamp) -> Result<(), Error> {
        if time <= self.watermark {
            return Ok(());
        }
        self.watermark = time;
        self.signal(Signal::Watermark(time))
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

    /// Ends the input.
    pub fn finish(&mut self) -> Result<(), Error> {
        self.signal(Signal::Finish)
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

    fn signal(&mut self, signal: Signal) -> Result<(), Error> {
        let flow = self.head.signal(signal);
        self.settle(flow)
    }

    fn settle(&mut self, flow: Flow) -> Result<(), Error> {
        let flow = [Signal::Flush, Signal::Census]
            .into_iter()
            .fold(flow, |flow, signal| flow.and_then(|()| self.head.signal(signal)));
        flow.map_err(|Halted| {
            self.bench.error.take().unwrap_or_else(|| Error::setup("an operator has failed before"))
        })
    }
}

impl<In, Out> Drop for Harness<In, Out> {
    fn drop(&mut self) {
        while self.head.signal(Signal::Close).is_err() {}
    }
}

impl<In, Out> fmt::Debug for Harness<In, Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Harness").field("watermark", &self.watermark).finish_non_exhaustive()
    }
}

/// A host that fuses every edge.
struct Bench {
    topology: Topology,
    meters: Vec<Arc<Meter>>,
    focus: Arc<Focus>,
    now: Cell<Timestamp>,
    next_tick: Cell<Timestamp>,
    error: RefCell<Option<Error>>,
    /// The operator that the test feeds.
    first: NodeId,
    saved: RefCell<HashMap<NodeId, Saved>>,
    stored: RefCell<HashMap<NodeId, StoredOperator>>,
}

impl Bench {
    fn build(self: &Rc<Self>, program: &Program) -> Result<Box<dyn OperatorHead>, Error> {
        let Entry::Operator(entry) = program.entry(self.first)? else {
            unreachable!("the second node is a map")
        };
        Ok(entry.build(&Task::new(self.clone(), Arc::clone(&self.focus))))
    }
}

impl Host for Bench {
    fn subtask(&self) -> Subtask {
        Subtask::new(0, 1)
    }

    fn wire(&self, _: EdgeId) -> Option<Wire> {
        None
    }

    fn meter(&self, node: NodeId) -> Arc<Meter> {
        Arc::clone(&self.meters[node.index()])
    }

    fn fail(&self, error: BoxError) -> Halted {
        let node = &self.topology[self.focus.get()];
        let culprit =
            Culprit { name: node.name.clone(), uid: node.options.uid.clone(), subtask: Some(0) };
        self.error.borrow_mut().get_or_insert(Error::new(ErrorKind::Failed, error).blame(culprit));
        Halted
    }

    fn pace(&self, _: usize) -> Result<Pace, Halted> {
        Ok(Pace { chunk_limit: 1024, flush: false })
    }

    fn now(&self) -> Timestamp {
        self.now.get()
    }

    fn tick_at(&self, time: Timestamp) {
        self.next_tick.update(|next| next.min(time));
    }

    fn waker(&self) -> Waker {
        Waker::noop().clone()
    }

    fn user_file(&self, _: &str) -> Option<&Path> {
        None
    }

    fn key_groups(&self) -> KeyGroups {
        KeyGroups::new(self.topology[self.focus.get()].options.max_parallelism.unwrap_or(128))
    }

    fn restored(&self) -> Option<StoredOperator> {
        self.stored.borrow_mut().remove(&self.focus.get())
    }

    fn save(&self, saved: Saved) {
        self.saved.borrow_mut().insert(self.focus.get(), saved);
    }

    fn had_finished(&self) -> bool {
        false
    }

    fn identity(&self) -> u64 {
        self.focus.get().index() as u64
    }

    fn is_checkpointed(&self) -> bool {
        true
    }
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
struct Capture<T>(Sender<Emitted<T>>);

impl<T> Clone for Capture<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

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
