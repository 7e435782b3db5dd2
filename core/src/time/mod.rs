//! Event time: when a record happened, and how far a stream has come.

mod agenda;
mod calendar;
mod format;
mod timestamp;
mod watermarks;

pub(crate) use agenda::Agenda;
pub use format::{RepeatedHour, Request, TimeFormat};
pub(crate) use timestamp::millis;
pub use timestamp::{DAY, HOUR, MINUTE, SECOND, Timestamp};
pub use watermarks::{Bounded, WatermarkGenerator, Watermarks};
