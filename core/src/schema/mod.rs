//! What a plan and a checkpoint say about the types of state, and when a new build can read an old one.

mod shape;
mod spec;
mod trace;

pub use shape::{Field, Shape};
pub use spec::{Spread, StateSpec};
