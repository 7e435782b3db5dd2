//! Event time: when a record happened, and how far a stream has come.

mod agenda;
mod format;
mod stamper;
mod timestamp;
mod valve;
mod watermarks;

pub(crate) use agenda::Agenda;
pub use format::{Request, TimeFormat};
pub(crate) use stamper::Stamper;
pub use stamper::Timekeeper;
pub(crate) use timestamp::millis;
pub use timestamp::{DAY, HOUR, MINUTE, SECOND, Timestamp};
pub use valve::Valve;
pub use watermarks::{Bounded, WatermarkGenerator, Watermarks};
