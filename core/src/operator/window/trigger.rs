//! Firing a window before its time.

use std::mem;
use std::time::Duration;

use super::Window;
use crate::{Record, Result, Timestamp};

/// Fires windows early. A time window still fires at its end, and for each late record.
///
/// ```
/// # use chainfuse::prelude::*;
/// use chainfuse::window::{Firing, Trigger, TriggerContext};
///
/// /// Fires at once for a large payment.
/// #[derive(Clone)]
/// struct Above(u64);
///
/// impl Trigger<u64> for Above {
///     type State = ();
///
///     fn on_record(&self, (): &mut (), cents: &u64, _: &mut TriggerContext) -> Firing {
///         if *cents > self.0 { Firing::Fire } else { Firing::Wait }
///     }
/// }
/// ```
pub trait Trigger<T>: Clone + Send + 'static {
    /// What it keeps for one key and window. Of merged sessions, that of the earliest stays.
    ///
    /// An empty [`Global`](super::Global) window with no alarm is forgotten once this is the default.
    type State: Default + PartialEq + Record;

    /// Decides for a record, which will be in the window if that fires.
    fn on_record(
        &self,
        state: &mut Self::State,
        record: &T,
        context: &mut TriggerContext,
    ) -> Firing;

    /// Decides when an alarm that it set comes due.
    fn on_alarm(
        &self,
        _state: &mut Self::State,
        _alarm: Alarm,
        _context: &mut TriggerContext,
    ) -> Firing {
        Firing::Fire
    }

    /// Refuses the job, when it is built, if the trigger's own settings are invalid.
    fn check(&self) -> Result<()> {
        Ok(())
    }
}

/// An alarm of a [`Trigger`] that has come due, with the time that it was set for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Alarm {
    /// That of [`TriggerContext::alarm_at_watermark`].
    EventTime(Timestamp),
    /// That of [`TriggerContext::alarm_after`].
    ProcessingTime(Timestamp),
}

/// What a [`Trigger`] wants done with a window.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Firing {
    /// Nothing.
    Wait,
    /// Emit its result so far.
    Fire,
    /// Emit that, and start again from empty.
    FireAndPurge,
    /// Start again from empty.
    Purge,
}

/// One key's window, as a [`Trigger`] sees it. It has one alarm on each clock.
#[derive(Debug)]
pub struct TriggerContext {
    pub(super) window: Window,
    pub(super) watermark: Timestamp,
    pub(super) now: Timestamp,
    pub(super) alarms: Alarms,
}

/// A time on each clock. As an alarm, [`Timestamp::MAX`] stands for none.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Alarms {
    pub watermark: Timestamp,
    pub clock: Timestamp,
}

impl Alarms {
    pub const NONE: Self = Self { watermark: Timestamp::MAX, clock: Timestamp::MAX };

    pub fn earliest(self, other: Self) -> Self {
        Self { watermark: self.watermark.min(other.watermark), clock: self.clock.min(other.clock) }
    }

    /// Unsets and returns one alarm that has come due by `times`.
    pub fn take_due(&mut self, times: Self) -> Option<Alarm> {
        let take = |alarm: &mut Timestamp, time| {
            (*alarm <= time && *alarm < Timestamp::MAX).then(|| mem::replace(alarm, Timestamp::MAX))
        };
        (take(&mut self.watermark, times.watermark).map(Alarm::EventTime))
            .or_else(|| take(&mut self.clock, times.clock).map(Alarm::ProcessingTime))
    }
}

impl TriggerContext {
    /// The window.
    pub fn window(&self) -> Window {
        self.window
    }

    /// The watermark.
    pub fn watermark(&self) -> Timestamp {
        self.watermark
    }

    /// Sets an alarm for when the watermark reaches `time`, unless an earlier one is set.
    pub fn alarm_at_watermark(&mut self, time: Timestamp) {
        self.alarms.watermark = self.alarms.watermark.min(time);
    }

    /// Sets an alarm for `delay` from now in processing time, unless an earlier one is set.
    pub fn alarm_after(&mut self, delay: Duration) {
        self.alarms.clock = self.alarms.clock.min((self.now + delay).max(self.now.shifted(1)));
    }
}

/// A [`Trigger`] that fires again and again.
#[derive(Debug, Clone, Copy)]
#[must_use]
pub struct Every {
    period: Period,
    firing: Firing,
}

#[derive(Debug, Clone, Copy)]
enum Period {
    Records(u64),
    Time(Duration),
}

impl Every {
    /// Fires at every `count`-th record.
    pub fn records(count: u64) -> Self {
        Self { period: Period::Records(count), firing: Firing::Fire }
    }

    /// Fires `delay` after the first record that has not been emitted yet.
    pub fn processing_time(delay: Duration) -> Self {
        Self { period: Period::Time(delay), firing: Firing::Fire }
    }

    /// Empties the window each time, so that every record counts once.
    pub fn purging(self) -> Self {
        Self { firing: Firing::FireAndPurge, ..self }
    }
}

impl<T> Trigger<T> for Every {
    type State = u64;

    fn on_record(&self, seen: &mut u64, _: &T, context: &mut TriggerContext) -> Firing {
        match self.period {
            Period::Time(delay) => context.alarm_after(delay),
            Period::Records(count) => {
                *seen += 1;
                if *seen >= count {
                    *seen = 0;
                    return self.firing;
                }
            }
        }
        Firing::Wait
    }

    fn on_alarm(&self, _: &mut u64, _: Alarm, _: &mut TriggerContext) -> Firing {
        self.firing
    }

    fn check(&self) -> Result<()> {
        match self.period {
            Period::Records(0) => Err("its trigger counts to 0\nhelp: use 1 or more".into()),
            _ => Ok(()),
        }
    }
}

/// The trigger of windows that have none.
#[derive(Debug, Clone, Copy)]
pub struct OnTime;

impl<T> Trigger<T> for OnTime {
    type State = ();

    #[inline]
    fn on_record(&self, (): &mut (), _: &T, _: &mut TriggerContext) -> Firing {
        Firing::Wait
    }
}
