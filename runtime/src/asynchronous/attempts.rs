//! The attempts at one request, and the clock of their timeouts.
//!
//! Requests move on only while their task polls them, which it does not while backpressure holds it up. Such
//! a *stall* is no fault of the other side, so timeouts leave it out.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::{Duration, Instant};

use chainfuse_core::Result;
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

/// The pause before the first retry. It doubles for each further one, up to 128 times this.
const FIRST_BACKOFF: Duration = Duration::from_millis(10);

/// A waker for the task that measures how long the task takes to come.
pub struct Stalls {
    task: Waker,
    /// Since when a request has been ready to move on, and the length of all earlier stalls.
    times: Mutex<(Option<Instant>, Duration)>,
}

impl Stalls {
    pub fn new(task: Waker) -> Arc<Self> {
        Arc::new(Self { task, times: Mutex::default() })
    }

    /// Hears that the task is about to poll its requests.
    pub fn end(&self) {
        let (since, total) = &mut *self.times.lock();
        *total += since.take().map_or(Duration::ZERO, |since| since.elapsed());
    }

    fn total(&self) -> Duration {
        self.times.lock().1
    }

    /// Fails `attempt` once it has taken longer than `limit`, stalls aside.
    async fn within<U>(
        &self,
        limit: Duration,
        attempt: impl Future<Output = Result<U>>,
    ) -> Result<U> {
        let (began, before, mut attempt) = (Instant::now(), self.total(), pin!(attempt));
        let mut left = limit;
        loop {
            if let Ok(outcome) = timeout(left, &mut attempt).await {
                return outcome;
            }
            let stalled = self.total().saturating_sub(before);
            left = limit.saturating_sub(began.elapsed().saturating_sub(stalled));
            if left.is_zero() {
                return Err(format!("no answer within {limit:?}").into());
            }
        }
    }

    /// Makes an `attempt` and up to so many `retries`, each within any `limit`.
    pub async fn attempts<U, F: Future<Output = Result<U>>>(
        &self,
        (limit, retries): (Option<Duration>, u32),
        attempt: impl Fn() -> F,
    ) -> Result<U> {
        let mut failures = 0;
        loop {
            let outcome = match limit {
                Some(limit) => self.within(limit, attempt()).await,
                None => attempt().await,
            };
            if outcome.is_ok() || failures == retries {
                return outcome;
            }
            sleep(FIRST_BACKOFF * (1 << failures.min(7))).await;
            failures += 1;
        }
    }
}

impl Wake for Stalls {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.times.lock().0.get_or_insert_with(Instant::now);
        self.task.wake_by_ref();
    }
}
