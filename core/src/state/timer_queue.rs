//! The keys that wait for a time on one clock.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, VecDeque};

use derive_where::derive_where;

use crate::Timestamp;

/// Gives its entries back in the order of their times, and of their arrival within one time.
///
/// Cancelling a timer leaves its entry here, and so needs no search. The store finds that an entry is
/// stale when it comes up.
#[derive_where(Default)]
pub(crate) struct TimerQueue<T>(BTreeMap<Timestamp, VecDeque<T>>);

impl<T> TimerQueue<T> {
    pub fn add(&mut self, time: Timestamp, entry: T) {
        self.0.entry(time).or_default().push_back(entry);
    }

    /// [`Timestamp::MAX`] if it is empty.
    pub fn next_time(&self) -> Timestamp {
        self.0.first_key_value().map_or(Timestamp::MAX, |(&time, _)| time)
    }

    pub fn pop_due(&mut self, now: Timestamp) -> Option<(Timestamp, T)> {
        let mut first = self.0.first_entry().filter(|first| *first.key() <= now)?;
        let due = (*first.key(), first.get_mut().pop_front()?);
        if first.get().is_empty() {
            first.remove();
        }
        Some(due)
    }

    /// Takes back the entry that was added last for `time`.
    pub fn pop_newest(&mut self, time: Timestamp) -> Option<(Timestamp, T)> {
        let Entry::Occupied(mut entries) = self.0.entry(time) else { return None };
        let newest = entries.get_mut().pop_back()?;
        if entries.get().is_empty() {
            entries.remove();
        }
        Some((time, newest))
    }
}
