//! Operators under test, with no thread and a clock that stands still.

mod ends;
mod outputs;
mod spec;
mod storage;

use std::collections::HashMap;
use std::convert::Infallible;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::task::Waker;
use std::time::Duration;

use chainfuse_core::describe::{BoxStream, Env};
use chainfuse_core::exchange::Batch;
use chainfuse_core::record::Chunk;
use chainfuse_core::snapshot::{Barrier, StoredOperator};
use chainfuse_core::spill::Spill;
use chainfuse_core::task::{Flow, Halted, Host};
use chainfuse_core::time::{Mark, SplitEvent};
use chainfuse_core::{Error, Program, Record, Timestamp};

use crate::Config;
use crate::admission::check_storable;
use crate::checkpoint::{Archive, Checkpoint, IMPATIENT};
use crate::late::check_late;
use crate::recovery::Start;
use crate::task::control::Control;
use crate::task::driver::{Task, TaskEvent};
use crate::task::host::Clock;
use crate::task::pace::Pacer;
use crate::task::spec::TaskSpec;
use ends::input;
use outputs::{Outputs, TakeSides};

pub use ends::Emitted;

/// The most records in one chunk.
const CHUNK_LIMIT: usize = 1024;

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
#[derive(derive_more::Debug)]
#[debug("Harness {{ watermark: {watermark}, .. }}")]
pub struct Harness<In, Out, Second = Infallible, Sides = ()> {
    task: Task,
    /// The number of streams that the test feeds, each through a channel of its own.
    inputs: usize,
    output: Receiver<Emitted<Out>>,
    take_sides: TakeSides<Sides>,
    watermark: Timestamp,
    program: Program,
    spill: Spill,
    checkpoints: Archive,
    types: PhantomData<fn(In, Second)>,
}

impl<In: Record, Out: Record, Sides> Harness<In, Out, Infallible, Sides> {
    /// Opens the operators that `build` applies to a stream with event time. It returns a stream, or one with
    /// its [side outputs](Self::take_sides).
    pub fn new<S: Outputs<Kind, Main = Out, Sides = Sides>, Kind>(
        build: impl FnOnce(BoxStream<In>) -> S,
    ) -> Result<Self, Error> {
        Self::describe(1, |env| build(input(env)))
    }
}

impl<In: Record, Out: Record, Second: Record, Sides> Harness<In, Out, Second, Sides> {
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
    pub fn with_two_inputs<S: Outputs<Kind, Main = Out, Sides = Sides>, Kind>(
        build: impl FnOnce(BoxStream<In>, BoxStream<Second>) -> S,
    ) -> Result<Self, Error> {
        Self::describe(2, |env| build(input(env), input(env)))
    }

    /// Like [`push`](Self::push), for the second stream.
    pub fn push_second(&mut self, time: Timestamp, record: Second) -> Result<(), Error> {
        self.feed(1, time, record)
    }
}

impl<In: Record, Out: Record, Second, Sides> Harness<In, Out, Second, Sides> {
    fn describe<S: Outputs<Kind, Main = Out, Sides = Sides>, Kind>(
        inputs: usize,
        build: impl FnOnce(&Env) -> S,
    ) -> Result<Self, Error> {
        let (sender, output) = mpsc::channel();
        let mut take_sides = None;
        let program =
            Program::describe("harness", |env| take_sides = Some(build(env).capture(sender)))?;
        let take_sides = take_sides.ok_or_else(|| Error::setup("the harness has no output"))?;
        let spill = crate::spill::open(Some(u64::MAX), None)?;
        let checkpoints = Archive::open(Arc::new(storage::InMemory::default()))?;
        let task = build_task(
            spec::task(&program, spec::view(&program), &spill)?,
            inputs,
            Timestamp::from_millis(0),
        );
        let (watermark, types) = (Timestamp::MIN, PhantomData);
        let mut this = Self {
            task,
            inputs,
            output,
            take_sides,
            watermark,
            program,
            spill,
            checkpoints,
            types,
        };
        this.start().map(|()| this)
    }

    /// Sets [`Config::state_memory`], which has no limit at first. With 0, all keyed state goes to disk and back
    /// between any two calls.
    ///
    /// ```
    /// # use chainfuse::prelude::*;
    /// let mut sums = Harness::new(|numbers: BoxStream<u64>| numbers.key_with(|_| ()).reduce(|sum, n| *sum += n))?;
    /// sums.set_state_memory(0);
    /// sums.push(Timestamp::MIN, 1)?;
    /// sums.push(Timestamp::MIN, 2)?;
    /// assert_eq!(sums.take_output(), [1, 3]);
    /// # Ok::<(), chainfuse::Error>(())
    /// ```
    pub fn set_state_memory(&mut self, bytes: u64) {
        self.spill.budget.set_limit(bytes.try_into().unwrap_or(usize::MAX));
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
        let whole = self.checkpoints.take_need_for_whole();
        let ack = self.task.checkpoint(Barrier { number: 1, stores: true, last: false, whole });
        let mut saved: HashMap<_, _> =
            ack.map_err(|Halted| self.error())?.saved.into_iter().collect();
        let operators = graph.operators().filter_map(|(vertex, operator)| {
            let subtasks = vec![saved.remove(&operator.node)?];
            Some(StoredOperator { subtasks, ..StoredOperator::planned(vertex, operator) })
        });
        self.checkpoints.add(&mut Checkpoint::new(&graph.name, operators.collect()), IMPATIENT)?;
        self.checkpoints.prune(1, true)?;
        let (_, checkpoint) =
            self.checkpoints.newest()?.ok_or_else(|| Error::setup("the checkpoint is gone"))?;
        let claims = Start::plan(&self.program, &config, &checkpoint.operators)?.claims;
        claims.check_no_loss(false, "the harness")?;

        self.task.try_close().map_err(|Halted| self.error())?;
        let host = self.task.host();
        let mut spec = spec::task(&self.program, Arc::clone(&host.view), &self.spill)?;
        spec.restored =
            claims.by_node.iter().map(|(&node, it)| (node, it.share(host.subtask()))).collect();
        self.task = build_task(spec, self.inputs, host.now());
        self.start()
    }

    fn start(&mut self) -> Result<(), Error> {
        self.drive(Task::start)?;
        self.send_marks(&SplitEvent::SINGLE_SPLIT.map(Mark::Split))
    }

    /// Feeds in one record with the timestamp `time`.
    pub fn push(&mut self, time: Timestamp, record: In) -> Result<(), Error> {
        self.feed(0, time, record)
    }

    fn feed<T: Record>(&mut self, channel: usize, time: Timestamp, record: T) -> Result<(), Error> {
        self.send(channel, Chunk { records: vec![record], times: vec![time] }, &[])
    }

    fn send<T: Record>(
        &mut self,
        channel: usize,
        mut chunk: Chunk<T>,
        marks: &[Mark],
    ) -> Result<(), Error> {
        if self.task.has_ended() {
            return Err(Error::setup(
                "the input of the harness has ended, since `finish` was called",
            ));
        }
        let batch = &mut Batch::default();
        batch.load(&mut chunk, &mut marks.iter().map(|&mark| (0, mark)).collect());
        self.drive(|task| task.step(Some(TaskEvent::Batch { channel, input: 0, batch })).map(drop))
    }

    /// Raises the watermark to `time`, unless it is that high already.
    pub fn watermark(&mut self, time: Timestamp) -> Result<(), Error> {
        if time <= self.watermark {
            return Ok(());
        }
        self.watermark = time;
        self.send_marks(&[Mark::Watermark(time)])
    }

    /// Moves the clock on by `time`, stopping at each moment that an operator waits for.
    pub fn advance(&mut self, time: Duration) -> Result<(), Error> {
        let end = self.task.host().now() + time;
        while let tick = self.task.host().next_tick()
            && tick <= end
            && tick < Timestamp::MAX
        {
            self.task.host().set_time(tick.max(self.task.host().now()), Clock::Moved);
            self.drive(|task| task.step(None).map(drop))?;
        }
        self.task.host().set_time(end, Clock::Still);
        Ok(())
    }

    /// Ends the input. As in a job, that is an error if late records were dropped unasked.
    pub fn finish(&mut self) -> Result<(), Error> {
        self.drive(Task::finish_channels)?;
        check_late(&self.program, None, self.task.host().view.meters())
    }

    /// Removes the records that have come out so far.
    pub fn take_output(&mut self) -> Vec<Out> {
        self.output.try_iter().map(|emitted| emitted.record).collect()
    }

    /// The same, with their times.
    pub fn take_emitted(&mut self) -> Vec<Emitted<Out>> {
        self.output.try_iter().collect()
    }

    /// Removes the records that have come out of the side output so far, or a tuple of those for up to four.
    ///
    /// ```
    /// # use chainfuse::prelude::*;
    /// let mut sorted = Harness::new(|ids: BoxStream<u64>| ids.key_by(|id| id).sort_by_time().split_late())?;
    /// let noon: Timestamp = "2018-01-31T12:00:00Z".parse()?;
    /// sorted.watermark(noon)?;
    /// sorted.push(noon - SECOND, 7)?;
    /// assert_eq!((sorted.take_output(), sorted.take_sides()), (vec![], vec![7]));
    /// # Ok::<(), chainfuse::BoxError>(())
    /// ```
    pub fn take_sides(&mut self) -> Sides {
        (self.take_sides)()
    }

    /// The keys that have state, and the values that open windows hold.
    pub fn state_count(&self) -> u64 {
        self.task.host().view.meters().map(|(_, meter)| meter.state_entries.get()).sum()
    }

    /// The timers that operators have set and that have not fired.
    pub fn timer_count(&self) -> u64 {
        self.task.host().view.meters().map(|(_, meter)| meter.timers.get()).sum()
    }

    /// Sends `marks` on every input.
    fn send_marks(&mut self, marks: &[Mark]) -> Result<(), Error> {
        (0..self.inputs).try_for_each(|channel| self.send::<()>(channel, Chunk::default(), marks))
    }

    /// Makes one `call` on the task, and brings its output and its meters up to date.
    fn drive(&mut self, call: impl FnOnce(&mut Task) -> Flow) -> Result<(), Error> {
        let task = &mut self.task;
        let flow = call(task).and_then(|()| task.rest()).and_then(|_| task.report_metrics());
        flow.map_err(|Halted| self.error())
    }

    fn error(&self) -> Error {
        let error = self.task.host().control.take_error();
        error.unwrap_or_else(|| Error::setup("an operator has failed before"))
    }
}

/// A task with a channel into each of its `inputs`, whose clock stands at `now`.
fn build_task(spec: TaskSpec, inputs: usize, now: Timestamp) -> Task {
    let control = Arc::new(Control::new(vec![Waker::noop().clone()], 0));
    let task =
        spec.build(&control, Pacer::fixed(CHUNK_LIMIT), &vec![1; inputs], |_| HashMap::new());
    task.host().set_time(now, Clock::Still);
    task
}

impl<In, Out, Second, Sides> Drop for Harness<In, Out, Second, Sides> {
    fn drop(&mut self) {
        while self.task.try_close().is_err() {}
    }
}
