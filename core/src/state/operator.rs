//! Runs an operator that has state, timers, a key or a context.

use std::borrow::Cow;
use std::hash::BuildHasher;
use std::marker::PhantomData;
use std::time::Duration;

use super::persist::{Handles, Persist, Persisted};
use super::{Context, EventTimers, KeyedPart, ProcessingTimers};
use crate::fusion::{Chunk, Output, SideOutputs, Signal, Stage, Stamped, Task};
use crate::key::{Pick, Selector};
use crate::operator::{Emit, Logic, Process, Setup};
use crate::rules::Hints;
use crate::snapshot::{Declared, Snapshot, StoredOperator};
use crate::time::Agenda;
use crate::{Key, Parameter, Result, Timestamp};

/// Expired state that nothing touches is dropped by a sweep, at most this often.
const SHORTEST_SWEEP: Duration = Duration::from_millis(500);

/// The clock of a timer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Clock {
    /// The watermark.
    Event,
    /// The machine's.
    Processing,
}

/// What one call may reach.
pub struct Scope<'a, K, Op: Stateful<K>> {
    /// The current key, unless the input has none.
    pub key: Option<&'a K>,
    /// Its state.
    pub keyed: &'a mut Op::Keyed,
    /// The state without a key.
    pub shared: &'a mut Op::Shared,
    /// The times.
    pub context: &'a Context,
}

/// An operator with state under keys `K`. `#[operator]` implements it.
pub trait Stateful<K>: Logic {
    /// The state and timers of one key.
    type Keyed: KeyedParts;
    /// The state without a key.
    type Shared: Default + 'static;

    /// The time to live of each of the keyed parts. It is no constant, since `2 * HOUR` is none.
    fn ttls() -> impl AsRef<[Option<Duration>]>;

    /// Each part, with its name.
    fn persisted() -> Vec<Persisted<K, Self::Keyed, Self::Shared>>
    where
        K: Key;

    /// The timers among the keyed parts.
    fn timers(keyed: &mut Self::Keyed)
    -> (Option<&mut EventTimers>, Option<&mut ProcessingTimers>);

    /// Calls the method for a timer, or `#[finish]` if there is no `timer`.
    fn on_time<N: Stage<In = Self::Out>>(
        instance: &mut Self::Instance,
        timer: Option<(Clock, Timestamp)>,
        scope: Scope<'_, K, Self>,
        out: &mut Output<Self::Out, N>,
        sides: &mut SideOutputs<Self>,
    ) -> Result<()>;
}

/// One input of a [`Stateful`] operator.
pub trait OnRecord<K, In, const INPUT: usize>: Stateful<K> {
    /// [`ByKey`] or [`NoKey`].
    type Access;

    /// Calls the method of that input.
    fn on_record<N: Stage<In = Self::Out>>(
        instance: &mut Self::Instance,
        record: In,
        scope: Scope<'_, K, Self>,
        out: &mut Output<Self::Out, N>,
        sides: &mut SideOutputs<Self>,
    ) -> Result<()>;
}

/// How an input with the selector `S` finds a key `K`.
pub trait Access<S, T, K: Clone> {
    /// The key of `record`, if the input needs one.
    fn key<'r>(selector: &S, record: &'r T) -> Option<Cow<'r, K>>;
}

/// The input uses keyed state, timers or the key.
#[derive(Debug)]
pub struct ByKey;

/// It uses none of them.
#[derive(Debug)]
pub struct NoKey;

impl<S: Selector<T, Key = K>, T, K: Clone> Access<S, T, K> for ByKey {
    #[inline(always)]
    fn key<'r>(selector: &S, record: &'r T) -> Option<Cow<'r, K>> {
        Some(selector.key(record))
    }
}

impl<S, T, K: Clone> Access<S, T, K> for NoKey {
    #[inline(always)]
    fn key<'r>(_: &S, _: &'r T) -> Option<Cow<'r, K>> {
        None
    }
}

/// A list of [`KeyedPart`]s, as `(first, (second, ()))`.
pub trait KeyedParts: Default + 'static {
    /// Drops what has expired from the parts that have a time to live.
    fn renew(&mut self, _now: Timestamp, _ttls: &[Option<Duration>]) {}

    /// Whether no part holds anything.
    fn are_vacant(&self) -> bool {
        true
    }
}

impl KeyedParts for () {}

impl<First: KeyedPart, Rest: KeyedParts> KeyedParts for (First, Rest) {
    #[inline(always)]
    fn renew(&mut self, now: Timestamp, ttls: &[Option<Duration>]) {
        if let Some(ttl) = ttls[0] {
            self.0.renew(now, now + ttl);
        }
        self.1.renew(now, &ttls[1..]);
    }

    #[inline(always)]
    fn are_vacant(&self) -> bool {
        self.0.is_vacant() && self.1.are_vacant()
    }
}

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
    instance: Op::Instance,
    selectors: Selectors,
    handles: Handles<K, Op::Keyed, Op::Shared>,
    /// Of event time, and of processing time.
    agendas: [Agenda<K>; 2],
    context: Context,
    next_sweep: Timestamp,
    task: Task,
}

/// Which key a call is for: one that has state, by its place in the table, or one that has none.
enum Target<K> {
    Known(usize),
    New(K, u64),
    Unkeyed,
}

impl<Op: Stateful<K>, K: Key, Selectors> StatefulSubtask<Op, K, Selectors> {
    #[inline(always)]
    fn find(&self, key: Option<Cow<'_, K>>) -> Target<K> {
        let Some(key) = key else { return Target::Unkeyed };
        let hash = self.handles.hasher.hash_one(&*key);
        let place = self.handles.keys.find_bucket_index(hash, |(known, _)| *known == *key);
        place.map_or_else(|| Target::New(key.into_owned(), hash), Target::Known)
    }

    /// Lets `call` work on the state of `target`, and then keeps that state if anything is in it.
    #[inline(always)]
    fn visit(
        &mut self,
        target: Target<K>,
        call: impl FnOnce(&mut Op::Instance, Scope<'_, K, Op>) -> Result<()>,
    ) -> Result<()> {
        let Self { instance, handles: Handles { keys, hasher, shared }, agendas, context, .. } =
            self;
        let run = |key: Option<&K>, keyed: &mut Op::Keyed| {
            keyed.renew(context.now, Op::ttls().as_ref());
            let outcome = call(instance, Scope { key, keyed, shared, context });
            if let Some(key) = key {
                Self::enqueue(agendas, key, keyed);
            }
            outcome
        };
        match target {
            Target::Known(place) => {
                let Ok(mut entry) = keys.get_bucket_entry(place) else { return Ok(()) };
                let (key, keyed) = entry.get_mut();
                run(Some(key), keyed)?;
                if keyed.are_vacant() {
                    entry.remove();
                }
            }
            Target::New(key, hash) => {
                let mut keyed = Op::Keyed::default();
                run(Some(&key), &mut keyed)?;
                if !keyed.are_vacant() {
                    keys.insert_unique(hash, (key, keyed), |(key, _)| hasher.hash_one(key));
                }
            }
            Target::Unkeyed => run(None, &mut Op::Keyed::default())?,
        }
        Ok(())
    }

    /// Puts `key` into the agendas for its earliest timers, unless it is there already.
    #[inline(always)]
    fn enqueue(agendas: &mut [Agenda<K>; 2], key: &K, keyed: &mut Op::Keyed) {
        let (event, processing) = Op::timers(keyed);
        let times =
            [event.and_then(EventTimers::enqueue), processing.and_then(ProcessingTimers::enqueue)];
        for (agenda, time) in agendas.iter_mut().zip(times) {
            if let Some(time) = time {
                agenda.add(time, key.clone());
            }
        }
    }

    fn save(&mut self, snapshot: &mut Snapshot) -> Result<()> {
        snapshot.set_watermark(self.context.watermark);
        Op::persisted().iter().try_for_each(|state| state.save(&mut self.handles, snapshot))
    }

    fn restore(&mut self, stored: &StoredOperator) -> Result<()> {
        self.context.watermark = stored.watermark();
        for state in Op::persisted() {
            state.restore(&mut self.handles, stored, self.context.now)?;
        }
        for (key, keyed) in &mut self.handles.keys {
            Self::enqueue(&mut self.agendas, key, keyed);
        }
        self.await_tick();
        Ok(())
    }

    /// Fires the timers on `clock` up to `until`, earliest first, with any that they set on the way.
    fn fire<N>(
        &mut self,
        clock: Clock,
        until: Timestamp,
        out: &mut Output<Op::Out, N>,
        sides: &mut SideOutputs<Op>,
    ) -> Result<()>
    where
        N: Stage<In = Op::Out>,
    {
        while let Some((time, key)) = self.agendas[clock as usize].pop_due(until) {
            self.stamp(if clock == Clock::Event { time } else { Timestamp::MIN }, out, sides);
            self.visit(self.find(Some(Cow::Owned(key))), |instance, scope| {
                let is_due = match (clock, Op::timers(scope.keyed)) {
                    (Clock::Event, (Some(timers), _)) => timers.take_due(time),
                    (Clock::Processing, (_, Some(timers))) => timers.take_due(time),
                    _ => false,
                };
                if is_due {
                    Op::on_time(instance, Some((clock, time)), scope, out, sides)
                } else {
                    Ok(())
                }
            })?;
            if out.is_closed() {
                break;
            }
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

    fn sweep(&mut self) {
        let now = self.context.now;
        if self.next_sweep <= now {
            self.next_sweep = Timestamp::MAX;
            self.handles.keys.retain(|(_, keyed)| {
                keyed.renew(now, Op::ttls().as_ref());
                !keyed.are_vacant()
            });
        }
    }

    fn await_tick(&mut self) {
        if let Some(&ttl) =
            Op::ttls().as_ref().iter().flatten().min().filter(|_| !self.handles.keys.is_empty())
        {
            self.next_sweep = self.next_sweep.min(self.context.now + (ttl / 2).max(SHORTEST_SWEEP));
        }
        self.task
            .tick_at(self.next_sweep.min(self.agendas[Clock::Processing as usize].next_time()));
    }
}

impl<Op: Stateful<K>, K: Key, Selectors: Parameter> Logic for WithState<Op, K, Selectors> {
    type Out = Op::Out;
    type Sides = Op::Sides;
    type Instance = StatefulSubtask<Op, K, Selectors>;
    const HINTS: Hints<'static> = Op::HINTS;
    const SIDE_NAMES: &'static [&'static str] = Op::SIDE_NAMES;
    const BROADCAST_INPUTS: &'static [usize] = Op::BROADCAST_INPUTS;

    fn states(&self) -> Vec<Declared> {
        Op::persisted().into_iter().map(Persist::declare).collect()
    }

    fn open(self, setup: &Setup) -> Result<Self::Instance> {
        Ok(StatefulSubtask {
            instance: self.0.open(setup)?,
            selectors: self.1,
            handles: Handles::default(),
            agendas: Default::default(),
            context: Context {
                timestamp: Timestamp::MIN,
                watermark: Timestamp::MIN,
                now: setup.task.now(),
            },
            next_sweep: Timestamp::MAX,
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
        let (clock, until) = match signal {
            // After a restore, the sources start again from below.
            Signal::Watermark(time) => (Clock::Event, time.max(this.context.watermark)),
            Signal::Finish => (Clock::Event, Timestamp::MAX),
            Signal::Tick(now) => (Clock::Processing, now),
            Signal::Restore => {
                return this.task.restored().map_or(Ok(()), |stored| this.restore(&stored));
            }
            Signal::Barrier(barrier) => {
                return this.task.clone().snapshot(barrier, |snapshot| this.save(snapshot));
            }
            _ => return Ok(()),
        };
        this.context.now = this.task.now();
        match clock {
            Clock::Event => this.context.watermark = until,
            Clock::Processing => this.sweep(),
        }
        this.fire(clock, until, out, sides)?;
        if signal == Signal::Finish {
            this.stamp(Timestamp::MAX, out, sides);
            this.visit(Target::Unkeyed, |instance, scope| {
                Op::on_time(instance, None, scope, out, sides)
            })?;
        }
        this.await_tick();
        Ok(())
    }

    fn census(this: &mut Self::Instance) -> (usize, usize) {
        let timers = this.handles.keys.iter_mut().map(|(_, keyed)| {
            let (event, processing) = Op::timers(keyed);
            event.map_or(0, |timers| timers.count()) + processing.map_or(0, |timers| timers.count())
        });
        let timers = timers.sum();
        (this.handles.keys.len(), timers)
    }

    fn close(this: Self::Instance) -> Result<()> {
        Op::close(this.instance)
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
        this.context.now = this.task.now();
        for (time, record) in chunk.drain() {
            this.stamp(time, out, sides);
            let target = this.find(Op::Access::key(this.selectors.pick(), &record));
            this.visit(target, |instance, scope| {
                Op::on_record(instance, record, scope, out, sides)
            })?;
            if out.is_closed() {
                break;
            }
        }
        this.await_tick();
        Ok(())
    }
}
