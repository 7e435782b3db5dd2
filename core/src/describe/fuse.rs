//! What every stream type does behind its public methods.

use super::edge::{self, Taps};
use super::env::Tail;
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

    /// What a consumer of the stream would attach to.
    fn tail(this: &Self) -> Tail<Self::Record, Self::Keying>;

    /// Puts this stream's operators in front of `next`, back to front, up to a source or an exchange.
    fn fold<N: Stage<In = Self::Record>>(this: Self, next: Factory<N>);

    /// Ends the stream in taps that any stage can read. `method` is the call that asks for that.
    #[track_caller]
    fn erase(this: Self, method: &'static str) -> Taps<Self::Record> {
        let (taps, fanout) = edge::tap(Self::tail(&this).edges, method);
        Self::fold(this, fanout);
        taps
    }
}
