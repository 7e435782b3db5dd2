//! A part of a chain, and what it is built from.
//!
//! Whatever is generic over an operator is compiled once more for every operator of every job. So
//! the data that builds a chain is kept apart from its type, in [`Recipe`]s that all operators share.

use std::any::Any;
use std::collections::HashMap;
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::Arc;

use crate::exchange::OutputEdge;
use crate::plan::EdgeId;
use crate::record::Chunk;
use crate::task::{Flow, Host, Signal};

/// A part of a chain that owns all the rest.
pub trait Stage: 'static {
    /// The records that it takes.
    type In: 'static;

    /// Builds it for one subtask, from the recipe of its [`Factory`].
    ///
    /// A united stream has several edges into one stage, so it is told the `position` of this one.
    fn build(recipe: &Recipe, position: usize, builder: &mut ChainBuilder) -> Self
    where
        Self: Sized;

    /// Takes every record out of `chunk`, and leaves some allocation there to be filled again.
    fn push(&mut self, chunk: &mut Chunk<Self::In>) -> Flow;

    /// Acts on `signal` and passes it on.
    fn signal(&mut self, signal: Signal) -> Flow;
}

/// What the runtime provides while the chain of one task is built.
pub struct ChainBuilder {
    /// The task.
    pub host: Rc<dyn Host>,
    /// The edges that the plan cuts. Each is taken by its stage, and every other edge is fused.
    pub cut_edges: HashMap<EdgeId, OutputEdge>,
}

/// The data for one stage, with the recipes of those after it.
#[derive(Clone)]
pub struct Recipe(Arc<dyn Any + Send + Sync>);

impl Recipe {
    pub(crate) fn new(data: impl Any + Send + Sync) -> Self {
        Self(Arc::new(data))
    }

    pub(crate) fn get<Data: Any>(&self) -> &Data {
        self.0.downcast_ref().expect("a stage is built from the recipe that was made for it")
    }
}

/// A recipe for the stage `N`.
pub struct Factory<N>(pub(crate) Recipe, pub(crate) PhantomData<fn() -> N>);

impl<N> Factory<N> {
    #[inline(always)]
    pub(crate) fn of(recipe: Recipe) -> Self {
        Self(recipe, PhantomData)
    }
}
