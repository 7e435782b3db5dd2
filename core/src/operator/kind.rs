//! Which kind of operator fits which kind of stream, and what to say when it does not.

use super::{Logic, Process, Reduce, Rolling};
use crate::Copied;
use crate::fusion::Inputs;
use crate::key::{HasKey, Selector};
use crate::window::{Assigner, WindowReduce};

/// An operator that looks at one record at a time.
#[derive(Debug)]
pub struct PerRecord;

/// An operator that folds a record into the total of its key.
#[derive(Debug)]
pub struct Reducing;

/// An operator with several inputs.
#[derive(Debug)]
pub struct ManyInputs;

/// The kinds that fit a stream of `T` whose selector is `K`.
#[diagnostic::on_unimplemented(
    message = "`{Op}` has several inputs, but is given one",
    label = "this takes connected streams",
    note = "join its inputs in order: `first.connect(second).apply(..)`"
)]
pub trait Bind<Op, T, K> {
    /// The operator with what it needs from the stream.
    type Logic: Process<T>;

    /// Puts the two together.
    fn bind(operator: Op, selector: K) -> Self::Logic;
}

impl<Op: Process<T>, T, K> Bind<Op, T, K> for PerRecord {
    type Logic = Op;

    fn bind(operator: Op, _: K) -> Op {
        operator
    }
}

impl<Op: Reduce<T>, T: Copied + crate::Record, K: Selector<T> + KeyedFor<Op>> Bind<Op, T, K>
    for Reducing
{
    type Logic = Rolling<Op, K>;

    fn bind(reduce: Op, selector: K) -> Self::Logic {
        Rolling { reduce, selector }
    }
}

/// [`HasKey`], asked for by `Op`.
#[diagnostic::on_unimplemented(
    message = "`{Op}` works per key, but this stream has no key",
    label = "this needs a keyed stream",
    note = "call `.key_by(|record| &record.field)` just before it"
)]
pub trait KeyedFor<Op> {}

#[diagnostic::do_not_recommend]
impl<Op, K: HasKey> KeyedFor<Op> for K {}

/// The kinds that fit the windows `W` of a stream of `T` whose selector is `K`.
#[diagnostic::on_unimplemented(
    message = "`{Op}` cannot be applied to a window",
    label = "this looks at one record at a time",
    note = "a window takes a reduce, `fn(&mut T, T)`"
)]
pub trait BindWindow<Op, T, K, W> {
    /// The window operator around the function.
    type Logic: Process<T>;

    /// Puts them together.
    fn bind(operator: Op, selector: K, windows: W) -> Self::Logic;
}

impl<Op, T, K, W> BindWindow<Op, T, K, W> for Reducing
where
    Op: Reduce<T>,
    T: crate::Record,
    K: Selector<T>,
    W: Assigner<T>,
{
    type Logic = WindowReduce<Op, K, W>;

    fn bind(reduce: Op, selector: K, windows: W) -> Self::Logic {
        WindowReduce { reduce, selector, windows }
    }
}

/// The kinds that fit connected streams of the records `T`.
#[diagnostic::on_unimplemented(
    message = "`{Op}` has one input, but is given several",
    label = "this takes one stream",
    note = "connected streams take an `impl` block with one `#[input]` method for each"
)]
pub trait BindMany<Op, T> {
    /// The operator with what it needs from the streams.
    type Logic: Logic;
    /// The records again, known to fit it.
    type Inputs: Inputs<Self::Logic>;

    /// Puts the two together.
    fn bind(operator: Op) -> Self::Logic;
}

impl<Op: Logic, T: Inputs<Op>> BindMany<Op, T> for ManyInputs {
    type Logic = Op;
    type Inputs = T;

    fn bind(operator: Op) -> Op {
        operator
    }
}
