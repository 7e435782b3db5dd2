//! The start of a chain, where a task calls it without knowing its types.

use std::marker::PhantomData;
use std::sync::Arc;

use super::{ChainBuilder, Logic, OperatorStage, Process, Recipe, SourceFactory, Stage};
use crate::Record;
use crate::exchange::{Batch, Holding};
use crate::task::{Flow, Signal};
use crate::tuples::for_each_tuple;

/// How to build the chain that starts at one node.
#[derive(Clone)]
pub enum HeadFactory {
    /// The node is a source.
    Source(Arc<dyn SourceFactory>),
    /// The node has inputs.
    Operator(OperatorFactory),
}

/// An operator with its chain, before any subtask exists.
#[derive(Clone)]
pub struct OperatorFactory {
    recipe: Recipe,
    build: fn(&Recipe, &mut ChainBuilder) -> Box<dyn OperatorHead>,
    holdings: fn() -> Vec<Holdings>,
}

impl OperatorFactory {
    /// For the `recipe` of an [`OperatorStage<L, N>`] whose inputs are `I`.
    pub(crate) fn new<I: Inputs<L>, L: Logic, N: Stage<In = L::Out>>(recipe: Recipe) -> Self {
        Self { recipe, build: TypedHead::<I, L, N>::build, holdings: I::holdings }
    }

    /// Builds the chain of one subtask.
    pub fn build(&self, builder: &mut ChainBuilder) -> Box<dyn OperatorHead> {
        (self.build)(&self.recipe, builder)
    }

    /// How to hold and to send what comes for the input at that position.
    pub fn holdings(&self, input: usize) -> Holdings {
        (self.holdings)()[input]
    }
}

/// For the records of one input, and for the values of its combiner if it has one.
pub type Holdings = (Holding, Option<Holding>);

/// A chain that starts with an operator.
pub trait OperatorHead {
    /// Moves `count` records of `batch`, which came in at position `input`, into the chain.
    fn push(&mut self, input: usize, batch: &mut Batch, count: usize) -> Flow;

    /// Sends `signal` down the chain.
    fn signal(&mut self, signal: Signal) -> Flow;
}

/// The record types of all the inputs of `L`, as a tuple.
pub trait Inputs<L: Logic>: 'static {
    /// Hands `count` records of `batch` to the input at that position.
    fn push<N>(to: &mut OperatorStage<L, N>, input: usize, batch: &mut Batch, count: usize) -> Flow
    where
        N: Stage<In = L::Out>;

    /// One for each input.
    fn holdings() -> Vec<Holdings>;
}

macro_rules! inputs {
    ($($record:ident $index:tt),*) => {
        impl<L: Logic $(+ Process<$record, $index>)*, $($record: Record),*> Inputs<L> for ($($record,)*) {
            fn push<N>(to: &mut OperatorStage<L, N>, input: usize, batch: &mut Batch, count: usize) -> Flow
            where
                N: Stage<In = L::Out>,
            {
                match input {
                    $($index => to.receive::<$record, $index>(batch, count),)*
                    _ => unreachable!("a plan has no edge to an input that does not exist"),
                }
            }

            fn holdings() -> Vec<Holdings> {
                vec![$((Holding::of::<$record>(), <L as Process<$record, $index>>::partials())),*]
            }
        }
    };
}

for_each_tuple!(inputs);

struct TypedHead<I, L: Logic, N>(Box<OperatorStage<L, N>>, PhantomData<I>);

impl<I: Inputs<L>, L: Logic, N: Stage<In = L::Out>> TypedHead<I, L, N> {
    fn build(recipe: &Recipe, builder: &mut ChainBuilder) -> Box<dyn OperatorHead> {
        Box::new(Self(OperatorStage::build(recipe, builder), PhantomData))
    }
}

impl<I: Inputs<L>, L: Logic, N: Stage<In = L::Out>> OperatorHead for TypedHead<I, L, N> {
    fn push(&mut self, input: usize, batch: &mut Batch, count: usize) -> Flow {
        I::push(&mut self.0, input, batch, count)
    }

    fn signal(&mut self, signal: Signal) -> Flow {
        self.0.signal(signal)
    }
}
