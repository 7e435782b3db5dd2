//! The timers of one key on one clock.

use std::collections::BTreeSet;

use crate::Timestamp;

/// The clock of a timer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Clock {
    /// The watermark.
    Event,
    /// The machine's.
    Processing,
    /// The watermark again, for the store's own timers that drop state whose `ttl` in event time has passed.
    Expiry,
}

impl Clock {
    pub(super) const ALL: [Self; 3] = [Self::Event, Self::Processing, Self::Expiry];
}

/// A set of times. The store queues the key only for the earliest, and again once that has passed.
#[derive(Debug, Default)]
pub struct TimerSet {
    first: Option<Timestamp>,
    /// The others. Most keys have none, and then allocate nothing.
    #[allow(clippy::box_collection, reason = "it keeps every row small")]
    later: Option<Box<BTreeSet<Timestamp>>>,
    /// The earliest time at which the key is in the store's queue.
    pub(super) queued: Option<Timestamp>,
}

impl TimerSet {
    /// Sets a timer, unless there is one at that time.
    #[inline]
    pub(crate) fn set(&mut self, time: Timestamp) {
        let first = self.first.get_or_insert(time);
        if *first != time {
            self.later.get_or_insert_default().insert(time.max(*first));
            *first = time.min(*first);
        }
    }

    /// Cancels the timer at `time`, and returns whether there was one.
    pub(crate) fn cancel(&mut self, time: Timestamp) -> bool {
        if self.first == Some(time) {
            self.first = self.later.as_mut().and_then(|later| later.pop_first());
            return true;
        }
        self.later.as_mut().is_some_and(|later| later.remove(&time))
    }

    /// Cancels all the timers, and sets one at `time` if that is given.
    #[inline]
    pub(crate) fn reset(&mut self, time: Option<Timestamp>) {
        (self.first, self.later) = (time, None);
    }

    /// Makes the sole timer no later than `time`, or sets one then.
    #[inline]
    pub(crate) fn lower(&mut self, time: Timestamp) {
        self.first = Some(self.first.map_or(time, |first| first.min(time)));
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.first.is_none()
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        usize::from(self.first.is_some()) + self.later.as_ref().map_or(0, |later| later.len())
    }

    /// About how many bytes it owns. A tree has one node at least, and its nodes may be half empty.
    pub(super) fn heap_bytes(&self) -> usize {
        self.later.as_ref().map_or(0, |later| 144 + 2 * size_of::<Timestamp>() * later.len())
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Timestamp> {
        self.first.iter().chain(self.later.iter().flat_map(|later| later.iter())).copied()
    }

    /// The first timer, unless the key is queued for that time or an earlier one already.
    #[inline]
    pub(super) fn unqueued(&self) -> Option<Timestamp> {
        self.first.filter(|&first| self.queued.is_none_or(|queued| first < queued))
    }

    /// Returns the time for which the key has to be queued, and notes that it now is.
    #[inline]
    pub(super) fn enqueue(&mut self) -> Option<Timestamp> {
        self.queued = Some(self.unqueued()?);
        self.queued
    }

    /// Hears that the key has come up in the queue at `time`. If a timer is due then, it removes that
    /// and returns true.
    pub(super) fn dequeue(&mut self, time: Timestamp) -> bool {
        self.queued.take_if(|queued| *queued == time);
        self.first == Some(time) && self.cancel(time)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::TimerQueue;

    /// The model is one ordered set of all the times and keys.
    #[test]
    fn each_timer_that_is_still_set_fires_once_and_in_order() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut keys, mut queue) = (<[TimerSet; 3]>::default(), TimerQueue::default());
            let mut model = BTreeSet::new();
            for step in 0..200 {
                let (key, now) = (random.usize(..keys.len()), Timestamp::from_millis(step / 4));
                let time = now.shifted(random.i64(-2..12));
                match random.u8(..10) {
                    0 => {
                        keys[key].reset(Some(time));
                        model.retain(|&(_, other)| other != key);
                        model.insert((time, key));
                    }
                    1..4 => assert_eq!(keys[key].cancel(time), model.remove(&(time, key))),
                    4..9 => {
                        keys[key].set(time);
                        model.insert((time, key));
                    }
                    _ => {
                        while let Some((time, key)) = queue.pop_due(now).unwrap() {
                            let timers: &mut TimerSet = &mut keys[key];
                            if timers.dequeue(time) {
                                assert_eq!(model.first().map(|first| first.0), Some(time));
                                assert!(model.remove(&(time, key)), "seed {seed}");
                            }
                            timers.enqueue().into_iter().for_each(|time| queue.add(time, key));
                        }
                        assert!(model.iter().all(|&(time, _)| time > now), "seed {seed}");
                    }
                }
                keys[key].enqueue().into_iter().for_each(|time| queue.add(time, key));
                let own = model.iter().filter(|timer| timer.1 == key).map(|timer| timer.0);
                assert!(keys[key].iter().eq(own.clone()) && keys[key].len() == own.count());
            }
        }
    }
}
