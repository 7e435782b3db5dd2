//! The requests that one subtask has in flight, and how it waits for them.

use std::rc::Rc;
use std::sync::Arc;
use std::task::{self, Poll, Waker};
use std::time::{Duration, Instant};

use chainfuse_core::chain::{Logic, Output, SideOutput, Stage};
use chainfuse_core::record::{Emit, Failed};
use chainfuse_core::task::{OperatorContext, Signal};
use chainfuse_core::{Record, Result, Setup};
use futures_util::future::LocalBoxFuture;
use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::runtime::Runtime;
use tokio::time::timeout;

use super::attempts::Stalls;
use super::queue::{Leaving, Queue};

/// How often a task that waits for an answer looks whether it has to do something else.
const LOOK_UP_INTERVAL: Duration = Duration::from_millis(50);

/// After this long without an answer, the requests count as stuck rather than slow.
const STUCK_AFTER: Duration = Duration::from_secs(1);

/// How long no answer may come before those that are outstanding are [given up on](Wait::WhileAnswered).
pub(super) const LONGEST_SILENCE: Duration = Duration::from_secs(10);

/// The `async fn` of an operator.
pub trait AsyncCall<T>: Logic<Sides = ()> {
    /// Makes one attempt.
    fn call(
        instance: &Self::Instance,
        record: &T,
    ) -> impl Future<Output = Result<Option<Self::Out>>>;
}

/// What [`AsyncOptions`](super::AsyncOptions) and `split_failed` set.
#[derive(Debug, Clone, Copy)]
pub struct RequestOptions {
    pub(super) in_flight: usize,
    pub(super) ordered: bool,
    pub(super) timeout: Option<Duration>,
    pub(super) retries: u32,
    pub(super) splits_failed: bool,
}

/// One subtask of an `async fn` operator. The runtime comes last, so that it outlives what uses it.
pub struct Requests<Op: Logic, T> {
    /// Each yields the number of its record in the queue.
    pending: FuturesUnordered<LocalBoxFuture<'static, (u64, Answer<Op::Out>)>>,
    instance: Rc<Op::Instance>,
    pub(super) queue: Queue<T, Answer<Op::Out>>,
    /// How long it has waited since the last answer.
    silence: Duration,
    /// Whether records that had no room at the last checkpoint may still be waiting for it.
    pub(super) is_swamped: bool,
    /// Whether the job has stopped, so that nothing more may be emitted.
    pub(super) has_stopped: bool,
    pub(super) options: RequestOptions,
    pub(super) context: Rc<OperatorContext>,
    stalls: Arc<Stalls>,
    runtime: Runtime,
}

type Answer<U> = Result<Option<U>>;

/// How long [`Requests::wait`] does. Once the job is asked to stop or drain, none outlasts `WhileAnswered`.
#[derive(Clone, Copy)]
pub(super) enum Wait {
    /// It only emits what has been answered.
    No,
    /// Until every record has been requested, or the task has other work.
    ForRoom,
    /// Until every record has been answered, or the task has other work.
    ForAnswers,
    /// Until every record has been answered, or it is this late.
    Until(Instant),
    /// Until every record has been answered, or requests without a timeout have long been silent.
    WhileAnswered,
    /// Until every record has been answered.
    ToTheEnd,
}

impl<Op: AsyncCall<T>, T: Record> Requests<Op, T> {
    pub(super) fn open(operator: Op, options: RequestOptions, setup: &Setup) -> Result<Self> {
        let runtime = super::new_runtime()?;
        let instance = {
            let _entered = runtime.enter();
            Rc::new(operator.open(setup)?)
        };
        Ok(Self {
            pending: FuturesUnordered::new(),
            instance,
            queue: Queue::new(options.ordered),
            silence: Duration::ZERO,
            is_swamped: false,
            has_stopped: false,
            options,
            context: Rc::clone(&setup.context),
            stalls: Stalls::new(setup.waker()),
            runtime,
        })
    }

    pub(super) fn close(self) -> Result<()> {
        let Self { pending, instance, runtime, .. } = self;
        let _entered = runtime.enter();
        drop(pending);
        Rc::into_inner(instance).map_or(Ok(()), Op::close)
    }

    /// Makes requests as there is room for them, and emits their answers, for as long as `wait` says.
    pub(super) fn wait<N: Stage<In = Op::Out>>(
        &mut self,
        wait: Wait,
        out: &mut Output<Op::Out, N>,
        failed: &mut SideOutput<Failed<T>>,
    ) -> Result<()> {
        loop {
            self.poll();
            self.emit_answered(out, failed)?;
            if out.is_closed() {
                return Ok(());
            }
            if self.request() {
                continue;
            }
            if self.is_over(wait) {
                return Ok(());
            }
            if self.context.host.pace(0).is_err() {
                return Err("the job is cancelled".into());
            }
            // Nothing may be held back downstream during a wait of unknown length.
            out.send_signal(Signal::Flush);
            failed.send_signal(Signal::Flush);
            self.stalls.end();
            let next = async { timeout(LOOK_UP_INTERVAL, self.pending.next()).await };
            if let Ok(Some((number, answer))) = self.runtime.block_on(next) {
                self.queue.answer(number, answer);
                self.silence = Duration::ZERO;
            } else {
                self.silence += LOOK_UP_INTERVAL;
            }
        }
    }

    fn is_over(&self, wait: Wait) -> bool {
        let (is_empty, host) = (self.queue.records().len() == 0, &self.context.host);
        let is_silent = self.options.timeout.is_none() && self.silence >= LONGEST_SILENCE;
        // Each barrier brings in all that is before it, so a backlog that is being worked off goes first.
        let heeds_barriers = !self.is_swamped || self.silence >= STUCK_AFTER;
        match wait {
            _ if is_empty || is_silent && host.stopping().is_some() => true,
            Wait::No => true,
            Wait::ForRoom => !self.queue.has_unrequested() || host.must_give_way(heeds_barriers),
            Wait::ForAnswers => host.must_give_way(true),
            Wait::Until(deadline) => Instant::now() >= deadline,
            Wait::WhileAnswered => is_silent,
            Wait::ToTheEnd => false,
        }
    }

    /// Makes the requests that there is room for, and returns whether there were any.
    fn request(&mut self) -> bool {
        let (before, RequestOptions { in_flight, timeout, retries, .. }) =
            (self.pending.len(), self.options);
        while let Some((number, record)) = self.queue.next_request(in_flight) {
            let (instance, stalls) = (Rc::clone(&self.instance), Arc::clone(&self.stalls));
            self.pending.push(Box::pin(async move {
                (number, stalls.attempts((timeout, retries), || Op::call(&instance, &record)).await)
            }));
        }
        self.is_swamped &= self.queue.has_unrequested();
        self.pending.len() > before
    }

    /// Lets the requests move on, and notes their answers.
    fn poll(&mut self) {
        let (_entered, waker) = (self.runtime.enter(), Waker::from(Arc::clone(&self.stalls)));
        let mut context = task::Context::from_waker(&waker);
        self.stalls.end();
        while let Poll::Ready(Some((number, answer))) = self.pending.poll_next_unpin(&mut context) {
            self.queue.answer(number, answer);
            self.silence = Duration::ZERO;
        }
    }

    fn emit_answered<N: Stage<In = Op::Out>>(
        &mut self,
        out: &mut Output<Op::Out, N>,
        failed: &mut SideOutput<Failed<T>>,
    ) -> Result<()> {
        while let Some(leaving) = self.queue.pop() {
            match leaving {
                Leaving::Answer(time, _, Ok(Some(record))) => {
                    out.at(time);
                    out.emit(record);
                }
                Leaving::Answer(_, _, Ok(None)) => {}
                Leaving::Answer(time, input, Err(error)) if self.options.splits_failed => {
                    failed.at(time);
                    failed
                        .emit_failed(Rc::into_inner(input).expect("its request has ended"), error);
                }
                Leaving::Answer(_, _, Err(error)) => return Err(error),
                Leaving::Mark(mark) => {
                    out.send_signal(Signal::Mark(mark));
                    failed.send_signal(Signal::Mark(mark));
                }
            }
        }
        Ok(())
    }
}
