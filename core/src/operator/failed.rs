//! Errors as a stream of dead letters.

use std::marker::PhantomData;

use derive_where::derive_where;

use crate::chain::{Call, Logic, Output, Process, Stage};
use crate::record::{Chunk, Failed};
use crate::rules::Hints;
use crate::{BoxError, Record, Result, Setup};

/// An operator that `split_failed` can be called on: one that still has its input after an error.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot hand on the records that it fails for",
    note = "`split_failed` needs an operator with one input, taken as `&T`, that returns a `Result` and has no state or side output"
)]
pub trait Fallible<T: Record>: Logic {
    /// The operator with its failures as a side output.
    type Catching: Logic<Sides = (Failed<T>,)>;

    /// Turns it into that operator.
    fn catching(self) -> Self::Catching;
}

/// How [`Catching`] calls an operator.
pub trait TryProcess<T>: Logic<Sides = ()> {
    /// Processes one record, and gives it back with any error.
    fn attempt<N: Stage<In = Self::Out>>(
        instance: &mut Self::Instance,
        record: T,
        out: &mut Output<Self::Out, N>,
    ) -> Result<(), (T, BoxError)>;
}

/// The operator `L`, with its failures as a side output.
#[derive_where(Clone; L)]
pub struct Catching<L, T>(L, PhantomData<fn(T)>);

impl<L, T> Catching<L, T> {
    /// Wraps `operator`.
    pub fn new(operator: L) -> Self {
        Self(operator, PhantomData)
    }
}

impl<L: Logic<Sides = ()>, T: Record> Logic for Catching<L, T> {
    type Out = L::Out;
    type Sides = (Failed<T>,);
    type Instance = L::Instance;
    const HINTS: Hints<'static> = L::HINTS;
    const SIDE_NAMES: &'static [&'static str] = &["failed"];

    fn open(self, setup: &Setup) -> Result<L::Instance> {
        self.0.open(setup)
    }

    fn finish<N: Stage<In = L::Out>>(Call { instance, out, .. }: Call<'_, Self, N>) -> Result<()> {
        L::finish(Call { instance, out, sides: &mut () })
    }

    fn close(this: L::Instance) -> Result<()> {
        L::close(this)
    }
}

impl<L: TryProcess<T>, T: Record> Process<T> for Catching<L, T> {
    fn process<N: Stage<In = L::Out>>(call: Call<'_, Self, N>, chunk: &mut Chunk<T>) -> Result<()> {
        let Call { instance: this, out, sides: (failures,) } = call;
        for (time, record) in chunk.drain() {
            out.at(time);
            if let Err((input, error)) = L::attempt(this, record, out) {
                failures.at(time);
                failures.emit_failed(input, error);
            }
        }
        Ok(())
    }
}
