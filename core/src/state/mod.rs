//! State and timers, as operators reach them.
//!
//! An operator's keyed state is a tuple of handles, one tuple for each key. A call gets the tuple of
//! its record's key, and a tuple that is left empty is dropped.

mod context;
mod keyed;
mod list;
mod map;
mod operator;
pub mod persist;
mod shared;
mod stateful;
mod timers;
mod value;

pub use context::Context;
pub use keyed::KeyedPart;
pub use list::List;
pub use map::{Entry, Map};
pub use operator::WithState;
pub use shared::{Broadcast, SharedPart, SubtaskList};
pub use stateful::{Access, ByKey, Clock, KeyedParts, NoKey, OnRecord, Scope, Stateful};
pub use timers::{EventTimers, ProcessingTimers, Timers};
pub use value::Value;
