//! What a stage is built from.
//!
//! Whatever is generic over an operator is compiled once more for every operator of every job. So
//! the data that builds a chain is kept apart from its type, in structs that all operators share.

use std::any::Any;
use std::marker::PhantomData;
use std::sync::Arc;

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
