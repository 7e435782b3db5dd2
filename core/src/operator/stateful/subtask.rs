//! The life of a stateful operator's subtask.

use std::marker::PhantomData;
use std::rc::Rc;

use derive_where::derive_where;

use super::{Access, OnRecord, Scope, Stateful};
use crate::chain::{Call, Logic, Needs, Process, Sides, Stage};
use crate::key::Pick;
use crate::record::Chunk;
use crate::rules::Hints;
use crate::snapshot::{DeclaredState, RestoredState, Snapshot};
use crate::state::{Clock, Context, KeyedStore, Row, Ttl};
use crate::task::{Execution, OperatorContext, StateSize};
use crate::{Key, Parameter, Result, Setup, Timestamp};

/// `Op` over keys `K`, with a tuple of `Selectors` for its inputs.
#[derive_where(Clone; Op, Selectors)]
pub struct StatefulOperator<Op, K, Selectors>(
    pub(crate) Op,
    pub(crate) Selectors,
    pub(crate) PhantomData<fn(K)>,
);

/// One subtask of a [`StatefulOperator`].
pub struct OpenStateful<Op: Stateful<K>, K, Selectors> {
    pub(super) user: Op::Instance,
    pub(super) store: KeyedStore<K, Op::Keyed, Op::Shared>,
    /// The times that the user's next call sees.
    pub(super) times: Context,
    pub(super) ttls: Ttls,
    pub(super) context: Rc<OperatorContext>,
    selectors: Selectors,
}

pub(super) struct Ttls {
    /// One for each keyed handle, unless none has one.
    pub all: Vec<Option<Ttl>>,
    /// The last watermark that state has expired by. A timer comes before that of its own watermark.
    pub horizon: Timestamp,
    /// Whether each record moves that too, as in batch mode, where no earlier one follows.
    follows_records: bool,
}

/// Drops expired state, calls the user's code, and starts the TTL of what it wrote.
#[inline(always)]
pub(super) fn with_ttls<Op: Stateful<K>, K>(
    Scope { key, keyed, shared, context }: Scope<'_, K, Op>,
    ttls: &mut Ttls,
    call: impl FnOnce(Scope<'_, K, Op>) -> Result<()>,
) -> Result<()> {
    if const { !Op::TTL_CLOCKS.is_empty() } {
        if ttls.follows_records && key.is_some() {
            ttls.horizon = ttls.horizon.max(context.timestamp);
        }
        keyed.expire(
            Context { watermark: ttls.horizon, ..*context },
            Op::TTL_CLOCKS,
            &mut ttls.all,
        );
    }
    call(Scope { key, keyed, shared, context })?;
    if const { !Op::TTL_CLOCKS.is_empty() } {
        let deadline = keyed.start_ttls(Op::TTL_CLOCKS, &ttls.all);
        keyed.await_expiry(deadline);
    }
    Ok(())
}

impl<Op: Stateful<K>, K: Key, Selectors> OpenStateful<Op, K, Selectors> {
    fn read_clock(&mut self) {
        self.times.now = self.context.host.now();
    }

    fn await_expiry(&mut self) {
        self.store.await_expiry(self.times.now);
    }
}

impl<Op: Stateful<K>, K: Key, Selectors: Parameter> Logic for StatefulOperator<Op, K, Selectors> {
    type Out = Op::Out;
    type Sides = Op::Sides;
    type Instance = OpenStateful<Op, K, Selectors>;
    const HINTS: Hints<'static> = Op::HINTS;
    const SIDE_NAMES: &'static [&'static str] = Op::SIDE_NAMES;
    const NEEDS: Needs = Op::NEEDS;

    fn states(&self) -> Vec<DeclaredState> {
        KeyedStore::declare(Op::bindings(&[]))
    }

    fn open(self, setup: &Setup) -> Result<Self::Instance> {
        let (context, never) = (Rc::clone(&setup.context), Timestamp::MIN);
        let user = self.0.open(setup)?;
        let all = Op::ttls(&user);
        Ok(OpenStateful {
            user,
            store: KeyedStore::new(Op::bindings(&all), setup),
            ttls: Ttls {
                all,
                horizon: never,
                follows_records: context.host.job().execution == Execution::Batch,
            },
            times: Context { timestamp: never, watermark: never, now: context.host.now() },
            context,
            selectors: self.1,
        })
    }

    fn restore<N>(Call { instance, .. }: Call<'_, Self, N>, state: &RestoredState) -> Result<()> {
        instance.store.restore(state)?;
        instance.times.watermark = instance.store.watermark();
        instance.ttls.horizon = instance.times.watermark;
        instance.await_expiry();
        Ok(())
    }

    fn on_watermark<N: Stage<In = Op::Out>>(
        mut call: Call<'_, Self, N>,
        time: Timestamp,
    ) -> Result<()> {
        call.instance.read_clock();
        call.advance(time).map(|()| call.instance.await_expiry())
    }

    fn on_peak(this: &mut Self::Instance, time: Timestamp) {
        this.store.note_peak(time);
    }

    fn end_key<N: Stage<In = Op::Out>>(
        mut call: Call<'_, Self, N>,
        watermark: Timestamp,
    ) -> Result<()> {
        if watermark < Timestamp::MAX {
            call.advance(watermark)?;
        } else if call.instance.context.policy.semantics.drops_pending {
            call.fire_listed_timers()?;
        } else {
            call.fire_remaining_timers()?;
        }
        (call.instance.times.watermark, call.instance.ttls.horizon) =
            (Timestamp::MIN, Timestamp::MIN);
        call.instance.store.end_key()
    }

    fn on_tick<N: Stage<In = Op::Out>>(mut call: Call<'_, Self, N>, now: Timestamp) -> Result<()> {
        if call.instance.context.is_batch() {
            return Ok(());
        }
        call.instance.read_clock();
        call.instance.store.expire(call.instance.times.now, &call.instance.ttls.all)?;
        call.fire_timers(Clock::Processing, now).map(|()| call.instance.await_expiry())
    }

    fn snapshot(this: &mut Self::Instance, snapshot: &mut Snapshot) -> Result<()> {
        this.store.snapshot(snapshot)
    }

    fn state_size(this: &mut Self::Instance) -> StateSize {
        StateSize { entries: this.store.row_count(), ..this.store.size() }
    }

    fn finish<N: Stage<In = Op::Out>>(mut call: Call<'_, Self, N>) -> Result<()> {
        call.instance.read_clock();
        call.fire_remaining_timers()?;
        call.at(Timestamp::MAX);
        let OpenStateful { user, store, times, .. } = call.instance;
        times.timestamp = Timestamp::MAX;
        let (keyed, shared) = (&mut Op::Keyed::default(), &mut store.rows.shared);
        let scope = Scope { key: None, keyed, shared, context: times };
        Op::on_time(user, None, scope, call.out, call.sides)
    }

    fn close(this: Self::Instance) -> Result<()> {
        Op::close(this.user)
    }
}

impl<Op, K: Key, Selectors, In, const INPUT: usize> Process<In, INPUT>
    for StatefulOperator<Op, K, Selectors>
where
    Op: OnRecord<K, In, INPUT, Access: Access<Selectors::Picked, In, K>>,
    Selectors: Parameter + Pick<INPUT>,
{
    fn process<N: Stage<In = Op::Out>>(
        call: Call<'_, Self, N>,
        chunk: &mut Chunk<In>,
    ) -> Result<()> {
        let Call { instance: this, out, sides } = call;
        this.read_clock();
        let OpenStateful { user, store, times: context, ttls, selectors, .. } = this;
        let mut timestamps = chunk.times.drain(..);
        context.timestamp = Timestamp::MIN;
        out.at(Timestamp::MIN);
        Op::Sides::at(sides, Timestamp::MIN);
        Op::Access::visit(
            store,
            selectors.pick(),
            chunk.records.drain(..),
            #[inline(always)]
            |key, keyed, shared, record| {
                if let Some(time) = timestamps.next() {
                    context.timestamp = time;
                    out.at(time);
                    Op::Sides::at(sides, time);
                }
                with_ttls::<Op, K>(
                    Scope { key, keyed, shared, context },
                    ttls,
                    #[inline(always)]
                    |scope| Op::on_record(user, record, scope, out, sides),
                )
            },
        )?;
        this.await_expiry();
        Ok(())
    }
}
