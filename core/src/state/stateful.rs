//! What `#[operator]` implements for an operator that has state, timers, a key or a context.

use std::time::Duration;
use std::vec::Drain;

use super::persist::Persisted;
use super::{Context, EventTimers, KeyedPart, ProcessingTimers};
use crate::fusion::{Output, Stage};
use crate::key::{KeyedBy, Place, Table};
use crate::operator::{Logic, SideOutputs};
use crate::{Key, Result, Timestamp};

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
#[diagnostic::on_unimplemented(
    message = "this operator does not take records of type `{In}` with keys of type `{K}`",
    note = "a `#[key]` argument borrows the type that `key_by` selects"
)]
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

/// How an input with the selector `S` finds the state of a key `K`.
pub trait Access<S, T, K> {
    /// Hands `each` every record, with the place of its key if the input needs one.
    fn visit<V>(
        keys: &mut Table<K, V>,
        selector: &S,
        records: Drain<'_, T>,
        each: impl FnMut(Option<Place<'_, K, V>>, T) -> Result<()>,
    ) -> Result<()>;
}

/// The input uses keyed state, timers or the key.
#[derive(Debug)]
pub struct ByKey;

/// It uses none of them.
#[derive(Debug)]
pub struct NoKey;

impl<S: KeyedBy<T, K>, T, K: Key> Access<S, T, K> for ByKey {
    #[inline(always)]
    fn visit<V>(
        keys: &mut Table<K, V>,
        selector: &S,
        records: Drain<'_, T>,
        mut each: impl FnMut(Option<Place<'_, K, V>>, T) -> Result<()>,
    ) -> Result<()> {
        let count = records.len();
        keys.visit(
            records,
            count,
            selector,
            #[inline(always)]
            |place, record| each(Some(place), record),
        )?;
        Ok(())
    }
}

impl<S, T, K> Access<S, T, K> for NoKey {
    #[inline(always)]
    fn visit<V>(
        _: &mut Table<K, V>,
        _: &S,
        mut records: Drain<'_, T>,
        mut each: impl FnMut(Option<Place<'_, K, V>>, T) -> Result<()>,
    ) -> Result<()> {
        records.try_for_each(|record| each(None, record))
    }
}

/// A list of [`KeyedPart`]s, as `(first, (second, ()))`.
pub trait KeyedParts: Default + 'static {
    /// Drops what has expired from the parts that have a time to live.
    fn renew(&mut self, _now: Timestamp, _ttls: &[Option<Duration>]) {}

    /// Starts the time to live of what has been written since.
    fn seal(&mut self, _now: Timestamp, _ttls: &[Option<Duration>]) {}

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
    fn seal(&mut self, now: Timestamp, ttls: &[Option<Duration>]) {
        if let Some(ttl) = ttls[0] {
            self.0.seal(now + ttl);
        }
        self.1.seal(now, &ttls[1..]);
    }

    #[inline(always)]
    fn are_vacant(&self) -> bool {
        self.0.is_vacant() && self.1.are_vacant()
    }
}
