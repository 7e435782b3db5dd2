//! The keys that wait for a time on one clock.

use derive_where::derive_where;

use super::Timeline;
use crate::Timestamp;

/// Gives its entries back in the order of their times, and of their arrival within one time.
///
/// Cancelling a timer leaves its entry here, and so needs no search. The store finds that an entry is
/// stale when it comes up, or when it purges the queue.
#[derive_where(Default)]
pub(crate) struct TimerQueue<T>(pub(super) Timeline<T>);

impl<T> TimerQueue<T> {
    pub fn add(&mut self, time: Timestamp, entry: T) {
        self.0.insert(time, entry);
    }

    /// [`Timestamp::MAX`] if it is empty.
    pub fn next_time(&self) -> Timestamp {
        self.0.first().map_or(Timestamp::MAX, |(time, _)| time)
    }

    pub fn pop_due(&mut self, now: Timestamp) -> Option<(Timestamp, T)> {
        self.0.pop_first_if(|time, _| time <= now)
    }

    /// Takes back the entry that was added last for `time`.
    pub fn pop_newest(&mut self, time: Timestamp) -> Option<(Timestamp, T)> {
        Some((time, self.0.pop_last_until(time, |found, _| found == time)?))
    }
}
