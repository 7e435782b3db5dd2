//! `async fn` operators.
//!
//! The task polls its own requests, so they may borrow the operator and need not be `Send`. Each
//! subtask has a tokio runtime of one thread, which drives sockets, timers and whatever is spawned.

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::rc::Rc;
use std::task::{self, Poll, Waker};
use std::time::Duration;

use chainfuse_core::describe::bind::Bind;
use chainfuse_core::describe::{Node, Runs};
use chainfuse_core::fusion::{Chunk, Emit, Failed, Fanout, Output, Setup, Signal, Stage, Task};
use chainfuse_core::operator::{Fallible, Logic, Process};
use chainfuse_core::rules::Hints;
use chainfuse_core::schema::Redistribution;
use chainfuse_core::snapshot::{self, DeclaredState, Snapshot};
use chainfuse_core::{Record, Result, Timestamp};
use futures_util::future::LocalBoxFuture;
use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::runtime::{self, Runtime};
use tokio::time::{sleep, timeout};

/// How often a task that waits for an answer looks for a cancellation.
const CANCELLATION_CHECK: Duration = Duration::from_millis(50);

/// The pause before the first retry. It doubles for each further one, up to 128 times this.
const FIRST_BACKOFF: Duration = Duration::from_millis(10);

/// The `async fn` of an operator.
pub trait AsyncCall<T>: Logic<Sides = ()> {
    /// Makes one attempt.
    fn call(
        instance: &Self::Instance,
        record: &T,
    ) -> impl Future<Output = Result<Option<Self::Out>>>;
}

/// Runs an `async` hook, within the runtime that its operator has entered.
pub fn block_on<F: Future>(hook: F) -> F::Output {
    runtime::Handle::current().block_on(hook)
}

/// The kind of an `async fn` operator.
#[derive(Debug)]
pub struct Asynchronous;

impl<Op: AsyncCall<T>, T: Record, K> Bind<Op, T, K> for Asynchronous {
    type Logic = AsyncMap<Op, T>;

    fn bind(operator: Op, _: K) -> AsyncMap<Op, T> {
        let policy = Policy {
            in_flight: 100,
            ordered: true,
            timeout: None,
            retries: 0,
            splits_failed: false,
        };
        AsyncMap { operator, policy, records: PhantomData }
    }
}

/// What [`AsyncOptions`] sets.
#[derive(Debug, Clone, Copy)]
pub struct Policy {
    in_flight: usize,
    ordered: bool,
    timeout: Option<Duration>,
    retries: u32,
    splits_failed: bool,
}

/// Sets how the `async fn` operator that was just added makes its requests. It is in the prelude.
///
/// ```
/// # use chainfuse::prelude::*;
/// #[operator]
/// async fn look_up(id: &u64) -> Result<String> {
///     Ok(format!("customer {id}"))
/// }
///
/// #[job]
/// fn names(env: &Env) {
///     env.source(iter(0..1000)).apply(look_up()).in_flight(64).unordered().timeout(SECOND).retries(3).sink(print());
/// }
/// ```
pub trait AsyncOptions: Sized {
    #[doc(hidden)]
    #[must_use]
    fn with_policy(self, edit: impl FnOnce(&mut Policy)) -> Self;

    /// The most records that one subtask has taken and not yet emitted: 100 by default, and at least 1.
    #[must_use]
    fn in_flight(self, records: usize) -> Self {
        self.with_policy(|policy| policy.in_flight = records.max(1))
    }

    /// Emits each result as it comes, rather than in the order of the input. None passes a watermark.
    #[must_use]
    fn unordered(self) -> Self {
        self.with_policy(|policy| policy.ordered = false)
    }

    /// Fails an attempt that takes longer than `limit`. By default none does.
    #[must_use]
    fn timeout(self, limit: Duration) -> Self {
        self.with_policy(|policy| policy.timeout = Some(limit))
    }

    /// Makes up to `retries` more attempts after a failure, with pauses that double from 10 ms to 1.28 s.
    #[must_use]
    fn retries(self, retries: u32) -> Self {
        self.with_policy(|policy| policy.retries = retries)
    }
}

impl<Up, Op: AsyncCall<T>, T: Record, Set> AsyncOptions for Node<Up, Runs<AsyncMap<Op, T>>, Set> {
    fn with_policy(self, edit: impl FnOnce(&mut Policy)) -> Self {
        self.__with_logic(|mut logic| {
            edit(&mut logic.policy);
            logic
        })
    }
}

/// The operator `Op` with its policy.
pub struct AsyncMap<Op, T> {
    operator: Op,
    policy: Policy,
    records: PhantomData<fn(T)>,
}

impl<Op: Clone, T> Clone for AsyncMap<Op, T> {
    fn clone(&self) -> Self {
        Self { operator: self.operator.clone(), ..*self }
    }
}

impl<Op: AsyncCall<T>, T: Record> Fallible<T> for AsyncMap<Op, T> {
    type Catching = Self;

    fn catching(self) -> Self {
        Self { policy: Policy { splits_failed: true, ..self.policy }, ..self }
    }
}

/// One subtask of an [`AsyncMap`]. The runtime comes last, so that it outlives what uses it.
pub struct Requests<Op: Logic, T> {
    pending: FuturesUnordered<Request<Op::Out>>,
    instance: Rc<Op::Instance>,
    /// In the order of the input, from the entry numbered `first`.
    queue: VecDeque<Slot<T, Op::Out>>,
    first: usize,
    in_flight: usize,
    policy: Policy,
    /// After a rescale, a stored request and the later records of its split may be in different
    /// subtasks. So where their order matters, none is stored.
    drains_at_barriers: bool,
    task: Task,
    waker: Waker,
    runtime: Runtime,
}

/// It yields its number in the queue.
type Request<U> = LocalBoxFuture<'static, (usize, Answer<U>)>;
type Answer<U> = Result<Option<U>>;
type Failures<T> = (Output<Failed<T>, Fanout<Failed<T>>>,);

enum Slot<T, U> {
    /// It shares its record with the request, so that a checkpoint can store it.
    Request(Timestamp, Rc<T>, Option<Answer<U>>),
    Emitted,
    Mark(Signal),
}

/// The records that have been taken and not emitted, indexed by their timestamps.
fn unanswered<T: Record>() -> snapshot::Slot<(), i64, T> {
    snapshot::Slot::new("requests", "requests in flight", Redistribution::Subtask)
}

impl<Op: AsyncCall<T>, T: Record> Requests<Op, T> {
    /// Makes a request for each record, as soon as there is room for it.
    fn request<N: Stage<In = Op::Out>>(
        &mut self,
        records: impl IntoIterator<Item = (Timestamp, T)>,
        out: &mut Output<Op::Out, N>,
        failures: &mut Failures<T>,
    ) -> Result<()> {
        for (time, record) in records {
            if self.in_flight >= self.policy.in_flight {
                self.settle(self.policy.in_flight - 1, out, failures)?;
            }
            let (number, record) = (self.first + self.queue.len(), Rc::new(record));
            let (instance, policy) = (Rc::clone(&self.instance), self.policy);
            self.queue.push_back(Slot::Request(time, Rc::clone(&record), None));
            self.in_flight += 1;
            self.pending.push(Box::pin(async move {
                (number, attempts::<Op, T>(&instance, &record, policy).await)
            }));
        }
        self.settle(usize::MAX, out, failures)
    }

    fn save(&self, snapshot: &mut Snapshot) -> Result<()> {
        unanswered::<T>().write(snapshot, |entries| {
            self.queue.iter().try_for_each(|slot| match slot {
                Slot::Request(time, record, _) => entries.put(&(), &time.as_millis(), &**record),
                Slot::Emitted | Slot::Mark(_) => Ok(()),
            })
        })
    }

    fn restored(&self) -> Result<Vec<(Timestamp, T)>> {
        let mut records = Vec::new();
        if let Some(stored) = self.task.restored() {
            unanswered().read(&stored, |(), time, record| {
                records.push((Timestamp::from_millis(time), record));
            })?;
        }
        Ok(records)
    }

    /// Emits what has been answered, and waits until no more than `most` records are in flight.
    fn settle<N: Stage<In = Op::Out>>(
        &mut self,
        most: usize,
        out: &mut Output<Op::Out, N>,
        failures: &mut Failures<T>,
    ) -> Result<()> {
        loop {
            {
                let (_entered, mut context) =
                    (self.runtime.enter(), task::Context::from_waker(&self.waker));
                while let Poll::Ready(Some((number, answer))) =
                    self.pending.poll_next_unpin(&mut context)
                {
                    Self::note(&mut self.queue[number - self.first], answer);
                }
            }
            self.emit_answered(out, failures)?;
            if self.in_flight <= most || out.is_closed() {
                return Ok(());
            }
            // Nothing may be held back downstream during a wait of unknown length.
            if self.task.pace(0).is_err() {
                return Err("the job is cancelled".into());
            }
            out.send_signal(Signal::Flush);
            failures.0.send_signal(Signal::Flush);
            let next = self
                .runtime
                .block_on(async { timeout(CANCELLATION_CHECK, self.pending.next()).await });
            if let Ok(Some((number, answer))) = next {
                Self::note(&mut self.queue[number - self.first], answer);
            }
        }
    }

    fn note(slot: &mut Slot<T, Op::Out>, answer: Answer<Op::Out>) {
        if let Slot::Request(.., place) = slot {
            *place = Some(answer);
        }
    }

    fn emit_answered<N: Stage<In = Op::Out>>(
        &mut self,
        out: &mut Output<Op::Out, N>,
        (failed,): &mut Failures<T>,
    ) -> Result<()> {
        let mut place = 0;
        while let Some(slot) = self.queue.get_mut(place) {
            match slot {
                Slot::Request(time, _, answer) => match answer.take() {
                    Some(outcome) => {
                        out.at(*time);
                        failed.at(*time);
                        self.in_flight -= 1;
                        match (outcome, std::mem::replace(slot, Slot::Emitted)) {
                            (Ok(result), _) => {
                                if let Some(record) = result {
                                    out.emit(record);
                                }
                            }
                            (Err(error), Slot::Request(_, input, _))
                                if self.policy.splits_failed =>
                            {
                                let input = Rc::into_inner(input).expect("its request has ended");
                                failed.emit_failed(input, error);
                            }
                            (Err(error), _) => return Err(error),
                        }
                    }
                    None if self.policy.ordered => break,
                    None => place += 1,
                },
                Slot::Mark(_) if place > 0 => break,
                Slot::Mark(signal) => {
                    out.send_signal(*signal);
                    failed.send_signal(*signal);
                    *slot = Slot::Emitted;
                }
                Slot::Emitted if place > 0 => place += 1,
                Slot::Emitted => {
                    self.queue.pop_front();
                    self.first += 1;
                }
            }
        }
        Ok(())
    }
}

async fn attempts<Op: AsyncCall<T>, T>(
    instance: &Op::Instance,
    record: &T,
    policy: Policy,
) -> Result<Option<Op::Out>> {
    let mut retries = 0;
    loop {
        let attempt = Op::call(instance, record);
        let outcome = match policy.timeout {
            Some(limit) => timeout(limit, attempt)
                .await
                .unwrap_or_else(|_| Err(format!("no answer within {limit:?}").into())),
            None => attempt.await,
        };
        if outcome.is_ok() || retries == policy.retries {
            return outcome;
        }
        sleep(FIRST_BACKOFF * (1 << retries.min(7))).await;
        retries += 1;
    }
}

impl<Op: AsyncCall<T>, T: Record> Logic for AsyncMap<Op, T> {
    type Out = Op::Out;
    type Sides = (Failed<T>,);
    type Instance = Requests<Op, T>;
    const HINTS: Hints<'static> = Op::HINTS;
    const SIDE_NAMES: &'static [&'static str] = &["failed"];
    const PASSES_MARKS: bool = true;

    fn states(&self) -> Vec<DeclaredState> {
        vec![unanswered::<T>().declare()]
    }

    fn open(self, setup: &Setup) -> Result<Requests<Op, T>> {
        if runtime::Handle::try_current().is_ok() {
            let help = "help: use a `Harness` in a plain `#[test]`, outside any runtime";
            return Err(format!(
                "it has a tokio runtime of its own, and cannot run inside another\n{help}"
            )
            .into());
        }
        let runtime =
            runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let instance = {
            let _entered = runtime.enter();
            Rc::new(self.operator.open(setup)?)
        };
        let (pending, queue, task) =
            (FuturesUnordered::new(), VecDeque::new(), setup.task().clone());
        Ok(Requests {
            pending,
            instance,
            queue,
            first: 0,
            in_flight: 0,
            policy: self.policy,
            drains_at_barriers: setup.policy().demands.order.is_some()
                && !setup.policy().is_serial
                && self.policy.ordered,
            waker: task.waker(),
            task,
            runtime,
        })
    }

    fn signal<N>(
        this: &mut Self::Instance,
        signal: Signal,
        out: &mut Output<Op::Out, N>,
        failures: &mut Failures<T>,
    ) -> Result<()>
    where
        N: Stage<In = Op::Out>,
    {
        if signal.is_mark() {
            this.queue.push_back(Slot::Mark(signal));
        }
        match signal {
            Signal::Restore => this.request(this.restored()?, out, failures),
            Signal::Barrier(barrier) => {
                if this.drains_at_barriers {
                    this.settle(0, out, failures)?;
                }
                this.task.snapshot(barrier, |snapshot| this.save(snapshot))
            }
            Signal::Finish | Signal::Watermark(Timestamp::MAX) | Signal::Stop => {
                this.settle(0, out, failures)
            }
            // An answer wakes the task, which flushes before it waits again, and so comes here.
            _ => this.settle(usize::MAX, out, failures),
        }
    }

    fn close(Requests { pending, instance, runtime, .. }: Self::Instance) -> Result<()> {
        let _entered = runtime.enter();
        drop(pending);
        Rc::into_inner(instance).map_or(Ok(()), Op::close)
    }
}

impl<Op: AsyncCall<T>, T: Record> Process<T> for AsyncMap<Op, T> {
    fn process<N>(
        this: &mut Self::Instance,
        chunk: &mut Chunk<T>,
        out: &mut Output<Op::Out, N>,
        failures: &mut Failures<T>,
    ) -> Result<()>
    where
        N: Stage<In = Op::Out>,
    {
        this.request(chunk.drain(), out, failures)
    }
}
