//! Which windows a record belongs to.

use std::time::Duration;

use crate::{Copied, Result, Timestamp};

/// A record is copied into each of its windows, so their number has a limit.
const MOST_WINDOWS_PER_RECORD: u128 = 100_000;

/// A way to cut a stream of `T` into windows.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not describe windows",
    note = "use `Tumbling`, `Sliding` or `EndOfInput`"
)]
pub trait Assigner<T>: Clone + Send + 'static {
    #[doc(hidden)]
    fn check(&self) -> Result<(), String>;

    /// Hands `record` to `add` with the end of each window that holds the time `now`.
    #[doc(hidden)]
    fn assign(
        &self,
        now: Timestamp,
        record: T,
        add: impl FnMut(Timestamp, T) -> Result<()>,
    ) -> Result<()>;
}

/// One window for each key, which fires when the input ends.
#[derive(Debug, Clone, Copy)]
pub struct EndOfInput;

impl<T> Assigner<T> for EndOfInput {
    fn check(&self) -> Result<(), String> {
        Ok(())
    }

    #[inline(always)]
    fn assign(
        &self,
        _: Timestamp,
        record: T,
        mut add: impl FnMut(Timestamp, T) -> Result<()>,
    ) -> Result<()> {
        add(Timestamp::MAX, record)
    }
}

/// Windows of one size that follow each other, counted from the Unix epoch.
#[derive(Debug, Clone, Copy)]
pub struct Tumbling {
    size: Duration,
}

impl Tumbling {
    /// Windows by the clock of the machine. Those still open when the input ends fire then.
    pub fn processing_time(size: Duration) -> Self {
        Self { size }
    }
}

impl<T> Assigner<T> for Tumbling {
    fn check(&self) -> Result<(), String> {
        check_length("size", self.size)
    }

    #[inline]
    fn assign(
        &self,
        now: Timestamp,
        record: T,
        mut add: impl FnMut(Timestamp, T) -> Result<()>,
    ) -> Result<()> {
        let (now, size) = (now.as_millis(), millis(self.size));
        add(Timestamp::from_millis((now - now.rem_euclid(size)).saturating_add(size)), record)
    }
}

/// Windows of one size, a new one of which starts at every multiple of the slide.
#[derive(Debug, Clone, Copy)]
pub struct Sliding {
    size: Duration,
    slide: Duration,
}

impl Sliding {
    /// Windows by the clock of the machine. Those still open when the input ends fire then.
    pub fn processing_time(size: Duration, slide: Duration) -> Self {
        Self { size, slide }
    }
}

impl<T: Copied> Assigner<T> for Sliding {
    fn check(&self) -> Result<(), String> {
        check_length("size", self.size)?;
        check_length("slide", self.slide)?;
        let windows = self.size.as_millis().div_ceil(self.slide.as_millis());
        if windows > MOST_WINDOWS_PER_RECORD {
            return Err(format!(
                "each record would be in {windows} windows, and the limit is \
                 {MOST_WINDOWS_PER_RECORD}\nhelp: use a longer slide"
            ));
        }
        Ok(())
    }

    #[inline]
    fn assign(
        &self,
        now: Timestamp,
        record: T,
        mut add: impl FnMut(Timestamp, T) -> Result<()>,
    ) -> Result<()> {
        let (now, size, slide) = (now.as_millis(), millis(self.size), millis(self.slide));
        let mut end = (now - now.rem_euclid(slide)).saturating_add(size);
        while end > now {
            add(Timestamp::from_millis(end), record.clone())?;
            end -= slide;
        }
        Ok(())
    }
}

fn check_length(what: &str, length: Duration) -> Result<(), String> {
    if length.is_zero() || !length.subsec_nanos().is_multiple_of(1_000_000) {
        return Err(format!(
            "its {what} is {length:?}\nhelp: use a whole number of milliseconds, 1 or more"
        ));
    }
    Ok(())
}

#[inline]
fn millis(length: Duration) -> i64 {
    i64::try_from(length.as_millis()).unwrap_or(i64::MAX)
}
