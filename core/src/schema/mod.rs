//! What a plan and a checkpoint say about the types of state, and when stored values can be trusted
//! to come back.
//!
//! A type is first judged by itself: `trace` finds its [`Shape`], and `evolution` compares that with
//! the shape of an earlier build. Where a shape cannot tell, the values do: `read_back` checks those
//! that are written, and `loss` those that are restored.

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
pub use untyped::has_untyped_part;
