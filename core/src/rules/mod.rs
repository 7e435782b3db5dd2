//! The rules of planning, written once for the compiler and the planner.
//!
//! Everything here is a `const fn` over [`Fact`]s, so that `check` can apply the rules at compile
//! time and `plan` at start-up. The planner knows every fact. The compiler knows only some, and a
//! rule never fires on an unknown one.

mod chaining;
mod facts;
mod fault;
mod text;

pub use chaining::{EdgeFacts, Obstacle};
pub use facts::{ChainingStrategy, Fact, Hints, Partitioner};
pub use fault::{Fault, MAX_KEY_GROUPS, Rule};
pub(crate) use text::str_eq;
