//! Operators that pair the records of two keyed streams.

mod as_of;
mod interval;
mod window;

pub use as_of::AsOfJoin;
pub use interval::{IntervalJoin, Pairing};
pub use window::{CoGroup, Either, EitherKey};
