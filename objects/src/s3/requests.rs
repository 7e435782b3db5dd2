//! Runs requests for callers that block, and waits out an outage.

use std::io;
use std::sync::{LazyLock, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::runtime::{Builder, Runtime};
use tracing::Dispatch;

use super::failure::Failure;

/// How long an outage may last. A server that has never answered is more likely a wrong setting.
const LONGEST_OUTAGE: Duration = Duration::from_secs(120);
const LONGEST_FIRST_OUTAGE: Duration = Duration::from_secs(15);

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);

static RUNTIME: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
    // The log lines of the client and of its HTTP library name the endpoint.
    let silence = || std::mem::forget(tracing::dispatcher::set_default(&Dispatch::none()));
    Builder::new_multi_thread()
        .worker_threads(2)
        .thread_name("s3")
        .on_thread_start(silence)
        .enable_all()
        .build()
});

/// Runs `future` on threads of its own, so that the caller may be inside any runtime or none.
pub fn wait_for<T: Send + 'static>(
    future: impl Future<Output = T> + Send + 'static,
) -> io::Result<T> {
    let runtime = RUNTIME
        .as_ref()
        .map_err(|error| io::Error::other(format!("cannot start a thread: {error}")))?;
    let (sender, outcome) = mpsc::sync_channel(1);
    runtime.spawn(async move { _ = sender.send(future.await) });
    outcome.recv().map_err(|_| io::Error::other("the S3 client has panicked"))
}

/// The requests to one bucket.
pub struct Requests {
    bucket: String,
    health: Mutex<Health>,
}

#[derive(Default)]
struct Health {
    has_answered: bool,
    /// When the failures that may pass began, and when the last of them was.
    outage: Option<(Instant, Instant)>,
}

impl Requests {
    pub fn new(bucket: &str) -> Self {
        Self { bucket: bucket.to_owned(), health: Mutex::default() }
    }

    /// Makes `request` until it succeeds or fails for good.
    pub fn retry<
        T: Send + 'static,
        F: Future<Output = object_store::Result<T>> + Send + 'static,
    >(
        &self,
        request: impl Fn() -> F,
    ) -> io::Result<T> {
        let (mut pause, mut first_failure) = (FIRST_PAUSE, None);
        loop {
            let began = Instant::now();
            match wait_for(request())?.map_err(|error| Failure::of(&error)) {
                // Other requests may succeed meanwhile, so this one has a limit of its own.
                Err(failure) if failure.may_pass() => {
                    let failing_for = first_failure.get_or_insert_with(Instant::now).elapsed();
                    if !self.bears(&failure, began) || failing_for > LONGEST_OUTAGE {
                        return Err(failure.into());
                    }
                }
                outcome => {
                    *self.health.lock() = Health { has_answered: true, outage: None };
                    return outcome.map_err(io::Error::from);
                }
            }
            thread::sleep(pause);
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }

    /// Notes the `failure` of a try that `began` then, and returns whether the outage is still short enough.
    /// All requests share one, so that those which follow a failed one do not each wait as long again.
    fn bears(&self, failure: &Failure, began: Instant) -> bool {
        let (mut health, now) = (self.health.lock(), Instant::now());
        let longest = if health.has_answered { LONGEST_OUTAGE } else { LONGEST_FIRST_OUTAGE };
        let ongoing = health
            .outage
            .filter(|&(_, last)| began.saturating_duration_since(last) < LONGEST_FIRST_OUTAGE);
        let start = ongoing.map_or(now, |(start, _)| start);
        if ongoing.is_none() {
            tracing::warn!(
                "s3://{}: {}; trying again for up to {longest:?}",
                self.bucket,
                failure.cause()
            );
        }
        health.outage = Some((start, now));
        now - start < longest
    }
}
