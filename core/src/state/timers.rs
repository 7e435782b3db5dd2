//! The timers of one key.

use std::collections::VecDeque;

use super::KeyedPart;
use crate::snapshot::Entries;
use crate::{Key, Result, Timestamp};

/// The current key's timers that fire when the watermark reaches them. Take it as `&mut EventTimers`.
///
/// They call the operator's `#[timer(event_time)]` method, and all fire when the input ends. One that
/// always sets another then fails the job: stop when the [watermark](super::Context::watermark) is
/// [`Timestamp::MAX`].
pub type EventTimers = Timers<true>;

/// The current key's timers that fire by the clock. Take it as `&mut ProcessingTimers`.
///
/// They call the operator's `#[timer(processing_time)]` method. Those that are set when the input ends
/// fire then, once: what they set in turn is dropped.
pub type ProcessingTimers = Timers<false>;

/// The timers of the current key on one clock: [`EventTimers`] or [`ProcessingTimers`].
#[derive(Debug, Default)]
pub struct Timers<const EVENT_TIME: bool>(pub(super) Times);

impl<const EVENT_TIME: bool> Timers<EVENT_TIME> {
    /// Sets a timer, unless there is one at that time. One in the past fires when time next moves.
    pub fn set(&mut self, time: Timestamp) {
        if let Err(place) = self.0.times.binary_search(&time) {
            self.0.times.insert(place, time);
        }
    }

    /// Cancels the timer at `time`, if there is one.
    pub fn cancel(&mut self, time: Timestamp) {
        self.0.take(time);
    }
}

/// The timers of one key, on either clock.
#[derive(Debug, Default)]
pub(super) struct Times {
    /// In order.
    times: VecDeque<Timestamp>,
    /// The earliest time at which the key is in the operator's agenda.
    queued: Option<Timestamp>,
}

impl Times {
    pub fn count(&self) -> usize {
        self.times.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = Timestamp> {
        self.times.iter().copied()
    }

    pub fn clear(&mut self) {
        self.times.clear();
    }

    /// Cancels the timer at `time`, and returns whether there was one.
    pub fn take(&mut self, time: Timestamp) -> bool {
        self.times.binary_search(&time).is_ok_and(|place| self.times.remove(place).is_some())
    }

    /// The time for which the key has to be put into the agenda, if any.
    #[inline]
    pub fn to_enqueue(&self) -> Option<Timestamp> {
        self.times.front().copied().filter(|&first| self.queued.is_none_or(|queued| first < queued))
    }

    /// The same, for a caller that puts it there now.
    #[inline]
    pub fn enqueue(&mut self) -> Option<Timestamp> {
        self.queued = Some(self.to_enqueue()?);
        self.queued
    }

    /// Hears that the key has come up in the agenda, and returns whether a timer is due.
    pub fn take_due(&mut self, time: Timestamp) -> bool {
        self.queued.take_if(|queued| *queued == time);
        self.times.front() == Some(&time) && self.times.pop_front().is_some()
    }
}

impl<const EVENT_TIME: bool> KeyedPart for Timers<EVENT_TIME> {
    type Index = ();
    /// Milliseconds.
    type Item = i64;
    const KIND: &'static str = "timers";

    fn save<K: Key>(
        &self,
        key: &K,
        entries: &mut Entries<K, Self::Index, Self::Item>,
    ) -> Result<()> {
        self.0.iter().try_for_each(|time| entries.put(key, &(), &time.as_millis()))
    }

    fn load(&mut self, (): (), time: i64, _: Timestamp) {
        self.set(Timestamp::from_millis(time));
    }

    #[inline]
    fn is_vacant(&self) -> bool {
        self.0.times.is_empty()
    }
}
