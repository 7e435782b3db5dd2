//! State and timers, as operators reach them.
//!
//! An operator's keyed state is a tuple of handles, one tuple for each key. A call gets the tuple of
//! its record's key, and a tuple that is left empty is dropped.

mod context;
mod keyed;
mod operator;
pub mod persist;
mod shared;
mod timers;

pub use context::Context;
pub use keyed::{Entry, KeyedPart, List, Map, Value};
pub use operator::{Access, ByKey, Clock, KeyedParts, NoKey, OnRecord, Scope, Stateful, WithState};
pub use shared::{Broadcast, SharedPart, SubtaskList};
pub use timers::{EventTimers, ProcessingTimers, Timers};
