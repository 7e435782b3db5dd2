//! Streams that feed the inputs of one operator.

use std::marker::PhantomData;

use derive_where::derive_where;

use super::Stream;
use super::bind::BindMany;
use super::edge::{self};
use super::env::{Env, Tail};
use super::fuse::Fuse;
use super::node::{Node, Runs};
use crate::chain::{Factory, Inputs, Logic, OperatorFactory, Stage};
use crate::check::{Described, Overrides, Step};
use crate::exchange::Writer;
use crate::key::Unkeyed;
use crate::operator::{KindOf, LogicOf, Operator};
use crate::plan::{Input, NodeId, NodeKind};

/// Two to eight streams, in the order of an operator's `#[input]` methods.
/// See [`Stream::connect`].
#[must_use = "connected streams do nothing until they reach `.apply(..)`"]
#[derive_where(Debug)]
#[derive_where(skip_inner)]
pub struct Connected<Streams>(pub(super) Streams);

/// A tuple of streams.
pub trait StreamTuple {
    /// The tuple of their records.
    type Records;
    /// The tuple of their selectors.
    type Keyings;
    /// Their descriptions, connected from left to right.
    const STEP: &'static Step;

    /// The job that they all belong to.
    #[track_caller]
    fn env(&self) -> Env;
    /// A copy of the selector of each.
    fn keyings(&self) -> Self::Keyings;
    /// The edges of each.
    fn inputs(&self) -> Vec<Vec<Input>>;
    /// Ends the chain of each in a writer to `node`.
    fn fold_into(self, node: NodeId);
}

/// What comes before an operator with the inputs `I`, once the `Streams` have been folded.
pub struct Joined<Streams, I>(PhantomData<fn(Streams, I)>);

type KindFor<Op, S> = KindOf<Op, <S as StreamTuple>::Records>;
type Inner<Op, S> = LogicOf<Op, <S as StreamTuple>::Records>;
type Bound<Op, S> = <KindFor<Op, S> as BindMany<
    Inner<Op, S>,
    <S as StreamTuple>::Records,
    <S as StreamTuple>::Keyings,
>>::Logic;
type BoundInputs<Op, S> = <KindFor<Op, S> as BindMany<
    Inner<Op, S>,
    <S as StreamTuple>::Records,
    <S as StreamTuple>::Keyings,
>>::Inputs;

impl<Streams: StreamTuple> Connected<Streams> {
    /// Feeds each stream to the `#[input]` method at its position.
    #[track_caller]
    #[allow(clippy::type_complexity)]
    pub fn apply<Op>(
        self,
        operator: Op,
    ) -> Node<Joined<Streams, BoundInputs<Op, Streams>>, Runs<Bound<Op, Streams>>>
    where
        Op: Operator<Streams::Records>,
        Op::Kind: BindMany<Op::Logic, Streams::Records, Streams::Keyings>,
    {
        let logic = Op::Kind::bind(operator.logic(), self.0.keyings());
        self.join(logic)
    }

    #[track_caller]
    pub(super) fn join<I, L: Logic>(self, logic: L) -> Node<Joined<Streams, I>, Runs<L>> {
        let (env, inputs) = (self.0.env(), self.0.inputs());
        let handle = env.add(NodeKind::Operator, &L::HINTS, L::NEEDS, logic.states(), inputs);
        self.0.fold_into(handle.node);
        let body = Runs::new(handle.node, logic);
        Node::new(handle, Joined(PhantomData), body)
    }
}

/// Ends `stream` in writers to `node`, whose edges take the next positions.
fn fold_input<S: Fuse>(stream: S, node: NodeId, position: &mut usize) {
    let (_, routes) = edge::split(S::tail(&stream).edges);
    let first = std::mem::replace(position, *position + routes.len());
    S::fold(stream, Writer::factory(node, first, routes));
}

macro_rules! several {
    ($(($($stream:ident $index:tt),*) $(+ $next:ident)?;)*) => {$(
        impl<$($stream: Stream),*> StreamTuple for ($($stream,)*) {
            type Records = ($($stream::Item,)*);
            type Keyings = ($($stream::Keying,)*);
            const STEP: &'static Step = several!(@step $($stream::STEP),*);

            fn env(&self) -> Env {
                let env = Fuse::tail(&self.0).env;
                $(env.require_same(&Fuse::tail(&self.$index).env);)*
                env
            }

            fn keyings(&self) -> Self::Keyings {
                ($(Fuse::tail(&self.$index).keying,)*)
            }

            fn inputs(&self) -> Vec<Vec<Input>> {
                vec![$(Fuse::tail(&self.$index).inputs()),*]
            }

            fn fold_into(self, node: NodeId) {
                let mut position = 0;
                $(fold_input(self.$index, node, &mut position);)*
            }
        }

        several!(@connect ($($stream $index),*) $($next)?);
    )*};
    (@step $all:expr) => { $all };
    (@step $first:expr, $second:expr $(, $later:expr)*) => {
        several!(@step &Step::Connect($first, $second) $(, $later)*)
    };
    (@connect $streams:tt) => {};
    (@connect ($($stream:ident $index:tt),*) $next:ident) => {
        impl<$($stream),*> Connected<($($stream,)*)> {
            /// Adds one more input.
            pub fn connect<$next: Stream>(self, next: $next) -> Connected<($($stream,)* $next)> {
                Connected(($(self.0.$index,)* next))
            }
        }
    };
}

several! {
    (A 0, B 1) + C;
    (A 0, B 1, C 2) + D;
    (A 0, B 1, C 2, D 3) + E;
    (A 0, B 1, C 2, D 3, E 4) + F;
    (A 0, B 1, C 2, D 3, E 4, F 5) + G;
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6) + H;
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7);
}

impl<Streams: StreamTuple> Described for Connected<Streams> {
    const STEP: &'static Step = Streams::STEP;
}

impl<Streams: StreamTuple, I> Described for Joined<Streams, I> {
    const STEP: &'static Step = Streams::STEP;
}

impl<Streams, I, L, Set> Fuse for Node<Joined<Streams, I>, Runs<L>, Set>
where
    Streams: StreamTuple,
    I: Inputs<L>,
    L: Logic,
    Set: Overrides,
{
    type Record = L::Out;
    type Keying = Unkeyed;
    type Folded<N: Stage<In = L::Out>> = N;

    fn tail(this: &Self) -> Tail<Self::Record, Self::Keying> {
        this.handle.tail()
    }

    fn fold<N: Stage<In = L::Out>>(this: Self, next: Factory<N>) {
        this.handle.place(this.body.0, next.0, OperatorFactory::new::<I, L, N>);
    }
}
