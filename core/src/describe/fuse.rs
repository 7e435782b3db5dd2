//! What every stream type does behind its public methods.

use super::boxed::BoxStream;
use super::env::Env;
use crate::Record;
use crate::check::Described;
use crate::fusion::{Factory, Route, Stage};
use crate::key::Selector;
use crate::plan::Input;

/// An edge that has a producer and waits for its consumer.
pub struct OpenEdge<T> {
    pub(super) input: Input,
    pub(super) route: Route<T>,
}

impl<T> Clone for OpenEdge<T> {
    fn clone(&self) -> Self {
        Self { input: self.input.clone(), route: self.route.clone() }
    }
}

/// The sealed side of [`Stream`](super::Stream).
///
/// The implementations recurse through this trait alone, one level for each operator, which is
/// what lets a hundred operators fit into the compiler's default recursion limit.
pub trait Fuse: Described + Sized {
    /// The records.
    type Record: Record;
    /// How to find their key, or [`Unkeyed`](crate::key::Unkeyed).
    type Keying: Selector<Self::Record>;
    /// What [`fold`](Self::fold) makes of an `N` by the time it reaches the start of a branch.
    type Folded<N: Stage<In = Self::Record>>: Stage;

    /// The job that the stream belongs to.
    fn env(this: &Self) -> &Env;

    /// A copy of the selector.
    fn keying(this: &Self) -> Self::Keying;

    /// The edges that a consumer would get: one, or several after a union.
    fn edges(this: &Self) -> Vec<OpenEdge<Self::Record>>;

    /// Puts this stream's operators in front of `next`, back to front, up to a source or an exchange.
    fn fold<N: Stage<In = Self::Record>>(this: Self, next: Factory<N>);

    /// Erases the stream's type. `method` is the call that asks for it.
    #[track_caller]
    fn erase(this: Self, method: &'static str) -> BoxStream<Self::Record> {
        let (erased, fanout) = BoxStream::beside(&this, method);
        Self::fold(this, fanout);
        erased
    }
}

/// Separates what the planner needs of `edges` from what their writers need.
pub(super) fn split<T>(edges: Vec<OpenEdge<T>>) -> (Vec<Input>, Vec<Route<T>>) {
    edges.into_iter().map(|edge| (edge.input, edge.route)).unzip()
}
