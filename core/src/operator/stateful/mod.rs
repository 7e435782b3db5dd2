//! Runs an `#[operator]` that has state, timers, a key or a context.

mod firing;
mod subtask;
mod traits;

pub use subtask::StatefulOperator;
pub use traits::{Access, ByKey, NoKey, OnRecord, Scope, Stateful};
