//! What one key holds in a [`KeyedStore`](super::KeyedStore).

use super::ttl::{Aging, Ttl, sweep_time};
use super::{Clock, Context, Handle, TimerSet};
use crate::Timestamp;
use crate::task::StateSize;

/// All the state and timers of one key. A key starts with the default.
///
/// A list of [`Handle`]s is one, written as `(first, (second, ()))`.
pub trait Row: Default + 'static {
    /// Whether it holds nothing and has no timer, so that the store can drop its key.
    fn is_empty(&self) -> bool;

    /// Its timers on `clock`, if it can have any.
    #[inline(always)]
    fn timers(&mut self, _clock: Clock) -> Option<&mut TimerSet> {
        None
    }

    /// What it adds to its store's [`size`](super::KeyedStore::size). By default that is its timers.
    #[inline(always)]
    fn size(&mut self) -> StateSize {
        let mut count = |clock| self.timers(clock).map_or(0, |timers| timers.len());
        StateSize { entries: 0, timers: count(Clock::Event) + count(Clock::Processing) }
    }

    /// For a list of handles: [`Handle::expire`] on each that has one of the `ttls`, before a call at those `times`.
    ///
    /// The `clocks` of the `ttls` are apart from them and constant, so that a handle with none costs nothing.
    fn expire(&mut self, _times: Context, _clocks: &[Option<Clock>], _ttls: &mut [Option<Ttl>]) {}

    /// The same for [`Handle::start_ttl`]. It returns when to sweep what the call has written in event time.
    fn start_ttls(&mut self, _clocks: &[Option<Clock>], _ttls: &[Option<Ttl>]) -> Timestamp {
        Timestamp::MAX
    }

    /// Has its store sweep it no later than when the watermark reaches `expiry`.
    #[inline(always)]
    fn await_expiry(&mut self, expiry: Timestamp) {
        if let Some(timer) = self.timers(Clock::Expiry).filter(|_| expiry < Timestamp::MAX) {
            timer.lower(expiry);
        }
    }

    /// Drops all that has expired by `now` on `clock`, and returns when the next entry does.
    fn sweep(&mut self, _: (Clock, Timestamp), _ttls: &[Option<Ttl>]) -> Timestamp {
        Timestamp::MAX
    }
}

impl Row for () {
    #[inline(always)]
    fn is_empty(&self) -> bool {
        true
    }
}

impl<First: Handle, Rest: Row> Row for (First, Rest) {
    #[inline(always)]
    fn is_empty(&self) -> bool {
        self.0.holds_nothing() && self.1.is_empty()
    }

    #[inline(always)]
    fn timers(&mut self, clock: Clock) -> Option<&mut TimerSet> {
        self.0.timers(clock).or_else(|| self.1.timers(clock))
    }

    #[inline(always)]
    fn expire(&mut self, times: Context, clocks: &[Option<Clock>], ttls: &mut [Option<Ttl>]) {
        if let (Some(clock), Some(ttl)) = (clocks[0], &mut ttls[0]) {
            ttl.deadline = self.0.expire(Aging::new(clock, ttl.millis, times));
        }
        self.1.expire(times, &clocks[1..], &mut ttls[1..]);
    }

    #[inline(always)]
    fn start_ttls(&mut self, clocks: &[Option<Clock>], ttls: &[Option<Ttl>]) -> Timestamp {
        let first = self.1.start_ttls(&clocks[1..], &ttls[1..]);
        let (Some(clock), Some(Ttl { deadline, .. })) = (clocks[0], ttls[0]) else { return first };
        self.0.start_ttl(deadline);
        if clock == Clock::Event && !self.0.holds_nothing() {
            first.min(sweep_time(deadline))
        } else {
            first
        }
    }

    fn sweep(&mut self, (clock, now): (Clock, Timestamp), ttls: &[Option<Ttl>]) -> Timestamp {
        let first = self.1.sweep((clock, now), &ttls[1..]);
        let Some(ttl) = ttls[0].filter(|ttl| ttl.clock == clock) else { return first };
        let deadline = self.0.expire(Aging::sweep(ttl, now));
        self.0.start_ttl(deadline);
        first.min(self.0.first_expiry())
    }
}
