//! The edge in front of an operator, which the plan fuses or cuts.

use std::any::Any;

use super::{ChainBuilder, Factory, Logic, OperatorRecipe, OperatorStage, Process, Recipe, Stage};
use crate::exchange::{Combiner, Combining, OutputEdge, Route, Writer};
use crate::plan::{EdgeId, NodeId};
use crate::record::{Chunk, typed};
use crate::task::{Flow, OperatorContext, Setup, Signal};

/// The edge in front of the only input of the operator `L`, as the plan has decided it.
pub enum Link<In, L: Logic, N> {
    /// Boxed so that a long chain is not one deeply nested layout. The call is still direct.
    Fused(Box<OperatorStage<L, N>>),
    /// The operator runs in other tasks.
    Cut(Box<Writer<In>>),
}

/// The recipe of a [`Link`].
pub(crate) struct LinkRecipe<T> {
    /// One for each edge. There are several after a union.
    pub routes: Vec<Route<T>>,
    /// The recipe of the [`OperatorStage`] behind the edge.
    pub operator: Recipe,
}

/// [`Process::combiner`], for the logic in a template.
type NewCombiner<T> = fn(&dyn Any, &Setup, &OutputEdge) -> Option<Box<dyn Combiner<T>>>;

impl<T: Send + 'static> LinkRecipe<T> {
    /// The writer of the edge at `position`, if the plan cuts that.
    #[inline(never)]
    fn writer(
        &self,
        position: usize,
        builder: &mut ChainBuilder,
        new_combiner: Option<NewCombiner<T>>,
    ) -> Option<Box<Writer<T>>> {
        let (OperatorRecipe { node, logic, .. }, _) = OperatorRecipe::of(&self.operator);
        let edge = builder.cut_edges.remove(&EdgeId { to: *node, position })?;
        let combining =
            edge.combine_after.zip(new_combiner).and_then(|(watermark, new_combiner)| {
                let reader = OperatorContext::new(*node, &[], &builder.host);
                let combiner = new_combiner(&**logic.lock(), &Setup::new(&reader), &edge)?;
                Some(Combining::new(combiner, reader, watermark))
            });
        Some(Box::new(Writer::new(edge, &self.routes[position], combining, &builder.host)))
    }
}

impl<In: Send + 'static, L: Process<In>, N: Stage<In = L::Out>> Stage for Link<In, L, N> {
    type In = In;

    fn build(recipe: &Recipe, position: usize, builder: &mut ChainBuilder) -> Self {
        let link: &LinkRecipe<In> = recipe.get();
        let new_combiner: Option<NewCombiner<In>> = if const { L::HAS_HOOKS } {
            Some(|logic, setup, edge| typed::<L>(logic).combiner(setup, edge))
        } else {
            None
        };
        match link.writer(position, builder, new_combiner) {
            Some(writer) => Self::Cut(writer),
            None => Self::Fused(OperatorStage::build(&link.operator, builder)),
        }
    }

    #[inline(always)]
    fn push(&mut self, chunk: &mut Chunk<In>) -> Flow {
        match self {
            Self::Fused(operator) => operator.push(chunk),
            Self::Cut(writer) => writer.write(chunk),
        }
    }

    #[inline]
    fn signal(&mut self, signal: Signal) -> Flow {
        match self {
            Self::Fused(operator) => operator.signal(signal),
            Self::Cut(writer) => writer.write_signal(signal),
        }
    }
}

impl<T: Send + 'static> Writer<T> {
    /// For the edges from the position `first` on into an operator with several inputs. Those are
    /// always cut, so their stage is a writer and no link.
    pub(crate) fn factory(to: NodeId, first: usize, routes: Vec<Route<T>>) -> Factory<Self> {
        Factory::of(Recipe::new((EdgeId { to, position: first }, routes)))
    }
}

impl<T: Send + 'static> Stage for Writer<T> {
    type In = T;

    fn build(recipe: &Recipe, position: usize, builder: &mut ChainBuilder) -> Self {
        let (first, routes): &(EdgeId, Vec<Route<T>>) = recipe.get();
        let id = EdgeId { position: first.position + position, ..*first };
        let edge = builder.cut_edges.remove(&id).expect("a plan fuses only sole inputs");
        Self::new(edge, &routes[position], None, &builder.host)
    }

    fn push(&mut self, chunk: &mut Chunk<T>) -> Flow {
        self.write(chunk)
    }

    fn signal(&mut self, signal: Signal) -> Flow {
        self.write_signal(signal)
    }
}
