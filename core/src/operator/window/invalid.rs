//! The clock of some windows, and the mistakes in describing them.

use std::time::Duration;

use crate::BoxError;

/// Each window of a record fires, and without a merge gets a copy of it, so their number has a limit.
pub const MOST_WINDOWS_PER_RECORD: u128 = 100_000;

/// The clock that windows go by.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Domain {
    Event,
    Processing,
    Neither,
}

impl Domain {
    /// Refuses this clock for a stream that `is_timed` or not, with that allowed `lateness`.
    pub(crate) fn check(self, lateness: i64, is_timed: bool) -> Result<Self, InvalidWindow> {
        match self {
            Self::Event if !is_timed => Err(InvalidWindow::NoTimestamps),
            Self::Processing | Self::Neither if lateness > 0 => Err(InvalidWindow::Lateness),
            _ => Ok(self),
        }
    }
}

/// Why a window or the interval of a join is refused when its job is described.
#[derive(Debug, thiserror::Error)]
pub enum InvalidWindow {
    #[error("its {what} is {length:?}\nhelp: use a whole number of milliseconds, 1 or more")]
    Length { what: &'static str, length: Duration },
    #[error("its offset is {offset:?}\nhelp: use one below {slide:?}")]
    Offset { offset: Duration, slide: Duration },
    #[error(
        "each record would be in {0} windows, and the limit is {MOST_WINDOWS_PER_RECORD}\nhelp: use a longer slide"
    )]
    TooManyWindows(u128),
    #[error("{0}")]
    Zone(String),
    #[error("it would emit no record\nhelp: ask for 1 or more")]
    EmptyTop,
    #[error("it counts to 0\nhelp: use a size and a slide of 1 or more")]
    ZeroCount,
    #[error(
        "`Global` windows never fire by themselves\nhelp: add `.trigger(..)`, or use `EndOfInput`"
    )]
    NoTrigger,
    #[error("{0}")]
    Trigger(BoxError),
    #[error(
        "it goes by event time, but its records have no timestamps\nhelp: call `.event_time(..)` on the source"
    )]
    NoTimestamps,
    #[error("only records in event time can be late\nhelp: remove `allowed_lateness`")]
    Lateness,
    #[error("its second input has no key\nhelp: key both")]
    SecondInputUnkeyed,
    #[error("it would keep every record for ever\nhelp: give the gap two ends")]
    UnboundedGap,
    #[error(
        "one of its ends is no whole number of milliseconds\nhelp: timestamps have no finer unit"
    )]
    FractionalGap,
    #[error("no gap is from {0} to {1} ms\nhelp: put the lower end first")]
    ReversedGap(i64, i64),
}
