//! Operators and sources as the stages of a chain, and the heads at which tasks call one.
//!
//! Whether an edge is fused is decided at run time, so the stage on an edge is a [`Link`]: either
//! the next operator itself, or an [`Exit`](crate::fusion::Exit) to other tasks. Those tasks build
//! the same operator from its [`Entry`]. Either way its code is instantiated once.

mod head;
mod link;
mod source;

pub use head::{
    Entry, Head, Inputs, OperatorEntry, OperatorHead, SourceEntry, SourceHead, Split, Splits,
};
pub(crate) use link::{Blueprint, Edges};
pub use link::{Link, Running};
pub(crate) use source::{Rejected, states_of_source};
