//! What every stream type does behind its public methods.

use super::edge::{self, OpenEdge, Taps};
use super::env::Env;
use crate::Record;
use crate::chain::{Factory, Stage};
use crate::check::Described;
use crate::key::Selector;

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

    /// Ends the stream in taps that any stage can read. `method` is the call that asks for that.
    #[track_caller]
    fn erase(this: Self, method: &'static str) -> Taps<Self::Record> {
        let (taps, fanout) = edge::tap(Self::edges(&this), method);
        Self::fold(this, fanout);
        taps
    }
}
