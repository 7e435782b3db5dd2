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
    has_undated: bool,
    aging: Aging,
}

impl Default for Lifetimes {
    fn default() -> Self {
        Self { first_expiry: Timestamp::MAX, has_undated: false, aging: Aging::NEVER }
    }
}

impl Lifetimes {
    /// Whether the current call sees an entry with that `expiry`.
    pub fn shows(&self, expiry: Timestamp) -> bool {
        expiry > self.aging.now
    }

    pub fn shows_all(&self) -> bool {
        self.shows(self.first_expiry)
    }

    /// Whether any call still may.
    pub fn keeps(&self, expiry: Timestamp) -> bool {
        expiry > self.aging.horizon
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
        self.has_undated |= expiry == Timestamp::MAX;
        expiry
    }

    /// Starts a call, and returns whether it is time to [scan](Self::scan).
    pub fn start(&mut self, aging: Aging) -> bool {
        self.aging = aging;
        let ttl = aging.deadline.as_millis().saturating_sub(aging.now.as_millis());
        let delay = if aging.is_sweep { 0 } else { ttl / SCANS_PER_TTL };
        !self.keeps(self.first_expiry.shifted(delay))
            || self.has_undated && aging.deadline < Timestamp::MAX
    }

    /// Whether a scan may find something to drop.
    pub fn has_expired(&self) -> bool {
        !self.keeps(self.first_expiry)
    }

    /// A filter that has to be given the expiry of each entry, and says whether that stays.
    pub fn scan(&mut self) -> impl FnMut(&mut Timestamp) -> bool {
        (self.first_expiry, self.has_undated) = (Timestamp::MAX, false);
        |expiry| {
            if *expiry == Timestamp::MAX {
                *expiry = self.aging.deadline;
            }
            self.keeps(*expiry).then(|| self.note(*expiry)).is_some()
        }
    }

    /// The first of the `expiries` that is still to come.
    pub fn first(&self, expiries: impl Iterator<Item = Timestamp>) -> Timestamp {
        expiries.filter(|&expiry| self.keeps(expiry)).min().unwrap_or(Timestamp::MAX)
    }
}
