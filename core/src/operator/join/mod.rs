//! Operators that pair the records of two keyed streams.

mod interval;
mod window;

pub use interval::IntervalJoin;
pub use window::{CoGroup, Either, EitherKey};
