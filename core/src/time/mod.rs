//! Event time: when a record happened, and how far a stream has come.

mod agenda;
mod calendar;
mod format;
mod timestamp;
mod watermarks;
mod written;

pub(crate) use agenda::Agenda;
pub use format::{IsoForm, RepeatedHour, Request, TimeFormat};
pub(crate) use timestamp::millis;
pub use timestamp::{DAY, HOUR, MINUTE, SECOND, Timestamp};
pub use watermarks::{Bounded, WatermarkGenerator, Watermarks};
