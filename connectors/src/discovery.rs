//! Discovers new splits periodically, on a thread of its own.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::task::{Poll, Waker};
use std::time::Duration;

use chainfuse_core::Result;

use crate::background::BackgroundReader;

/// The least pause between two looks, so that no interval makes a busy loop.
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);

/// The handle of a discovery thread, which ends soon after this is dropped.
pub struct SplitDiscovery<T> {
    /// Dropping this wakes the thread from its pause. It has to be the first field, since the next
    /// one waits for the thread.
    _alive: Sender<()>,
    results: BackgroundReader<T>,
}

impl<T: Send + 'static> SplitDiscovery<T> {
    /// Calls `look` at once, and again after each pause that it returns, until it fails.
    pub fn start(
        waker: Waker,
        mut look: impl FnMut() -> Result<(T, Duration)> + Send + 'static,
    ) -> Result<Self> {
        let ((alive, dropped), mut pause) = (mpsc::channel(), Duration::ZERO);
        let results = std::iter::from_fn(move || {
            (dropped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout)).then(|| {
                let (found, next) = look()?;
                pause = next.max(SHORTEST_PAUSE);
                Ok(found)
            })
        });
        Ok(Self { _alive: alive, results: BackgroundReader::with_capacity(1, waker, || results)? })
    }

    /// The oldest result that has not been taken. Each new result wakes the task.
    pub fn take(&mut self) -> Result<Option<T>> {
        Ok(if let Poll::Ready(found) = self.results.take()? { found } else { None })
    }
}
