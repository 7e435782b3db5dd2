//! The start of a chain, where a task calls it without knowing its types.

use std::any::Any;
use std::marker::PhantomData;
use std::sync::Arc;

use super::Running;
use crate::connector::{Progress, Reopening, Share};
use crate::fusion::{Batch, Flow, Halted, Parcel, Recipe, Signal, Stage, Task};
use crate::operator::{Logic, Process};
use crate::snapshot::StoredOperator;
use crate::{Record, Result};

#[cfg(feature = "packing")]
use crate::fusion::Packing;

/// A source's split on its way to a subtask.
pub type Split = Box<dyn Any + Send>;

/// How to build the chain that starts at one node.
#[derive(Clone)]
pub enum Entry {
    /// The node is a source.
    Source(Arc<dyn SourceEntry>),
    /// The node has inputs.
    Operator(OperatorEntry),
}

/// An operator with its chain, before any subtask exists.
#[derive(Clone)]
pub struct OperatorEntry {
    recipe: Recipe,
    build: fn(&Recipe, &Task) -> Box<dyn OperatorHead>,
    #[cfg(feature = "packing")]
    packings: fn() -> Vec<Packing>,
}

impl OperatorEntry {
    /// Builds the chain of one subtask.
    pub fn build(&self, task: &Task) -> Box<dyn OperatorHead> {
        (self.build)(&self.recipe, task)
    }

    /// How the batches for the input at that position cross between processes.
    #[cfg(feature = "packing")]
    pub fn packing(&self, input: usize) -> Packing {
        (self.packings)()[input]
    }
}

/// A source with its chain, before any subtask exists.
pub trait SourceEntry: Send + Sync {
    /// Lists the splits for `parallelism` subtasks.
    fn splits(&self, parallelism: usize) -> Result<Vec<Split>>;

    /// The same list as bytes, so that several processes can agree on one.
    #[cfg(feature = "packing")]
    fn packed_splits(&self, parallelism: usize) -> Result<Vec<u8>>;

    /// The splits in such bytes.
    #[cfg(feature = "packing")]
    fn unpack_splits(&self, bytes: &[u8]) -> Result<Vec<Split>>;

    /// The subtask that has to read `split`, if it is not just any.
    fn owner(&self, split: &Split) -> Option<usize>;

    /// The splits in `stored`, once the source has [brought them up to date](crate::connector::Source::resume).
    fn resume(
        &self,
        stored: &StoredOperator,
        is_final: bool,
        list: &mut dyn FnMut() -> Result<Vec<Split>>,
    ) -> Result<Splits>;

    /// Builds the chain of one subtask. One that has ended, and has no splits to keep, opens no reader.
    fn build(&self, share: Share<Split>, task: &Task) -> Box<dyn SourceHead>;
}

/// All the splits of a source, before they are dealt out.
#[derive(Default)]
pub struct Splits {
    /// By the subtask that had them at the checkpoint.
    pub subtasks: Vec<Share<Split>>,
    /// Those that no subtask has had.
    pub added: Vec<Split>,
    /// Those that are only kept.
    pub finished: Vec<Split>,
}

/// The first operator of a chain.
pub trait Head {
    /// Sends `signal` down the chain.
    fn signal(&mut self, signal: Signal) -> Flow;
}

/// A chain that starts with a source.
pub trait SourceHead: Head {
    /// Reads at most `limit` records, pushes them down the chain, and says how many they were.
    fn poll(&mut self, limit: usize) -> Result<(usize, Progress), Halted>;

    /// Whether its input is known to end. It can tell once it has been opened.
    fn is_bounded(&self) -> bool;

    /// Where the source would start if the job restarted now.
    fn reopening(&self) -> Reopening;
}

/// A chain that starts with inputs.
pub trait OperatorHead: Head {
    /// Moves `count` records of `batch`, which came in at position `input`, into the chain.
    fn push(&mut self, input: usize, batch: &mut dyn Batch, count: usize) -> Flow;
}

/// The record types of all the inputs of `L`, as a tuple.
pub trait Inputs<L: Logic>: 'static {
    /// Gives `batch` its type back and hands it to the input at that position.
    fn push<N>(
        operator: &mut Running<L, N>,
        input: usize,
        batch: &mut dyn Batch,
        count: usize,
    ) -> Flow
    where
        N: Stage<In = L::Out>;

    /// One for each input.
    #[cfg(feature = "packing")]
    fn packings() -> Vec<Packing>;
}

macro_rules! inputs {
    ($(($($record:ident $index:tt),*))*) => {$(
        impl<L: Logic $(+ Process<$record, $index>)*, $($record: Record),*> Inputs<L> for ($($record,)*) {
            fn push<N>(operator: &mut Running<L, N>, input: usize, batch: &mut dyn Batch, count: usize) -> Flow
            where
                N: Stage<In = L::Out>,
            {
                $(if input == $index && let Some(parcel) = (batch as &mut dyn Any).downcast_mut::<Parcel<$record>>() {
                    return operator.push::<$record, $index>(parcel.take(count));
                })*
                if L::COMBINES {
                    return operator.absorb(batch, count);
                }
                unreachable!("an edge is typed like the input that it feeds")
            }

            #[cfg(feature = "packing")]
            fn packings() -> Vec<Packing> {
                vec![$(Packing::of::<$record>()),*]
            }
        }
    )*};
}

inputs! {
    (A 0)
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
}

impl Entry {
    /// For the `recipe` of a [`Running<L, N>`].
    pub(crate) fn operator<I: Inputs<L>, L: Logic, N: Stage<In = L::Out>>(recipe: Recipe) -> Self {
        Self::Operator(OperatorEntry {
            recipe,
            build: Receiving::<I, L, N>::build,
            #[cfg(feature = "packing")]
            packings: I::packings,
        })
    }
}

struct Receiving<I, L: Logic, N> {
    inputs: PhantomData<I>,
    operator: Box<Running<L, N>>,
}

impl<I: Inputs<L>, L: Logic, N: Stage<In = L::Out>> Receiving<I, L, N> {
    fn build(recipe: &Recipe, task: &Task) -> Box<dyn OperatorHead> {
        Box::new(Self { inputs: PhantomData, operator: Running::build(recipe, task) })
    }
}

impl<I, L: Logic, N: Stage<In = L::Out>> Head for Receiving<I, L, N> {
    fn signal(&mut self, signal: Signal) -> Flow {
        self.operator.signal(signal)
    }
}

impl<I: Inputs<L>, L: Logic, N: Stage<In = L::Out>> OperatorHead for Receiving<I, L, N> {
    fn push(&mut self, input: usize, batch: &mut dyn Batch, count: usize) -> Flow {
        I::push(&mut self.operator, input, batch, count)
    }
}
