//! When the entries of a state with a `ttl` expire.
//!
//! Before each call of an operator, its handles drop what has expired. Rows that no call touches are
//! [swept](super::KeyedStore::expire).

use std::time::Duration;

use super::{Clock, Context, Row, TimerSet};
use crate::Timestamp;
use crate::time::millis;

/// The time to live of one state.
#[derive(Debug, Clone, Copy)]
pub struct Ttl {
    pub(super) clock: Clock,
    pub(super) length: Duration,
    pub(super) millis: i64,
    /// When the entries expire that the current call writes.
    pub(super) deadline: Timestamp,
}

impl Ttl {
    /// One of that `length` on `clock`.
    pub fn new(clock: Clock, length: Duration) -> Self {
        Self { clock, length, millis: millis(length), deadline: Timestamp::MAX }
    }

    /// When an entry that was stored with that `expiry` expires after a restore at those `times`.
    ///
    /// A `ttl` that is new applies to stored entries too. So does a shorter one by the clock, which unlike the watermark
    /// is past all their writes.
    pub(super) fn restored(self, expiry: Expiry, times: Context) -> Timestamp {
        let stored = expiry.map(Timestamp::from_millis);
        match self.clock {
            Clock::Processing => stored.unwrap_or(Timestamp::MAX).min(times.now + self.length),
            _ if times.watermark == Timestamp::MIN => stored.unwrap_or(Timestamp::MAX),
            _ => stored.unwrap_or(times.watermark + self.length),
        }
    }
}

/// When a stored entry expires, in milliseconds, if it does.
pub(super) type Expiry = Option<i64>;

pub(super) fn stored(expiry: Timestamp) -> Expiry {
    (expiry < Timestamp::MAX).then_some(expiry.as_millis())
}

/// The times of one call, on the clock of one `ttl`.
#[derive(Debug, Clone, Copy)]
pub struct Aging {
    /// The call does not see what expires by then.
    pub(super) now: Timestamp,
    /// No later call does either. In event time that is the watermark, since an earlier record may still come.
    pub(super) horizon: Timestamp,
    /// When the entries expire that it writes. That is [`Timestamp::MAX`] while event time is unknown, and such *undated*
    /// entries get the first deadline that there is.
    pub(super) deadline: Timestamp,
    /// Whether it is a sweep, which has to drop all that has expired.
    pub(super) is_sweep: bool,
}

impl Aging {
    /// For a state that has no `ttl`.
    pub(super) const NEVER: Self = Self {
        now: Timestamp::MIN,
        horizon: Timestamp::MIN,
        deadline: Timestamp::MAX,
        is_sweep: false,
    };

    /// For a call at those `times`, whose watermark is the last that state has expired by.
    #[inline(always)]
    pub(super) fn new(clock: Clock, millis: i64, times: Context) -> Self {
        const LAST: Timestamp = Timestamp::MAX.shifted(-1);
        if clock == Clock::Processing {
            return Self {
                now: times.now,
                horizon: times.now,
                deadline: times.now.shifted(millis),
                is_sweep: false,
            };
        }
        let now = times.timestamp.max(times.watermark).min(LAST.shifted(-1));
        let deadline =
            if now == Timestamp::MIN { Timestamp::MAX } else { now.shifted(millis).min(LAST) };
        Self { now, horizon: times.watermark.min(now), deadline, is_sweep: false }
    }

    pub(super) fn sweep(ttl: Ttl, now: Timestamp) -> Self {
        let times = Context { timestamp: now, watermark: now, now };
        Self { is_sweep: true, ..Self::new(ttl.clock, ttl.millis, times) }
    }
}

/// The watermark at which to sweep an entry with that `expiry` in event time. For an undated one, that is the next.
#[inline]
pub(super) fn sweep_time(expiry: Timestamp) -> Timestamp {
    if expiry == Timestamp::MAX { Timestamp::MIN } else { expiry }
}

/// The end of a list of handles of which some expire in event time. It has the store come back to their row.
#[derive(Debug, Default)]
pub struct ExpiryTimer(TimerSet);

impl Row for ExpiryTimer {
    fn is_empty(&self) -> bool {
        true
    }

    #[inline(always)]
    fn timers(&mut self, clock: Clock) -> Option<&mut TimerSet> {
        (clock == Clock::Expiry).then_some(&mut self.0)
    }
}
