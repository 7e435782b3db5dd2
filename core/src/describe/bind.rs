//! Which kind of operator fits which kind of stream, and what to say when it does not.

use std::marker::PhantomData;

use crate::chain::{Inputs, Logic, Process};
use crate::key::{HasKey, Pick, Selector};
use crate::operator::window::{Reduced, Whole, WholeWindowFn, WindowFunction};
use crate::operator::{ByKey, NoKey, Reduce, RollingReduce, StatefulOperator};
use crate::{Copied, Record};

/// An operator that looks at one record at a time.
#[derive(Debug)]
pub struct PerRecord;

/// An operator that folds a record into the total of its key.
#[derive(Debug)]
pub struct Reducing;

/// A function of all the records of a window.
#[derive(Debug)]
pub struct WholeWindow;

/// An operator with several inputs.
#[derive(Debug)]
pub struct ManyInputs;

/// A [`PerRecord`] or [`ManyInputs`] operator with state, timers, a key or a context. `Access` is
/// [`ByKey`] if any input needs a key, and `FIRST` is the first that does.
#[derive(Debug)]
pub struct HasState<Kind, Access, const FIRST: usize>(Kind, Access);

/// The kinds that fit a stream of `T` whose selector is `K`.
#[diagnostic::on_unimplemented(
    message = "`{Op}` cannot be applied to a plain stream",
    label = "this takes a window, or connected streams",
    note = "call `.window(..)` before a window function, and join several inputs with `first.connect(second)`"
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

impl<Op: Reduce<T>, T: Copied + Record, K: Selector<T> + KeyedFor<Op>> Bind<Op, T, K> for Reducing {
    type Logic = RollingReduce<Op, K>;

    fn bind(reduce: Op, selector: K) -> Self::Logic {
        RollingReduce { reduce, selector }
    }
}

/// [`HasKey`], with an error that names `Op`. Any selector will do if its `Access` is [`NoKey`].
#[diagnostic::on_unimplemented(
    message = "`{Op}` works per key, but this stream has no key",
    label = "this needs a keyed stream",
    note = "call `.key_by(|record| &record.field)` just before it"
)]
pub trait KeyedFor<Op, Access = ByKey> {}

#[diagnostic::do_not_recommend]
impl<Op, K: HasKey> KeyedFor<Op> for K {}

#[diagnostic::do_not_recommend]
impl<Op, K> KeyedFor<Op, NoKey> for K {}

/// The kinds that fit the windows of records `T` with keys `K`.
#[diagnostic::on_unimplemented(
    message = "`{Op}` cannot be applied to a window",
    label = "this looks at one record at a time",
    note = "a window takes a reduce, `fn(&mut T, T)`, or a function of all its records, `fn(Window, &[T], &mut impl Emit<U>)`"
)]
pub trait BindWindow<Op, T, K> {
    /// The operator as the function of a window.
    type Function: WindowFunction<T, K>;

    /// Wraps it for that.
    fn bind(operator: Op) -> Self::Function;
}

impl<Op: Reduce<T>, T: Record, K> BindWindow<Op, T, K> for Reducing {
    type Function = Reduced<Op>;

    fn bind(reduce: Op) -> Reduced<Op> {
        Reduced(reduce)
    }
}

impl<Op: WholeWindowFn<T, K>, T: Record, K> BindWindow<Op, T, K> for WholeWindow {
    type Function = Whole<Op>;

    fn bind(function: Op) -> Whole<Op> {
        Whole(function)
    }
}

/// The kinds that fit connected streams of the records `T`, whose selectors are `S`.
#[diagnostic::on_unimplemented(
    message = "`{Op}` has one input, but is given several",
    label = "this takes one stream",
    note = "connected streams take an `impl` block with one `#[input]` method for each"
)]
pub trait BindMany<Op, T, S> {
    /// The operator with what it needs from the streams.
    type Logic: Logic;
    /// The records again, known to fit it.
    type Inputs: Inputs<Self::Logic>;

    /// Puts them together.
    fn bind(operator: Op, selectors: S) -> Self::Logic;
}

impl<Op: Logic, T: Inputs<Op>, S> BindMany<Op, T, S> for ManyInputs {
    type Logic = Op;
    type Inputs = T;

    fn bind(operator: Op, _: S) -> Op {
        operator
    }
}

/// The key of the input at `INDEX`.
type KeyAt<T, S, const INDEX: usize> =
    <<S as Pick<INDEX>>::Picked as Selector<<T as Pick<INDEX>>::Picked>>::Key;

impl<Op, T, S, A, const FIRST: usize> BindMany<Op, T, S> for HasState<ManyInputs, A, FIRST>
where
    T: Pick<FIRST> + Inputs<StatefulOperator<Op, KeyAt<T, S, FIRST>, S>>,
    S: Pick<FIRST, Picked: Selector<T::Picked> + KeyedFor<Op, A>>,
    StatefulOperator<Op, KeyAt<T, S, FIRST>, S>: Logic,
{
    type Logic = StatefulOperator<Op, KeyAt<T, S, FIRST>, S>;
    type Inputs = T;

    fn bind(operator: Op, selectors: S) -> Self::Logic {
        StatefulOperator(operator, selectors, PhantomData)
    }
}

impl<Op, T, S: Selector<T> + KeyedFor<Op, A>, A> Bind<Op, T, S> for HasState<PerRecord, A, 0>
where
    StatefulOperator<Op, S::Key, (S,)>: Process<T>,
{
    type Logic = StatefulOperator<Op, S::Key, (S,)>;

    fn bind(operator: Op, selector: S) -> Self::Logic {
        StatefulOperator(operator, (selector,), PhantomData)
    }
}
