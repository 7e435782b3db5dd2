//! The rules of planning, written once for the compiler and the planner.
//!
//! Everything here is a `const fn` over [`Fact`]s. The planner knows every fact. The compiler knows
//! some, and a rule never fires on one that is unknown.

mod chaining;
mod facts;
mod fault;
mod text;

pub use chaining::{EdgeFacts, Obstacle};
pub use facts::{ChainingStrategy, Fact, Hints, Partitioner};
pub use fault::{Fault, MAX_KEY_GROUPS, Rule};
pub(crate) use text::str_eq;
