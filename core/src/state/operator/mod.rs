//! Runs an operator that has state, timers, a key or a context.

mod firing;

use std::marker::PhantomData;
use std::time::Duration;

use super::persist::{Handles, Persist};
use super::{Access, Clock, Context, KeyedParts, OnRecord, Scope, Stateful};
use crate::fusion::{Chunk, Output, Setup, Signal, Stage, Stamped, Task};
use crate::key::{Pick, Place};
use crate::operator::{Logic, Needs, Process, SideOutputs};
use crate::rules::Hints;
use crate::snapshot::{DeclaredState, Snapshot, StoredOperator};
use crate::time::Agenda;
use crate::{Key, Parameter, Result, Timestamp};

/// Expired state that nothing touches is dropped by a sweep, at most this often.
const SHORTEST_SWEEP: Duration = Duration::from_millis(500);

/// `Op` over keys `K`, with a tuple of `Selectors` for its inputs.
pub struct WithState<Op, K, Selectors>(
    pub(crate) Op,
    pub(crate) Selectors,
    pub(crate) PhantomData<fn(K)>,
);

impl<Op: Clone, K, Selectors: Clone> Clone for WithState<Op, K, Selectors> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), self.1.clone(), PhantomData)
    }
}

/// One subtask of a [`WithState`].
pub struct StatefulSubtask<Op: Stateful<K>, K, Selectors> {
    callee: Callee<Op, K>,
    selectors: Selectors,
    handles: Handles<K, Op::Keyed, Op::Shared>,
    next_sweep: Timestamp,
    peak: Timestamp,
    /// Whether processing-time timers are dropped at the end of the input.
    drops_pending: bool,
    task: Task,
}

/// The operator itself, and its times.
struct Callee<Op: Logic, K> {
    instance: Op::Instance,
    /// Of event time, and of processing time.
    agendas: [Agenda<K>; 2],
    context: Context,
}

impl<Op: Stateful<K>, K: Key> Callee<Op, K> {
    /// Lets `call` work on the state at `place`, and then keeps that state if anything is in it.
    #[inline(always)]
    fn visit(
        &mut self,
        place: Option<Place<'_, K, Op::Keyed>>,
        shared: &mut Op::Shared,
        call: impl FnOnce(&mut Op::Instance, Scope<'_, K, Op>) -> Result<()>,
    ) -> Result<()> {
        let vacancy = match place {
            Some(Place::Known(mut entry)) => {
                let (key, keyed) = entry.get_mut();
                self.call(Some(key), keyed, shared, call)?;
                if keyed.are_vacant() {
                    entry.remove();
                }
                return Ok(());
            }
            Some(Place::New(vacancy)) => Some(vacancy),
            None => None,
        };
        let mut keyed = Op::Keyed::default();
        self.call(vacancy.as_ref().map(|vacancy| &vacancy.key), &mut keyed, shared, call)?;
        if let Some(vacancy) = vacancy.filter(|_| !keyed.are_vacant()) {
            vacancy.fill(keyed);
        }
        Ok(())
    }

    #[inline(always)]
    fn call(
        &mut self,
        key: Option<&K>,
        keyed: &mut Op::Keyed,
        shared: &mut Op::Shared,
        call: impl FnOnce(&mut Op::Instance, Scope<'_, K, Op>) -> Result<()>,
    ) -> Result<()> {
        let Self { instance, agendas, context } = self;
        keyed.renew(context.now, Op::ttls().as_ref());
        call(instance, Scope { key, keyed, shared, context })?;
        keyed.seal(context.now, Op::ttls().as_ref());
        if let Some(key) = key {
            Self::enqueue(agendas, key, keyed);
        }
        Ok(())
    }

    #[inline(always)]
    fn stamp<N>(
        &mut self,
        time: Timestamp,
        out: &mut Output<Op::Out, N>,
        sides: &mut SideOutputs<Op>,
    ) {
        self.context.timestamp = time;
        out.at(time);
        sides.at(time);
    }

    /// Puts `key` into the agendas for its earliest timers, unless it is there already.
    #[inline(always)]
    fn enqueue(agendas: &mut [Agenda<K>; 2], key: &K, keyed: &mut Op::Keyed) {
        let (event, processing) = Op::timers(keyed);
        if let Some(time) = event.and_then(|timers| timers.0.enqueue()) {
            agendas[Clock::Event as usize].add(time, key.clone());
        }
        if let Some(time) = processing.and_then(|timers| timers.0.enqueue()) {
            agendas[Clock::Processing as usize].add(time, key.clone());
        }
    }
}

impl<Op: Stateful<K>, K: Key, Selectors> StatefulSubtask<Op, K, Selectors> {
    fn save(&mut self, snapshot: &mut Snapshot) -> Result<()> {
        snapshot.set_watermark(self.callee.context.watermark);
        snapshot.set_peak(self.peak);
        Op::persisted().iter().try_for_each(|state| state.save(&mut self.handles, snapshot))
    }

    fn restore(&mut self, stored: &StoredOperator) -> Result<()> {
        (self.callee.context.watermark, self.peak) = (stored.watermark(), stored.peak());
        for state in Op::persisted() {
            state.restore(&mut self.handles, stored, self.callee.context.now)?;
        }
        for (key, keyed) in self.handles.keys.iter_mut() {
            Callee::<Op, K>::enqueue(&mut self.callee.agendas, key, keyed);
        }
        Ok(())
    }

    fn sweep(&mut self) {
        let now = self.callee.context.now;
        if self.next_sweep <= now {
            self.next_sweep = Timestamp::MAX;
            self.handles.keys.retain(|keyed| {
                keyed.renew(now, Op::ttls().as_ref());
                !keyed.are_vacant()
            });
        }
    }

    fn await_tick(&mut self) {
        if let Some(&ttl) =
            Op::ttls().as_ref().iter().flatten().min().filter(|_| self.handles.keys.len() > 0)
        {
            self.next_sweep =
                self.next_sweep.min(self.callee.context.now + (ttl / 2).max(SHORTEST_SWEEP));
        }
        self.task.tick_at(
            self.next_sweep.min(self.callee.agendas[Clock::Processing as usize].next_time()),
        );
    }
}

impl<Op: Stateful<K>, K: Key, Selectors: Parameter> Logic for WithState<Op, K, Selectors> {
    type Out = Op::Out;
    type Sides = Op::Sides;
    type Instance = StatefulSubtask<Op, K, Selectors>;
    const HINTS: Hints<'static> = Op::HINTS;
    const SIDE_NAMES: &'static [&'static str] = Op::SIDE_NAMES;
    const NEEDS: Needs = Op::NEEDS;

    fn states(&self) -> Vec<DeclaredState> {
        Op::persisted().into_iter().map(Persist::declare).collect()
    }

    fn open(self, setup: &Setup) -> Result<Self::Instance> {
        let context =
            Context { timestamp: Timestamp::MIN, watermark: Timestamp::MIN, now: setup.task.now() };
        Ok(StatefulSubtask {
            callee: Callee { instance: self.0.open(setup)?, agendas: Default::default(), context },
            selectors: self.1,
            handles: Handles::default(),
            next_sweep: Timestamp::MAX,
            peak: Timestamp::MIN,
            drops_pending: setup.policy.semantics.drops_pending,
            task: setup.task.clone(),
        })
    }

    fn signal<N>(
        this: &mut Self::Instance,
        signal: Signal,
        out: &mut Output<Op::Out, N>,
        sides: &mut SideOutputs<Op>,
    ) -> Result<()>
    where
        N: Stage<In = Op::Out>,
    {
        if matches!(signal, Signal::Watermark(_) | Signal::Finish | Signal::Tick(_)) {
            this.callee.context.now = this.task.now();
        }
        match signal {
            Signal::Watermark(time) => this.advance(time, out, sides)?,
            Signal::Peak(time) => this.peak = this.peak.max(time),
            Signal::Finish => this.finish(out, sides)?,
            Signal::Tick(now) => {
                this.sweep();
                this.fire(Clock::Processing, now, out, sides)?;
            }
            Signal::Restore => {
                this.task.restored().map_or(Ok(()), |stored| this.restore(&stored))?;
            }
            Signal::Barrier(barrier) => {
                this.task.clone().snapshot(barrier, |snapshot| this.save(snapshot))?;
            }
            _ => return Ok(()),
        }
        this.await_tick();
        Ok(())
    }

    fn census(this: &mut Self::Instance) -> (usize, usize) {
        let timers = this.handles.keys.iter_mut().map(|(_, keyed)| {
            let (event, processing) = Op::timers(keyed);
            event.map_or(0, |timers| timers.0.count())
                + processing.map_or(0, |timers| timers.0.count())
        });
        let timers = timers.sum();
        (this.handles.keys.len(), timers)
    }

    fn close(this: Self::Instance) -> Result<()> {
        Op::close(this.callee.instance)
    }
}

impl<Op, K: Key, Selectors, In, const INPUT: usize> Process<In, INPUT>
    for WithState<Op, K, Selectors>
where
    Op: OnRecord<K, In, INPUT, Access: Access<Selectors::Picked, In, K>>,
    Selectors: Parameter + Pick<INPUT>,
{
    fn process<N>(
        this: &mut Self::Instance,
        chunk: &mut Chunk<In>,
        out: &mut Output<Op::Out, N>,
        sides: &mut SideOutputs<Op>,
    ) -> Result<()>
    where
        N: Stage<In = Op::Out>,
    {
        this.callee.context.now = this.task.now();
        let (callee, Handles { keys, shared }) = (&mut this.callee, &mut this.handles);
        let mut times = chunk.times.drain(..);
        callee.stamp(Timestamp::MIN, out, sides);
        Op::Access::visit(
            keys,
            this.selectors.pick(),
            chunk.records.drain(..),
            #[inline(always)]
            |place, record| {
                if let Some(time) = times.next() {
                    callee.stamp(time, out, sides);
                }
                callee.visit(
                    place,
                    shared,
                    #[inline(always)]
                    |instance, scope| Op::on_record(instance, record, scope, out, sides),
                )
            },
        )?;
        this.await_tick();
        Ok(())
    }
}
