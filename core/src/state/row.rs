//! What one key holds in a [`KeyedStore`](super::KeyedStore).

use std::time::Duration;

use super::{Clock, Handle, TimerSet};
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

    /// For a list of handles: [`Handle::expire`] on each that has one of the `ttls`.
    fn expire(&mut self, _now: Timestamp, _ttls: &[Option<Duration>]) {}

    /// For a list of handles: [`Handle::start_ttl`] on each that has one of the `ttls`.
    fn start_ttls(&mut self, _now: Timestamp, _ttls: &[Option<Duration>]) {}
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
    fn expire(&mut self, now: Timestamp, ttls: &[Option<Duration>]) {
        if let Some(ttl) = ttls[0] {
            self.0.expire(now, now + ttl);
        }
        self.1.expire(now, &ttls[1..]);
    }

    #[inline(always)]
    fn start_ttls(&mut self, now: Timestamp, ttls: &[Option<Duration>]) {
        if let Some(ttl) = ttls[0] {
            self.0.start_ttl(now + ttl);
        }
        self.1.start_ttls(now, &ttls[1..]);
    }
}
