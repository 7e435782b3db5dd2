//! What a store does with rows that it does not keep to itself: those that are evicted to disk when memory runs
//! short, and those that go into an incremental checkpoint.
//!
//! The store [measures](gauge) its rows [now and then](schedule), and tells the `Budget`. If that is overrun, its tables give
//! up their cold rows. The [`Backend`] [encodes](codec) them and keeps them in a `SortedStore`, from which a table
//! takes a row back when its key comes up. Rows that change are [logged](change_log) for the next checkpoint.

mod backend;
mod change_log;
mod codec;
mod gauge;
mod schedule;

pub(super) use backend::{Backend, SharedBackend};
pub(super) use gauge::Gauge;
pub(super) use schedule::Schedule;
