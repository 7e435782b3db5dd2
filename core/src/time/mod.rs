//! Event time: when a record happened, and how far a stream has come.
//!
//! A source describes its splits in [`SplitEvent`]s. `SplitWatermarks` derives a watermark for each
//! split, and a [`WatermarkMerger`] passes on the lowest, there and wherever channels meet. All of
//! that travels between the records as [`Mark`]s.

mod alignment;
mod calendar;
mod conversions;
mod format;
mod mark;
mod merger;
mod split_watermarks;
mod splits;
mod timestamp;
mod timestamps;
mod watermarks;
mod written;

pub(crate) use alignment::Aligner;
pub use alignment::Alignment;
pub use conversions::OutOfRange;
pub(crate) use format::zone_named;
pub use format::{IsoForm, RepeatedHour, Request, TimeFormat};
pub use mark::{Mark, Marks};
pub use merger::WatermarkMerger;
pub(crate) use split_watermarks::SplitWatermarks;
pub use splits::{SplitEvent, SplitMerger};
pub(crate) use splits::{SplitNumbers, set_or_push};
pub(crate) use timestamp::millis;
pub use timestamp::{DAY, HOUR, MINUTE, SECOND, Timestamp};
pub(crate) use timestamps::Preview;
pub use timestamps::Timestamps;
pub(crate) use timestamps::count_leading;
pub use watermarks::{Bounded, WatermarkGenerator, Watermarks};
