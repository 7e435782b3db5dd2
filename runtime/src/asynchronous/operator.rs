//! An `async fn` as an operator: when it waits for its requests, and how it stores them.

use std::marker::PhantomData;
use std::time::{Duration, Instant};

use chainfuse_core::chain::{Call, Logic, Process, Stage};
use chainfuse_core::describe::bind::Bind;
use chainfuse_core::operator::Fallible;
use chainfuse_core::record::{Chunk, Emit, Failed};
use chainfuse_core::rules::Hints;
use chainfuse_core::schema::Redistribution;
use chainfuse_core::snapshot::{Barrier, DeclaredState, RestoredState, Snapshot, StateDescriptor};
use chainfuse_core::task::Next;
use chainfuse_core::time::Mark;
use chainfuse_core::{Record, Result, Setup, Timestamp};
use derive_where::derive_where;

use super::requests::{AsyncCall, LONGEST_SILENCE, RequestOptions, Requests, Wait};

/// How long a job that stops with a checkpoint waits for answers. The rest are stored, and requested again.
const STOP_GRACE: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
enum Unanswered {
    #[error(
        "the job has stopped, and {0} of its records are lost since no answer has come for {LONGEST_SILENCE:?}\n\
         help: set `.timeout(..)` on the operator, or run with `--checkpoint-dir`"
    )]
    Lost(usize),
    #[error(
        "the job cannot finish, since {0} of its records have had no answer for {LONGEST_SILENCE:?}\n\
         help: set `.timeout(..)` on the operator"
    )]
    Unfinished(usize),
    #[error(
        "the checkpoint holds requests that were not answered, whose order another parallelism would not keep\n\
         help: run at parallelism {0} until a later checkpoint is complete"
    )]
    Rescaled(usize),
}

/// Runs an `async` hook, within the runtime that its operator has entered.
pub fn block_on<F: Future>(hook: F) -> F::Output {
    tokio::runtime::Handle::current().block_on(hook)
}

/// The kind of an `async fn` operator.
#[derive(Debug)]
pub struct Asynchronous;

impl<Op: AsyncCall<T>, T: Record, K> Bind<Op, T, K> for Asynchronous {
    type Logic = AsyncOperator<Op, T>;

    fn bind(operator: Op, _: K) -> Self::Logic {
        let options = RequestOptions {
            in_flight: 100,
            ordered: true,
            timeout: None,
            retries: 0,
            splits_failed: false,
        };
        AsyncOperator { operator, options, records: PhantomData }
    }
}

/// The function `Op` with its options.
#[derive_where(Clone; Op)]
pub struct AsyncOperator<Op, T> {
    operator: Op,
    pub(super) options: RequestOptions,
    records: PhantomData<fn(T)>,
}

impl<Op: AsyncCall<T>, T: Record> Fallible<T> for AsyncOperator<Op, T> {
    type Catching = Self;

    fn catching(self) -> Self {
        Self { options: RequestOptions { splits_failed: true, ..self.options }, ..self }
    }
}

/// The records that have been taken and not emitted. The index is a record's timestamp.
fn unanswered<T: Record>() -> StateDescriptor<(), i64, T> {
    StateDescriptor::new("requests", "requests in flight", Redistribution::Subtask)
}

/// After a rescale, a stored request and the later records of its split may be in different subtasks. So
/// where their order matters, a checkpoint should hold none.
fn avoids_storing<Op: Logic, T>(Requests { options, context, .. }: &Requests<Op, T>) -> bool {
    options.ordered && context.policy.demands.order.is_some() && !context.policy.is_serial
}

fn wait<Op: AsyncCall<T>, T: Record, N: Stage<In = Op::Out>>(
    Call { instance, out, sides: (failed,) }: Call<'_, AsyncOperator<Op, T>, N>,
    wait: Wait,
) -> Result<()> {
    instance.wait(wait, out, failed)
}

impl<Op: AsyncCall<T>, T: Record> Logic for AsyncOperator<Op, T> {
    type Out = Op::Out;
    type Sides = (Failed<T>,);
    type Instance = Requests<Op, T>;
    const HINTS: Hints<'static> = Op::HINTS;
    const SIDE_NAMES: &'static [&'static str] = &["failed"];

    fn states(&self) -> Vec<DeclaredState> {
        vec![unanswered::<T>().declare()]
    }

    fn open(self, setup: &Setup) -> Result<Requests<Op, T>> {
        Requests::open(self.operator, self.options, setup)
    }

    fn restore<N: Stage<In = Op::Out>>(
        call: Call<'_, Self, N>,
        state: &RestoredState,
    ) -> Result<()> {
        let (stored, before) = (unanswered().read_all(&state.subtasks)?, state.subtasks.len());
        let is_rescaled = before != call.instance.context.host.subtask().count();
        if is_rescaled && avoids_storing(call.instance) && !stored.is_empty() {
            return Err(Unanswered::Rescaled(before).into());
        }
        for (millis, record) in stored {
            call.instance.queue.push(Timestamp::from_millis(millis), record);
        }
        wait(call, Wait::No)
    }

    /// It is called only at the end of the input, since `on_mark` is overridden.
    fn on_watermark<N: Stage<In = Op::Out>>(call: Call<'_, Self, N>, _: Timestamp) -> Result<()> {
        call.instance.wait(Wait::ToTheEnd, call.out, &mut call.sides.0)?;
        let count = call.instance.queue.records().len();
        if count == 0 || call.out.is_closed() {
            Ok(())
        } else {
            Err(Unanswered::Unfinished(count).into())
        }
    }

    fn on_mark<N: Stage<In = Op::Out>>(
        call: Call<'_, Self, N>,
        mark: Mark,
    ) -> Result<Option<Mark>> {
        call.instance.queue.push_mark(mark);
        let is_last = mark == Mark::Watermark(Timestamp::MAX);
        wait(call, if is_last { Wait::ForAnswers } else { Wait::No }).map(|()| None)
    }

    /// An answer wakes the task, which flushes before it sleeps again, and so emits it here.
    fn flush<N: Stage<In = Op::Out>>(call: Call<'_, Self, N>) -> Result<()> {
        wait(call, Wait::No)
    }

    fn settle<N: Stage<In = Op::Out>>(call: Call<'_, Self, N>, next: Next) -> Result<()> {
        wait(call, if next == Next::End { Wait::ForAnswers } else { Wait::ForRoom })
    }

    fn prepare_snapshot<N: Stage<In = Op::Out>>(
        call: Call<'_, Self, N>,
        at: Barrier,
    ) -> Result<()> {
        let count = call.instance.queue.records().len();
        match (call.instance.has_stopped, count) {
            (true, 1..) if !at.stores => Err(Unanswered::Lost(count).into()),
            (false, _) if avoids_storing(call.instance) => wait(call, Wait::WhileAnswered),
            _ => Ok(()),
        }
    }

    fn snapshot(this: &mut Self::Instance, snapshot: &mut Snapshot) -> Result<()> {
        this.is_swamped = this.queue.has_unrequested();
        unanswered::<T>().write(snapshot, |to| {
            this.queue
                .records()
                .try_for_each(|(time, record)| to.put(&(), &time.as_millis(), record))
        })
    }

    fn stop<N: Stage<In = Op::Out>>(call: Call<'_, Self, N>) -> Result<()> {
        call.instance.has_stopped = true;
        let stores =
            call.instance.context.host.job().is_checkpointed && !avoids_storing(call.instance);
        wait(
            call,
            if stores { Wait::Until(Instant::now() + STOP_GRACE) } else { Wait::WhileAnswered },
        )
    }

    fn close(this: Self::Instance) -> Result<()> {
        this.close()
    }
}

impl<Op: AsyncCall<T>, T: Record> Process<T> for AsyncOperator<Op, T> {
    fn process<N: Stage<In = Op::Out>>(
        call: Call<'_, Self, N>,
        chunk: &mut Chunk<T>,
    ) -> Result<()> {
        chunk.drain().for_each(|(time, record)| call.instance.queue.push(time, record));
        wait(call, Wait::ForRoom)
    }
}
