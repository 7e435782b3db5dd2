//! An `async fn` as an operator: when it waits for its requests, and how it stores them.

use std::marker::PhantomData;

use chainfuse_core::chain::{Call, Logic, Process, Stage};
use chainfuse_core::describe::bind::Bind;
use chainfuse_core::operator::Fallible;
use chainfuse_core::record::{Chunk, Failed};
use chainfuse_core::rules::Hints;
use chainfuse_core::schema::Redistribution;
use chainfuse_core::snapshot::{Barrier, DeclaredState, RestoredState, Snapshot, StateDescriptor};
use chainfuse_core::time::Mark;
use chainfuse_core::{Record, Result, Setup, Timestamp};
use derive_where::derive_where;

use super::requests::{AsyncCall, RequestOptions, Requests};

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
        let stored = unanswered().read_all(&state.subtasks)?.into_iter();
        let records = stored.map(|(millis, record)| (Timestamp::from_millis(millis), record));
        call.instance.request(records, call.out, &mut call.sides.0)
    }

    /// It is called only at the end of the input, since `on_mark` is overridden, and waits for every
    /// answer.
    fn on_watermark<N: Stage<In = Op::Out>>(call: Call<'_, Self, N>, _: Timestamp) -> Result<()> {
        Self::stop(call)
    }

    fn on_mark<N: Stage<In = Op::Out>>(
        call: Call<'_, Self, N>,
        mark: Mark,
    ) -> Result<Option<Mark>> {
        call.instance.queue_mark(mark);
        let is_last = mark == Mark::Watermark(Timestamp::MAX);
        (if is_last { Self::stop(call) } else { Self::flush(call) }).map(|()| None)
    }

    /// An answer wakes the task, which flushes before it sleeps again, and so emits it here.
    fn flush<N: Stage<In = Op::Out>>(call: Call<'_, Self, N>) -> Result<()> {
        call.instance.wait_for(usize::MAX, call.out, &mut call.sides.0)
    }

    /// After a rescale, a stored request and the later records of its split may be in different
    /// subtasks. So where their order matters, all are answered first and none is stored.
    fn prepare_snapshot<N: Stage<In = Op::Out>>(call: Call<'_, Self, N>, _: Barrier) -> Result<()> {
        let Requests { options, context, .. } = &*call.instance;
        let keeps_order = options.ordered && context.policy.demands.order.is_some();
        if keeps_order && !context.policy.is_serial { Self::stop(call) } else { Ok(()) }
    }

    fn snapshot(this: &mut Self::Instance, snapshot: &mut Snapshot) -> Result<()> {
        unanswered::<T>().write(snapshot, |to| {
            this.unanswered().try_for_each(|(time, record)| to.put(&(), &time.as_millis(), record))
        })
    }

    fn stop<N: Stage<In = Op::Out>>(call: Call<'_, Self, N>) -> Result<()> {
        call.instance.wait_for(0, call.out, &mut call.sides.0)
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
        call.instance.request(chunk.drain(), call.out, &mut call.sides.0)
    }
}
