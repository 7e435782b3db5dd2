//! Drops state that has outlived its `ttl` although nothing has touched it.
//!
//! By the clock, rows in memory are swept a slice at a time, all of them within half the shortest `ttl`. A row lives for a `ttl`
//! after a write, so that costs about two looks for each write. A row on disk is queued for its first expiry.
//!
//! Event time may pass many a `ttl` in a moment, which would sweep all rows each time. So there, each row has a timer.

use std::time::Duration;

use super::KeyedStore;
use crate::state::binding::RowPart;
use crate::state::lifetimes::SCANS_PER_TTL;
use crate::state::{Clock, Row, TimerQueue, TimerRound, Ttl};
use crate::{Key, Result, Timestamp};

/// The least time in which all the rows are swept, and the least between two slices.
const SHORTEST_ROUND: Duration = Duration::from_millis(500);
const SHORTEST_STEP: Duration = Duration::from_millis(5);

/// The slots in a slice, and the most rows on disk that expire in one tick.
const SLICE: usize = 1 << 16;
const EVICTED_AT_ONCE: usize = 1 << 12;

pub(super) struct Expiry<K> {
    /// The time in which all the rows are swept. `None` if no state has a `ttl`.
    round: Option<Duration>,
    /// The times of the last slice and of the next, unless it has no rows to wait for.
    step: Option<(Timestamp, Timestamp)>,
    hand: usize,
    /// The rows on disk. One that has been evicted again has stale entries here.
    pub evicted: TimerQueue<K>,
}

/// When an evicted `row` is looked at. The delay lets the entries of a list expire many at a time.
fn deadline<K, R>(row: &mut R, parts: &[RowPart<K, R>]) -> Timestamp {
    let deadlines =
        parts.iter().filter_map(|part| part.ttl.map(|ttl| (part.first_expiry)(row) + ttl / 2));
    deadlines.min().unwrap_or(Timestamp::MAX)
}

impl<K> Expiry<K> {
    pub fn new(shortest_ttl: Option<Duration>) -> Self {
        let round = shortest_ttl.map(|ttl| (ttl / 2).max(SHORTEST_ROUND));
        Self { round, step: None, hand: 0, evicted: TimerQueue::default() }
    }

    pub fn note_evicted<R>(&mut self, key: K, row: &mut R, parts: &[RowPart<K, R>]) {
        let deadline = deadline(row, parts);
        if deadline < Timestamp::MAX {
            self.evicted.add(deadline, key);
        }
    }
}

impl<K: Key, R: Row, S> KeyedStore<K, R, S> {
    /// Asks for the tick at which to [`expire`](Self::expire) rows.
    #[inline]
    pub fn await_expiry(&mut self, now: Timestamp) {
        let Some(round) = self.expiry.round.filter(|_| self.row_count() > 0) else { return };
        let slices = self.rows.by_key.slots().div_ceil(SLICE).try_into().unwrap_or(u32::MAX);
        let step = (round / slices.max(1)).max(SHORTEST_STEP);
        self.host.tick_at(self.expiry.step.get_or_insert((now, now + step)).1);
    }

    /// Drops what has expired by `now` from the rows whose turn it is. `ttls` are those of [`Row::expire`].
    pub fn expire(&mut self, now: Timestamp, ttls: &[Option<Ttl>]) -> Result<()> {
        let (Expiry { round, step, hand, .. }, table) = (&mut self.expiry, &mut self.rows.by_key);
        let Some((round, (last, _))) = round.zip(step.take_if(|(_, next)| *next <= now)) else {
            return Ok(());
        };
        let slots = table.slots();
        let count = (slots as u128 * (now - last).as_millis()).div_ceil(round.as_millis());
        let (start, count) =
            (*hand % slots, usize::try_from(count).map_or(slots, |it| it.min(slots)));
        for slice in [start..slots.min(start + count), 0..(start + count).saturating_sub(slots)] {
            table.retain(slice, |row| {
                row.sweep((Clock::Processing, now), ttls);
                !row.is_empty()
            })?;
        }
        *hand = start + count;
        self.expire_evicted(now, ttls)
    }

    /// Drops what has expired in event time by `watermark`.
    pub fn expire_by_watermark(
        &mut self,
        watermark: Timestamp,
        ttls: &[Option<Ttl>],
    ) -> Result<()> {
        let in_event_time = ttls.iter().flatten().filter(|ttl| ttl.clock == Clock::Event);
        let Some(shortest) = in_event_time.map(|ttl| ttl.millis).min() else { return Ok(()) };
        let mut round = TimerRound::new(Clock::Expiry, watermark, "expiry");
        while self.fire_next(&mut round, |due, _, row, _| {
            let next = row.sweep((Clock::Event, watermark), ttls);
            // The pause lets the entries of a map expire many at a time.
            row.await_expiry(next.max(due.shifted(shortest / SCANS_PER_TTL)));
            Ok(false)
        })? {}
        Ok(())
    }

    fn expire_evicted(&mut self, now: Timestamp, ttls: &[Option<Ttl>]) -> Result<()> {
        for _ in 0..EVICTED_AT_ONCE {
            let Some((_, key)) = self.expiry.evicted.pop_due(now)? else { return Ok(()) };
            if self.is_evicted_and_due(&key, now)? {
                self.rows.update(key, |_, row, _| {
                    row.sweep((Clock::Processing, now), ttls);
                    Ok(())
                })?;
                self.balance_now_and_then()?;
            }
        }
        // The rest follow after the next chunk.
        self.expiry.step = Some((now, now));
        Ok(())
    }

    /// A row that is not due stays on disk, so that a stale entry of the queue leads to no further one.
    fn is_evicted_and_due(&mut self, key: &K, now: Timestamp) -> Result<bool> {
        let Some(backend) = self.backend.as_ref().filter(|_| self.rows.by_key.peek(key).is_none())
        else {
            return Ok(false);
        };
        let row = backend.borrow_mut().recall(Timestamp::MIN, key)?;
        Ok(row.is_some_and(|mut row| deadline(&mut row, &backend.borrow().codec.parts) <= now))
    }
}
