//! The expiries in a map, whose entries are each a value and the time at which that expires.

use super::ttl::Aging;
use crate::Timestamp;

/// A map with steady writes is scanned this often in each time to live.
pub(super) const SCANS_PER_TTL: i64 = 8;

/// Finding the expired entries takes a scan, so they stay hidden for a while.
#[derive(Debug)]
pub(super) struct Lifetimes {
    /// No entry expires before it.
    first_expiry: Timestamp,
    aging: Aging,
}

impl Default for Lifetimes {
    fn default() -> Self {
        Self { first_expiry: Timestamp::MAX, aging: Aging::NEVER }
    }
}

impl Lifetimes {
    /// Whether the current call sees an entry with that `expiry`.
    pub fn shows(&self, expiry: Timestamp) -> bool {
        expiry > self.aging.now || expiry == Timestamp::MAX
    }

    pub fn shows_all(&self) -> bool {
        self.shows(self.first_expiry)
    }

    /// Whether any call still may.
    pub fn keeps(&self, expiry: Timestamp) -> bool {
        expiry > self.aging.horizon || expiry == Timestamp::MAX
    }

    pub fn shown<V>(&self, (value, expiry): (V, Timestamp)) -> Option<V> {
        self.shows(expiry).then_some(value)
    }

    /// The expiry of an entry that is written now, in place of one with the `old`.
    pub fn renewed(&mut self, old: Option<Timestamp>) -> Timestamp {
        let old = old.filter(|&old| old < Timestamp::MAX);
        self.note(old.map_or(self.aging.deadline, |old| old.max(self.aging.deadline)))
    }

    /// Hears of an entry with that `expiry`, and returns it.
    pub fn note(&mut self, expiry: Timestamp) -> Timestamp {
        self.first_expiry = self.first_expiry.min(expiry);
        expiry
    }

    /// Starts a call, and returns whether a scan is due. That has to [`survey`](Self::survey) each entry.
    pub fn start(&mut self, aging: Aging) -> bool {
        self.aging = aging;
        let ttl = aging.deadline.as_millis().saturating_sub(aging.now.as_millis());
        let is_due = !self.keeps(self.first_expiry.shifted(ttl / SCANS_PER_TTL));
        if is_due {
            self.first_expiry = Timestamp::MAX;
        }
        is_due
    }

    /// Returns whether an entry with that `expiry` stays.
    pub fn survey(&mut self, expiry: Timestamp) -> bool {
        self.keeps(expiry).then(|| self.note(expiry)).is_some()
    }

    /// The first of the `expiries` that is still to come.
    pub fn first(&self, expiries: impl Iterator<Item = Timestamp>) -> Timestamp {
        expiries.filter(|&expiry| self.keeps(expiry)).min().unwrap_or(Timestamp::MAX)
    }
}
