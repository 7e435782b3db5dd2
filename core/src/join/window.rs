//! Joins in windows: the two inputs are tagged, and go through one window operator.

use std::borrow::Cow;
use std::marker::PhantomData;

use serde::{Deserialize, Serialize};

use crate::fusion::{Chunk, Emit, Output, Setup, Signal, Stage};
use crate::key::Selector;
use crate::operator::{Logic, Process, SideOutputs};
use crate::rules::Hints;
use crate::snapshot::{DeclaredState, Places, Step};
use crate::window::{WholeWindowFn, Window};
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

/// The operator `L` over [`Either`], with one input for each side.
pub struct Tagging<L, A, B>(pub(crate) L, pub(crate) PhantomData<fn(A, B)>);

impl<L: Clone, A, B> Clone for Tagging<L, A, B> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

impl<L: Logic, A: 'static, B: 'static> Logic for Tagging<L, A, B> {
    type Out = L::Out;
    type Sides = L::Sides;
    type Instance = (L::Instance, Chunk<Either<A, B>>);
    const HINTS: Hints<'static> = L::HINTS;
    const SIDE_NAMES: &'static [&'static str] = L::SIDE_NAMES;

    fn states(&self) -> Vec<DeclaredState> {
        self.0.states()
    }

    fn open(self, setup: &Setup) -> Result<Self::Instance> {
        Ok((self.0.open(setup)?, Chunk::new()))
    }

    fn signal<N>(
        this: &mut Self::Instance,
        signal: Signal,
        out: &mut Output<L::Out, N>,
        sides: &mut SideOutputs<L>,
    ) -> Result<()>
    where
        N: Stage<In = L::Out>,
    {
        L::signal(&mut this.0, signal, out, sides)
    }

    fn census(this: &mut Self::Instance) -> (usize, usize) {
        L::census(&mut this.0)
    }

    fn close(this: Self::Instance) -> Result<()> {
        L::close(this.0)
    }
}

macro_rules! inputs {
    ($($record:ident $position:literal $tag:ident;)*) => {$(
        impl<L: Process<Either<A, B>>, A: 'static, B: 'static> Process<$record, $position> for Tagging<L, A, B> {
            fn process<N: Stage<In = L::Out>>(
                (inner, tagged): &mut Self::Instance,
                chunk: &mut Chunk<$record>,
                out: &mut Output<L::Out, N>,
                sides: &mut SideOutputs<L>,
            ) -> Result<()> {
                tagged.records.extend(chunk.records.drain(..).map(Either::$tag));
                tagged.times.append(&mut chunk.times);
                L::process(inner, tagged, out, sides)
            }
        }
    )*};
}

inputs! {
    A 0 Left;
    B 1 Right;
}

/// The closure of `co_group`, or, if `PAIRS`, that of `join`.
pub struct CoGroup<F, U, const PAIRS: bool>(pub(crate) F, pub(crate) PhantomData<fn() -> U>);

impl<F: Clone, U, const PAIRS: bool> Clone for CoGroup<F, U, PAIRS> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

impl<F: Parameter, U: Record, const PAIRS: bool> Logic for CoGroup<F, U, PAIRS> {
    type Out = U;
    type Sides = ();
    type Instance = F;
    const HINTS: Hints<'static> = Hints::named(if PAIRS { "join" } else { "co_group" });

    fn open(self, _: &Setup) -> Result<F> {
        Ok(self.0)
    }
}

impl<A, B, K, U: Record, I, F> WholeWindowFn<Either<A, B>, K> for CoGroup<F, U, false>
where
    I: IntoIterator<Item = U>,
    F: FnMut(Window, &[A], &[B]) -> I + Parameter,
{
    fn record_places() -> Places {
        sides::<A, B>()
    }

    fn call(
        function: &mut F,
        _: &K,
        window: Window,
        records: Vec<Either<A, B>>,
        out: &mut impl Emit<U>,
    ) -> Result<()> {
        let (lefts, rights) = sort_out(records);
        function(window, &lefts, &rights).into_iter().for_each(|result| out.emit(result));
        Ok(())
    }
}

impl<A, B, K, U: Record, F: FnMut(&A, &B) -> U + Parameter> WholeWindowFn<Either<A, B>, K>
    for CoGroup<F, U, true>
{
    fn record_places() -> Places {
        sides::<A, B>()
    }

    fn call(
        function: &mut F,
        _: &K,
        _: Window,
        records: Vec<Either<A, B>>,
        out: &mut impl Emit<U>,
    ) -> Result<()> {
        let (lefts, rights) = sort_out(records);
        for left in &lefts {
            for right in &rights {
                out.emit(function(left, right));
            }
        }
        Ok(())
    }
}

/// Where an [`Either`] holds the records of the two inputs.
fn sides<A, B>() -> Places {
    let left = Places::whole::<A>().within(Step::Member("Left"));
    left.and(Places::whole::<B>().within(Step::Member("Right")))
}

fn sort_out<A, B>(records: Vec<Either<A, B>>) -> (Vec<A>, Vec<B>) {
    let (mut lefts, mut rights) = (Vec::new(), Vec::new());
    for record in records {
        match record {
            Either::Left(left) => lefts.push(left),
            Either::Right(right) => rights.push(right),
        }
    }
    (lefts, rights)
}
