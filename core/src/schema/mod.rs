//! Schemas of state: how a type is described in a plan and a checkpoint, and whether stored values
//! can be restored into a changed type without loss.
//!
//! Types are compared first: `trace` finds a type's [`Shape`], and `evolution` compares that with
//! the shape that an earlier build stored. Where shapes cannot decide, values are checked: by
//! `read_back` when they are written, and by `loss` when they are restored.

mod digest;
mod evolution;
mod loss;
mod pairing;
mod probe;
mod read_back;
mod round_trip;
mod shape;
mod spec;
mod trace;
mod type_names;
mod unseen;
mod untyped;

#[doc(hidden)]
pub use digest::unsigned_zero;
pub use evolution::{Changes, Incompatibility};
pub(crate) use loss::read_whole;
pub(crate) use read_back::ReadBack;
pub(crate) use round_trip::Asymmetry;
pub use shape::{Field, Notes, Shape};
pub use spec::{Redistribution, StateSpec};
pub(crate) use trace::Traced;
pub use trace::shape_of;
pub(crate) use unseen::{Unseen, other_spelling};
pub use untyped::has_untyped_part;
