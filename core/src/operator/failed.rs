//! Errors as a stream of dead letters.

use std::marker::PhantomData;

use super::{Logic, Process};
use crate::fusion::{Chunk, Failed, Fanout, Output, Setup, Signal, Stage, Stamped};
use crate::rules::Hints;
use crate::{Record, Result};

/// An operator whose input outlives its error.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot hand on the records that it fails for",
    note = "`split_failed` needs an operator with one input, taken as `&T`, that returns a `Result` and has no state or side output"
)]
pub trait Fallible<T: Record>: Logic {
    /// The operator with its failures as a side output.
    type Catching: Logic<Sides = (Failed<T>,)>;

    /// Makes it that.
    fn catching(self) -> Self::Catching;
}

/// How [`Catching`] calls an operator.
pub trait Attempt<T>: Logic<Sides = ()> {
    /// Processes one record, and gives it back with any error.
    fn attempt<N: Stage<In = Self::Out>>(
        instance: &mut Self::Instance,
        record: T,
        out: &mut Output<Self::Out, N>,
    ) -> Result<(), (T, crate::BoxError)>;
}

/// The operator `L`, with its failures as a side output.
pub struct Catching<L, T>(L, PhantomData<fn(T)>);

impl<L, T> Catching<L, T> {
    /// Wraps `operator`.
    pub fn new(operator: L) -> Self {
        Self(operator, PhantomData)
    }
}

impl<L: Clone, T> Clone for Catching<L, T> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

type Failures<T> = (Output<Failed<T>, Fanout<Failed<T>>>,);

impl<L: Logic<Sides = ()>, T: Record> Logic for Catching<L, T> {
    type Out = L::Out;
    type Sides = (Failed<T>,);
    type Instance = L::Instance;
    const HINTS: Hints<'static> = L::HINTS;
    const SIDE_NAMES: &'static [&'static str] = &["failed"];

    fn open(self, setup: &Setup) -> Result<L::Instance> {
        self.0.open(setup)
    }

    fn signal<N>(
        this: &mut L::Instance,
        signal: Signal,
        out: &mut Output<L::Out, N>,
        _: &mut Failures<T>,
    ) -> Result<()>
    where
        N: Stage<In = L::Out>,
    {
        L::signal(this, signal, out, &mut ())
    }

    fn close(this: L::Instance) -> Result<()> {
        L::close(this)
    }
}

impl<L: Attempt<T>, T: Record> Process<T> for Catching<L, T> {
    fn process<N>(
        this: &mut L::Instance,
        chunk: &mut Chunk<T>,
        out: &mut Output<L::Out, N>,
        failures: &mut Failures<T>,
    ) -> Result<()>
    where
        N: Stage<In = L::Out>,
    {
        for (time, record) in chunk.drain() {
            out.at(time);
            if let Err((input, error)) = L::attempt(this, record, out) {
                failures.at(time);
                failures.0.emit_failed(input, error);
            }
        }
        Ok(())
    }
}
