//! The timers of one key.

use std::collections::VecDeque;

use super::KeyedPart;
use crate::snapshot::Entries;
use crate::{Key, Result, Timestamp};

/// The current key's timers that fire when the watermark reaches them. Take it as `&mut EventTimers`.
///
/// They call the operator's `#[timer(event_time)]` method, and all fire when the input ends.
pub type EventTimers = Timers<true>;

/// The current key's timers that fire by the clock. Take it as `&mut ProcessingTimers`.
///
/// They call the operator's `#[timer(processing_time)]` method, and are dropped when the input ends.
pub type ProcessingTimers = Timers<false>;

/// The timers of the current key on one clock: [`EventTimers`] or [`ProcessingTimers`].
#[derive(Debug)]
pub struct Timers<const EVENT_TIME: bool> {
    /// In order.
    times: VecDeque<Timestamp>,
    /// The earliest time at which the key is in the operator's agenda.
    queued: Option<Timestamp>,
}

impl<const EVENT_TIME: bool> Timers<EVENT_TIME> {
    /// Sets a timer, unless there is one at that time. One in the past fires when time next moves.
    pub fn set(&mut self, time: Timestamp) {
        if let Err(place) = self.times.binary_search(&time) {
            self.times.insert(place, time);
        }
    }

    /// Cancels the timer at `time`, if there is one.
    pub fn cancel(&mut self, time: Timestamp) {
        if let Ok(place) = self.times.binary_search(&time) {
            self.times.remove(place);
        }
    }

    pub(super) fn count(&self) -> usize {
        self.times.len()
    }

    /// The time for which the key has to be put into the agenda now, if any.
    #[inline]
    pub(super) fn enqueue(&mut self) -> Option<Timestamp> {
        let first = *self
            .times
            .front()
            .filter(|&&first| self.queued.is_none_or(|queued| first < queued))?;
        self.queued = Some(first);
        self.queued
    }

    /// Hears that the key has come up in the agenda, and returns whether a timer is due.
    pub(super) fn take_due(&mut self, time: Timestamp) -> bool {
        self.queued.take_if(|queued| *queued == time);
        self.times.front() == Some(&time) && self.times.pop_front().is_some()
    }
}

impl<const EVENT_TIME: bool> Default for Timers<EVENT_TIME> {
    fn default() -> Self {
        Self { times: VecDeque::new(), queued: None }
    }
}

impl<const EVENT_TIME: bool> KeyedPart for Timers<EVENT_TIME> {
    type Index = ();
    /// Milliseconds.
    type Item = i64;
    const KIND: &'static str = "timers";

    fn save<K: Key>(&self, key: &K, entries: &mut Entries<K>) -> Result<()> {
        self.times.iter().try_for_each(|time| entries.put(key, &(), &time.as_millis()))
    }

    fn load(&mut self, (): (), time: i64, _: Timestamp) {
        self.set(Timestamp::from_millis(time));
    }

    #[inline]
    fn is_vacant(&self) -> bool {
        self.times.is_empty()
    }
}
