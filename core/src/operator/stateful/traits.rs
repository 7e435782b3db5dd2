//! What `#[operator]` implements for an operator that has state, timers, a key or a context.

use std::vec::Drain;

use crate::chain::{Logic, Output, SideOutputs, Stage};
use crate::key::KeyedBy;
use crate::state::{Binding, Clock, Context, KeyedStore, Row, Ttl};
use crate::{Key, Result, Timestamp};

/// The arguments that one call of the user's method can take, apart from its record and its outputs.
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
    /// The state and timers of one key, as a list of handles.
    type Keyed: Row;
    /// The state without a key, likewise.
    type Shared: Default + 'static;

    /// The clock of the `ttl` of each keyed handle. It is empty if none has one.
    const TTL_CLOCKS: &'static [Option<Clock>];

    /// Those `ttl`s, whose lengths may depend on the operator's fields.
    fn ttls(instance: &Self::Instance) -> Vec<Option<Ttl>>;

    /// One for each state and for the timers of each clock. A plan needs no `ttls`.
    fn bindings(ttls: &[Option<Ttl>]) -> Vec<Binding<K, Self::Keyed, Self::Shared>>
    where
        K: Key;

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

/// How an input with the selector `S` finds the row of a key `K`.
pub trait Access<S, T, K> {
    /// Hands `each` every record, with its key and the row of that if the input needs them.
    fn visit<R: Row, Shared>(
        store: &mut KeyedStore<K, R, Shared>,
        selector: &S,
        records: Drain<'_, T>,
        each: impl FnMut(Option<&K>, &mut R, &mut Shared, T) -> Result<()>,
    ) -> Result<()>;
}

/// The input uses keyed state, timers or the key.
#[derive(Debug)]
pub struct ByKey;

/// The input uses none of them, so its stream needs no key.
#[derive(Debug)]
pub struct NoKey;

impl<S: KeyedBy<T, K>, T, K: Key> Access<S, T, K> for ByKey {
    #[inline(always)]
    fn visit<R: Row, Shared>(
        store: &mut KeyedStore<K, R, Shared>,
        selector: &S,
        records: Drain<'_, T>,
        mut each: impl FnMut(Option<&K>, &mut R, &mut Shared, T) -> Result<()>,
    ) -> Result<()> {
        store.visit(
            records,
            selector,
            #[inline(always)]
            |key, row, shared, record| each(Some(key), row, shared, record),
        )
    }
}

impl<S, T, K> Access<S, T, K> for NoKey {
    #[inline(always)]
    fn visit<R: Row, Shared>(
        store: &mut KeyedStore<K, R, Shared>,
        _: &S,
        mut records: Drain<'_, T>,
        mut each: impl FnMut(Option<&K>, &mut R, &mut Shared, T) -> Result<()>,
    ) -> Result<()> {
        records.try_for_each(|record| each(None, &mut R::default(), &mut store.rows.shared, record))
    }
}
