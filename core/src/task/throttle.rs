//! Logging the first of many like events, and from then on their rate.

use std::time::Duration;

use super::Host;
use crate::Timestamp;

/// The shortest time between two lines about one kind of event.
const INTERVAL: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub(crate) struct LogThrottle {
    logged_at: Option<Timestamp>,
    /// The events since the last line.
    unlogged: usize,
}

impl LogThrottle {
    /// Counts some `events`, and returns whether they include the very first, which the caller logs.
    pub fn count(&mut self, events: usize, host: &dyn Host) -> bool {
        let is_first = self.logged_at.is_none();
        self.logged_at.get_or_insert_with(|| host.now());
        self.unlogged += events - usize::from(is_first);
        is_first
    }

    /// The events since the last line and the time since then, if another line is due. If it is too
    /// early for one, this asks for a tick.
    pub fn take_due(&mut self, host: &dyn Host) -> Option<(usize, Duration)> {
        let (last, now) = (self.logged_at.filter(|_| self.unlogged > 0)?, host.now());
        if now < last + INTERVAL {
            host.tick_at(last + INTERVAL);
            return None;
        }
        self.logged_at = Some(now);
        Some((std::mem::take(&mut self.unlogged), now - last))
    }
}
