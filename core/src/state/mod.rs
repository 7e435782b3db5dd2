//! Keyed state and timers while a job runs.
//!
//! Every keyed operator keeps a [`KeyedStore`]: a [`Row`] for each key, the queues of their timers, and
//! the watermark. [`Binding`]s tie the rows to the named states of a checkpoint. The row of a user's
//! operator is a list of *handles* such as [`Value`] and [`EventTimers`], so that a record costs one
//! look-up however many states it uses. Rows that do not fit in memory [spill](crate::spill) to disk.

mod backing;
mod binding;
mod context;
mod handle;
mod lifetimes;
mod list;
mod loader;
mod map;
mod row;
mod rows;
mod shared;
mod sorted_map;
mod store;
mod table;
mod timeline;
mod timer_queue;
mod timer_round;
mod timer_set;
mod timers;
mod ttl;
mod value;

pub use binding::Binding;
pub use context::Context;
pub use handle::Handle;
pub use list::List;
pub use loader::Loader;
pub use map::{Entry, Map};
pub use row::Row;
pub(crate) use rows::Namespaces;
pub use shared::{Broadcast, SubtaskList};
pub use sorted_map::SortedMap;
pub use store::KeyedStore;
pub(crate) use table::{Lookup, Retention, Table};
pub(crate) use timeline::Timeline;
pub(crate) use timer_queue::TimerQueue;
pub use timer_round::TimerRound;
pub use timer_set::{Clock, TimerSet};
pub use timers::{EventTimers, ProcessingTimers, Timers};
pub use ttl::{ExpiryTimer, Ttl};
pub use value::Value;
