//! Joins in windows: the two inputs are tagged, and go through one window operator.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::chain::{Call, Process, Stage};
use crate::key::Selector;
use crate::operator::closure_operators;
use crate::operator::window::{Assigner, WholeWindowFn, Window, WindowFunction, WindowOperator};
use crate::record::{Chunk, Emit};
use crate::snapshot::{Step, ValuePaths};
use crate::{Parameter, Record, Result};

/// A record of the first input of a join or of the second, as [`split_late`](crate::describe::Node::split_late) returns it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Either<A, B> {
    /// Of the first.
    Left(A),
    /// Of the second.
    Right(B),
}

/// The selectors of both inputs.
#[derive(Clone)]
pub struct EitherKey<SA, SB>(pub(crate) SA, pub(crate) SB);

impl<A, B, SA: Selector<A>, SB: Selector<B, Key = SA::Key>> Selector<Either<A, B>>
    for EitherKey<SA, SB>
{
    type Key = SA::Key;
    const IS_CHEAP: bool = SA::IS_CHEAP && SB::IS_CHEAP;

    #[inline]
    fn key<'r>(&self, record: &'r Either<A, B>) -> Cow<'r, SA::Key> {
        match record {
            Either::Left(left) => self.0.key(left),
            Either::Right(right) => self.1.key(right),
        }
    }
}

/// Gives a window over [`Either`] one input for each side.
macro_rules! inputs {
    ($($record:ident $position:literal $tag:ident;)*) => {$(
        impl<A: Record, B: Record, F, S, W> Process<$record, $position> for WindowOperator<Either<A, B>, F, S, W>
        where
            F: WindowFunction<Either<A, B>, S::Key>,
            S: Selector<Either<A, B>>,
            W: Assigner<Either<A, B>>,
        {
            fn process<N: Stage<In = F::Out>>(call: Call<'_, Self, N>, chunk: &mut Chunk<$record>) -> Result<()> {
                let Call { instance, out, sides } = call;
                let mut tagged = std::mem::take(&mut instance.tagged);
                tagged.records.extend(chunk.records.drain(..).map(Either::$tag));
                std::mem::swap(&mut tagged.times, &mut chunk.times);
                <Self as Process<Either<A, B>>>::process(Call { instance, out, sides }, &mut tagged)?;
                instance.tagged = tagged;
                Ok(())
            }
        }
    )*};
}

inputs! {
    A 0 Left;
    B 1 Right;
}

closure_operators! {
    /// The closure of `co_group`, or, if `PAIRS`, that of `join`.
    CoGroup<const PAIRS: bool> = if PAIRS { "join" } else { "co_group" };
}

impl<A, B, K, U: Record, I, F> WholeWindowFn<Either<A, B>, K> for CoGroup<F, U, false>
where
    I: IntoIterator<Item = U>,
    F: FnMut(Window, &[A], &[B]) -> I + Parameter,
{
    fn record_paths() -> ValuePaths {
        paths_of_sides::<A, B>()
    }

    fn call(
        function: &mut F,
        _: &K,
        window: Window,
        records: Vec<Either<A, B>>,
        out: &mut impl Emit<U>,
    ) -> Result<()> {
        let (lefts, rights) = partition(records);
        function(window, &lefts, &rights).into_iter().for_each(|result| out.emit(result));
        Ok(())
    }
}

impl<A, B, K, U: Record, F: FnMut(&A, &B) -> U + Parameter> WholeWindowFn<Either<A, B>, K>
    for CoGroup<F, U, true>
{
    fn record_paths() -> ValuePaths {
        paths_of_sides::<A, B>()
    }

    fn call(
        function: &mut F,
        _: &K,
        _: Window,
        records: Vec<Either<A, B>>,
        out: &mut impl Emit<U>,
    ) -> Result<()> {
        let (lefts, rights) = partition(records);
        for left in &lefts {
            for right in &rights {
                out.emit(function(left, right));
            }
        }
        Ok(())
    }
}

/// Where an [`Either`] holds the records of the two inputs.
fn paths_of_sides<A, B>() -> ValuePaths {
    let left = ValuePaths::whole::<A>().within(Step::Member("Left"));
    left.and(ValuePaths::whole::<B>().within(Step::Member("Right")))
}

fn partition<A, B>(records: Vec<Either<A, B>>) -> (Vec<A>, Vec<B>) {
    let (mut lefts, mut rights) = (Vec::new(), Vec::new());
    for record in records {
        match record {
            Either::Left(left) => lefts.push(left),
            Either::Right(right) => rights.push(right),
        }
    }
    (lefts, rights)
}
