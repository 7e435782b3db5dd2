//! How a job says when a stream's time has passed.

use std::time::Duration;

use super::{DAY, Timestamp, millis};

/// When to promise that no more records will come at or before some time.
///
/// Watermarks follow from the records and never from a timer, so a file that is replayed has the
/// same late records every time. Each split has its own, and a stream's is the lowest of them.
///
/// ```
/// # use chainfuse::prelude::*;
/// let watermarks = Watermarks::bounded(5 * SECOND).idle_after(MINUTE);
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Watermarks<G = Bounded> {
    pub(crate) generator: G,
    pub(crate) step: i64,
    pub(crate) idle_after: Option<i64>,
    pub(crate) max_ahead: i64,
}

impl Watermarks {
    /// For records that come at most `out_of_order` behind a later one. The watermark is the
    /// highest time so far, less that bound, less one millisecond.
    pub fn bounded(out_of_order: Duration) -> Self {
        Self::custom(Bounded(millis(out_of_order))).every(Duration::from_millis(200))
    }
}

impl<G> Watermarks<G> {
    /// From a [`WatermarkGenerator`] of your own, whose every advance is passed on.
    ///
    /// ```
    /// # use chainfuse::prelude::*;
    /// let at_heartbeats = Watermarks::custom(|line: &String, time| (line == "beat").then_some(time));
    /// # let _ = stdin_text().event_time(|_| Timestamp::MIN, at_heartbeats);
    /// ```
    pub fn custom(generator: G) -> Self {
        Self { generator, step: 1, idle_after: None, max_ahead: millis(DAY) }
    }

    /// Passes a watermark on only when it completes a multiple of `step` in event time. Longer steps
    /// make longer chunks. [`bounded`](Watermarks::bounded) starts with 200 ms.
    pub fn every(self, step: Duration) -> Self {
        Self { step: millis(step).max(1), ..self }
    }

    /// Passes a watermark on after every record that raises it.
    pub fn after_every_record(self) -> Self {
        Self { step: 1, ..self }
    }

    /// Lets a split that has been silent for `silence` stop holding time back, until its next
    /// record. One with unread records is never idle, and time that is spent downstream, as under
    /// backpressure, is not silence.
    pub fn idle_after(self, silence: Duration) -> Self {
        Self { idle_after: Some(millis(silence)), ..self }
    }

    /// Sets how far ahead of the machine's clock a timestamp may be and still move the watermark,
    /// a day by default. A record beyond that goes on, and is counted and logged.
    ///
    /// ```
    /// # use chainfuse::prelude::*;
    /// let simulated = Watermarks::bounded(SECOND).max_ahead(Duration::MAX);
    /// ```
    pub fn max_ahead(self, lead: Duration) -> Self {
        Self { max_ahead: millis(lead), ..self }
    }
}

/// Derives watermarks from the records of one split, which gets a clone of its own.
///
/// A closure `FnMut(&T, Timestamp) -> Option<Timestamp>` is one.
pub trait WatermarkGenerator<T>: Clone + Send + 'static {
    /// The watermark after `record`, whose timestamp is `time`. One that does not rise is ignored.
    fn after(&mut self, record: &T, time: Timestamp) -> Option<Timestamp>;

    /// `Some(bound)` promises that each watermark is its record's time less `bound` and a millisecond.
    /// Records that cannot raise the watermark by a whole [step](Watermarks::every) are then not
    /// shown to the generator, which is faster and changes no result.
    fn bound(&self) -> Option<Duration> {
        None
    }
}

impl<T, F: FnMut(&T, Timestamp) -> Option<Timestamp> + Clone + Send + 'static> WatermarkGenerator<T>
    for F
{
    #[inline]
    fn after(&mut self, record: &T, time: Timestamp) -> Option<Timestamp> {
        self(record, time)
    }
}

/// The generator of [`Watermarks::bounded`].
#[derive(Debug, Clone, Copy)]
pub struct Bounded(i64);

impl<T> WatermarkGenerator<T> for Bounded {
    #[inline]
    fn after(&mut self, _: &T, time: Timestamp) -> Option<Timestamp> {
        Some(time.shifted(-self.0 - 1))
    }

    fn bound(&self) -> Option<Duration> {
        Some(Duration::from_millis(self.0.unsigned_abs()))
    }
}
