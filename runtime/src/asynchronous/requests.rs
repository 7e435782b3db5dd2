//! The requests that one subtask has in flight, and the order in which their answers leave.

use std::collections::VecDeque;
use std::rc::Rc;
use std::task::{self, Poll, Waker};
use std::time::Duration;

use chainfuse_core::chain::{Logic, Output, SideOutput, Stage};
use chainfuse_core::record::{Emit, Failed};
use chainfuse_core::task::{OperatorContext, Signal};
use chainfuse_core::time::Mark;
use chainfuse_core::{Record, Result, Setup, Timestamp};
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
    /// Each yields the number of its entry in the queue.
    pending: FuturesUnordered<LocalBoxFuture<'static, (usize, Answer<Op::Out>)>>,
    instance: Rc<Op::Instance>,
    /// In the order of the input, from the entry with the number `first`.
    queue: VecDeque<Queued<T, Op::Out>>,
    first: usize,
    in_flight: usize,
    pub(super) options: RequestOptions,
    pub(super) context: Rc<OperatorContext>,
    waker: Waker,
    runtime: Runtime,
}

type Answer<U> = Result<Option<U>>;

enum Queued<T, U> {
    /// The entry shares its record with the request, so that a checkpoint can store it.
    Request(Timestamp, Rc<T>, Option<Answer<U>>),
    Emitted,
    Mark(Mark),
}

impl<Op: AsyncCall<T>, T: Record> Requests<Op, T> {
    pub(super) fn open(operator: Op, options: RequestOptions, setup: &Setup) -> Result<Self> {
        if runtime::Handle::try_current().is_ok() {
            return Err("it has a tokio runtime of its own, and cannot run inside another\n\
                        help: use a `Harness` in a plain `#[test]`, outside any runtime"
                .into());
        }
        let runtime =
            runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let instance = {
            let _entered = runtime.enter();
            Rc::new(operator.open(setup)?)
        };
        let (pending, queue) = Default::default();
        let (context, waker) = (Rc::clone(&setup.context), setup.waker());
        Ok(Self {
            pending,
            instance,
            queue,
            first: 0,
            in_flight: 0,
            options,
            context,
            waker,
            runtime,
        })
    }

    pub(super) fn close(self) -> Result<()> {
        let Self { pending, instance, runtime, .. } = self;
        let _entered = runtime.enter();
        drop(pending);
        Rc::into_inner(instance).map_or(Ok(()), Op::close)
    }

    /// Makes a request for each record, as soon as there is room for it.
    pub(super) fn request<N: Stage<In = Op::Out>>(
        &mut self,
        records: impl IntoIterator<Item = (Timestamp, T)>,
        out: &mut Output<Op::Out, N>,
        failed: &mut SideOutput<Failed<T>>,
    ) -> Result<()> {
        for (time, record) in records {
            if self.in_flight >= self.options.in_flight {
                self.wait_for(self.options.in_flight - 1, out, failed)?;
            }
            let (number, record) = (self.first + self.queue.len(), Rc::new(record));
            let (instance, options) = (Rc::clone(&self.instance), self.options);
            self.queue.push_back(Queued::Request(time, Rc::clone(&record), None));
            self.in_flight += 1;
            self.pending.push(Box::pin(async move {
                (number, attempts::<Op, T>(&instance, &record, options).await)
            }));
        }
        self.wait_for(usize::MAX, out, failed)
    }

    /// Holds `mark` back until all the records before it have been emitted.
    pub(super) fn queue_mark(&mut self, mark: Mark) {
        self.queue.push_back(Queued::Mark(mark));
    }

    /// The records that have been taken and not emitted.
    pub(super) fn unanswered(&self) -> impl Iterator<Item = (Timestamp, &T)> {
        self.queue.iter().filter_map(|entry| match entry {
            Queued::Request(time, record, _) => Some((*time, &**record)),
            Queued::Emitted | Queued::Mark(_) => None,
        })
    }

    /// Emits what has been answered, and waits until no more than `most` records are in flight.
    pub(super) fn wait_for<N: Stage<In = Op::Out>>(
        &mut self,
        most: usize,
        out: &mut Output<Op::Out, N>,
        failed: &mut SideOutput<Failed<T>>,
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
            self.emit_answered(out, failed)?;
            if self.in_flight <= most || out.is_closed() {
                return Ok(());
            }
            // Nothing may be held back downstream during a wait of unknown length.
            if self.context.host.pace(0).is_err() {
                return Err("the job is cancelled".into());
            }
            out.send_signal(Signal::Flush);
            failed.send_signal(Signal::Flush);
            let next = self
                .runtime
                .block_on(async { timeout(CANCELLATION_CHECK, self.pending.next()).await });
            if let Ok(Some((number, answer))) = next {
                Self::note(&mut self.queue[number - self.first], answer);
            }
        }
    }

    fn note(entry: &mut Queued<T, Op::Out>, answer: Answer<Op::Out>) {
        if let Queued::Request(.., slot) = entry {
            *slot = Some(answer);
        }
    }

    /// Emits the answers that need wait for no earlier one, and the marks that nothing comes before.
    fn emit_answered<N: Stage<In = Op::Out>>(
        &mut self,
        out: &mut Output<Op::Out, N>,
        failed: &mut SideOutput<Failed<T>>,
    ) -> Result<()> {
        let mut index = 0;
        while let Some(entry) = self.queue.get_mut(index) {
            match entry {
                Queued::Request(time, _, answer) => match answer.take() {
                    Some(outcome) => {
                        out.at(*time);
                        failed.at(*time);
                        self.in_flight -= 1;
                        match (outcome, std::mem::replace(entry, Queued::Emitted)) {
                            (Ok(result), _) => {
                                if let Some(record) = result {
                                    out.emit(record);
                                }
                            }
                            (Err(error), Queued::Request(_, input, _))
                                if self.options.splits_failed =>
                            {
                                let input = Rc::into_inner(input).expect("its request has ended");
                                failed.emit_failed(input, error);
                            }
                            (Err(error), _) => return Err(error),
                        }
                    }
                    None if self.options.ordered => break,
                    None => index += 1,
                },
                Queued::Mark(_) if index > 0 => break,
                Queued::Mark(mark) => {
                    out.send_signal(Signal::Mark(*mark));
                    failed.send_signal(Signal::Mark(*mark));
                    *entry = Queued::Emitted;
                }
                Queued::Emitted if index > 0 => index += 1,
                Queued::Emitted => {
                    self.queue.pop_front();
                    self.first += 1;
                }
            }
        }
        Ok(())
    }
}

/// Makes the request for `record`, with its timeout and its retries.
async fn attempts<Op: AsyncCall<T>, T>(
    instance: &Op::Instance,
    record: &T,
    options: RequestOptions,
) -> Result<Option<Op::Out>> {
    let mut retries = 0;
    loop {
        let attempt = Op::call(instance, record);
        let outcome = match options.timeout {
            Some(limit) => timeout(limit, attempt)
                .await
                .unwrap_or_else(|_| Err(format!("no answer within {limit:?}").into())),
            None => attempt.await,
        };
        if outcome.is_ok() || retries == options.retries {
            return outcome;
        }
        sleep(FIRST_BACKOFF * (1 << retries.min(7))).await;
        retries += 1;
    }
}
