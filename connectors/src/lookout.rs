//! Looks for new splits again and again, on a thread of its own.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::task::{Poll, Waker};
use std::time::Duration;

use chainfuse_core::Result;

use crate::pump::Pump;

/// So that no interval makes a busy loop.
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);

pub struct Lookout<T> {
    /// Dropped first, which ends the pause.
    _alive: Sender<()>,
    sightings: Pump<T>,
}

impl<T: Send + 'static> Lookout<T> {
    /// Calls `look` at once, and again after each pause that it returns, until it fails.
    pub fn start(
        waker: Waker,
        mut look: impl FnMut() -> Result<(T, Duration)> + Send + 'static,
    ) -> Result<Self> {
        let ((alive, dropped), mut pause) = (mpsc::channel(), Duration::ZERO);
        let sightings = std::iter::from_fn(move || {
            (dropped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout)).then(|| {
                let (sighting, next) = look()?;
                pause = next.max(SHORTEST_PAUSE);
                Ok(sighting)
            })
        });
        Ok(Self { _alive: alive, sightings: Pump::reading_ahead(1, waker, || sightings)? })
    }

    /// The oldest sighting that has not been taken. Each wakes the task.
    pub fn take(&mut self) -> Result<Option<T>> {
        Ok(if let Poll::Ready(sighting) = self.sightings.take()? { sighting } else { None })
    }
}
