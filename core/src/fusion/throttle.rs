//! Logging the first of many like events, and from then on their rate.

use std::time::Duration;

use super::Task;
use crate::Timestamp;

/// The shortest time between two lines about one kind of event.
const INTERVAL: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub(crate) struct Throttle {
    logged_at: Option<Timestamp>,
    /// The events since then.
    unlogged: usize,
}

impl Throttle {
    /// Counts some `events`, and returns whether the first of them is the first of all.
    pub fn count(&mut self, events: usize, task: &Task) -> bool {
        let is_first = self.logged_at.is_none();
        self.logged_at.get_or_insert_with(|| task.now());
        self.unlogged += events - usize::from(is_first);
        is_first
    }

    /// The events since the last line and the time since then, if another line is due. If it is too
    /// early for one, this asks for a tick.
    pub fn take_due(&mut self, task: &Task) -> Option<(usize, Duration)> {
        let (last, now) = (self.logged_at.filter(|_| self.unlogged > 0)?, task.now());
        if now < last + INTERVAL {
            task.tick_at(last + INTERVAL);
            return None;
        }
        self.logged_at = Some(now);
        Some((std::mem::take(&mut self.unlogged), now - last))
    }
}
