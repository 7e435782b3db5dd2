//! Timers, as the arguments of an operator.

use super::{Clock, Handle, TimerSet};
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
pub struct Timers<const EVENT_TIME: bool>(TimerSet);

impl<const EVENT_TIME: bool> Timers<EVENT_TIME> {
    /// Sets a timer, unless there is one at that time. One in the past fires when time next moves.
    pub fn set(&mut self, time: Timestamp) {
        self.0.set(time);
    }

    /// Cancels the timer at `time`, if there is one.
    pub fn cancel(&mut self, time: Timestamp) {
        self.0.cancel(time);
    }
}

impl<const EVENT_TIME: bool> Handle for Timers<EVENT_TIME> {
    type Index = ();
    /// The time in milliseconds.
    type Item = i64;
    const KIND: &'static str = "timers";

    fn save<K: Key>(&self, key: &K, to: &mut Entries<K, (), i64>) -> Result<()> {
        self.0.iter().try_for_each(|time| to.put(key, &(), &time.as_millis()))
    }

    fn load(&mut self, (): (), time: i64, _: impl FnOnce(Option<i64>) -> Timestamp) {
        self.set(Timestamp::from_millis(time));
    }

    fn heap_bytes(&self) -> usize {
        self.0.heap_bytes()
    }

    #[inline]
    fn holds_nothing(&self) -> bool {
        self.0.is_empty()
    }

    #[inline(always)]
    fn timers(&mut self, clock: Clock) -> Option<&mut TimerSet> {
        (clock == if EVENT_TIME { Clock::Event } else { Clock::Processing }).then_some(&mut self.0)
    }
}
