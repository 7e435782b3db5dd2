//! The thread that looks after a running job: it takes the checkpoints, and restarts after a failure.

use std::ops::RangeInclusive;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use chainfuse_core::chain::EndlessReader;
use chainfuse_core::snapshot::Barrier;
use chainfuse_core::spill::Spill;
use chainfuse_core::task::Flow;
use chainfuse_core::{Error, Program};

use super::status::Status;
use crate::Config;
use crate::checkpoint::{Added, Archive, Receipt};
use crate::clock::wall_clock;
use crate::late::{DroppedLate, check_late};
use crate::local::attempt::Attempt;
use crate::local::deploy;
use crate::metrics::CompletedCheckpoint;
use crate::panic::panic_error;
use crate::recovery::{Recovery, Start};
use crate::task::control::{Ack, Control};

/// The pause before a first restart. It doubles for each further one.
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_secs(10);

/// A job that has run this long has recovered, and its restarts are counted anew.
const RECOVERED_AFTER: Duration = Duration::from_secs(600);

/// With a shorter checkpoint interval no receipts are written, since the next checkpoint records a
/// commit about as soon as a receipt would.
const SHORTEST_INTERVAL_FOR_RECEIPTS: Duration = Duration::from_millis(10);

pub struct Supervisor {
    pub program: Program,
    pub config: Config,
    pub recovery: Recovery,
    pub spill: Spill,
    pub status: Arc<Status>,
}

/// How an attempt has failed.
pub(super) struct AttemptFailure {
    pub error: Error,
    /// Why the job must not be restarted: some source would skip or repeat records.
    pub obstacle: Option<String>,
}

impl Supervisor {
    pub fn deploy(&self, start: Start) -> Result<Attempt, Error> {
        let attempt =
            deploy::start(&self.program, start, &self.config, self.recovery.lineage, &self.spill)?;
        self.status.start_attempt(&attempt, None);
        Ok(attempt)
    }

    /// Runs the job to its end by `work`. The storage is unlocked before the end is reported, so that the
    /// caller can start another job on it at once.
    pub fn run(mut self, work: impl FnOnce(&mut Self) -> Result<(), Error>) {
        let outcome = catch_unwind(AssertUnwindSafe(|| work(&mut self)));
        let status = Arc::clone(&self.status);
        drop(self);
        status.end(outcome.unwrap_or_else(|payload| Err(panic_error(&*payload))));
    }

    /// Runs a job in streaming mode.
    pub fn run_with_restarts(&mut self, first: Attempt) -> Result<(), Error> {
        let (mut attempt, mut restarts) = (Ok(first), 0);
        loop {
            let began = Instant::now();
            let outcome = attempt.map_err(|error| AttemptFailure { error, obstacle: None });
            let Err(failure) = outcome.and_then(|attempt| self.run_attempt(attempt)) else {
                return Ok(());
            };
            if began.elapsed() >= RECOVERED_AFTER {
                restarts = 0;
            }
            self.await_restart(failure, &mut restarts)?;
            let start = self.recovery.restart(&self.program, &self.config);
            attempt = start.and_then(|start| self.deploy(start));
        }
    }

    /// Pauses before one more of the `restarts`, or returns the error of a `failure` that is final.
    pub(super) fn await_restart(
        &self,
        failure: AttemptFailure,
        restarts: &mut u32,
    ) -> Result<(), Error> {
        let AttemptFailure { error, obstacle } = failure;
        self.status.note_failure(&error);
        let is_final = error.downcast_ref::<DroppedLate>().is_some()
            || error.downcast_ref::<EndlessReader>().is_some();
        if is_final
            || *restarts == self.config.restarts
            || self.status.is_halted_within(Duration::ZERO)
        {
            return Err(error);
        }
        if let Some(obstacle) = obstacle {
            return Err(error.with_note(obstacle));
        }
        let pause =
            FIRST_BACKOFF.saturating_mul(2_u32.saturating_pow(*restarts)).min(LONGEST_BACKOFF);
        *restarts += 1;
        tracing::warn!("{error}; restart {restarts} of {} in {pause:?}", self.config.restarts);
        if self.status.is_halted_within(pause) {
            return Err(error);
        }
        self.status.count_restart();
        Ok(())
    }

    /// Takes the checkpoints of `attempt`, and waits for its threads to end.
    fn run_attempt(&self, attempt: Attempt) -> Result<(), AttemptFailure> {
        let (control, mut stored) = (Arc::clone(&attempt.control), 0..=0);
        // However that ends, the tasks are now stopping, and `join` gets any error from their
        // control.
        _ = catch_unwind(AssertUnwindSafe(|| self.coordinate_checkpoints(&attempt, &mut stored)))
            .map_err(|payload| attempt.control.fail(panic_error(&*payload)));
        let failure =
            |error| AttemptFailure { error, obstacle: self.why_not_restart(&control, &stored) };
        attempt.join().map_err(failure)
    }

    pub(super) fn why_not_restart(
        &self,
        control: &Control,
        stored: &RangeInclusive<u64>,
    ) -> Option<String> {
        let (source, effect) = control.obstacle(stored)?;
        let source = &self.program.topology[source];
        let uid = source.options.uid.as_ref().map(|uid| format!(" (uid {uid:?})"));
        Some(format!(
            "the job is not restarted, since the source `{}`{} {effect}\n\
             help: `--restarts` needs input that can be read again, such as files or Kafka",
            source.name,
            uid.unwrap_or_default()
        ))
    }

    /// Sends barriers through the job, one at a time. Even a run without checkpoints ends with one,
    /// at which its sinks commit.
    ///
    /// `stored` is kept at the numbers of the barriers from which a restart might resume. While a
    /// checkpoint is being written there are two, since a write that fails may still have published
    /// it.
    fn coordinate_checkpoints(&self, attempt: &Attempt, stored: &mut RangeInclusive<u64>) -> Flow {
        let (control, periodic) = (&attempt.control, self.recovery.is_periodic());
        let interval = if periodic { self.config.checkpoint_interval } else { Duration::MAX };
        for number in 1.. {
            let last = control.input_ends_within(interval)?;
            if last && control.stopping().is_none() {
                let tasks = attempt.threads.iter().flat_map(|thread| &thread.tasks);
                check_late(&self.program, None, tasks.flat_map(|task| task.meters()))
                    .map_err(|error| control.fail(error))?;
            }
            let savepoint = last.then(|| self.status.claim_savepoint()).flatten();
            let whole = self.recovery.archive().is_some_and(Archive::take_need_for_whole);
            let barrier = Barrier { number, stores: periodic || savepoint.is_some(), last, whole };
            let began = Instant::now();
            let aligned = control.align(barrier);
            let receipt = if barrier.stores {
                let written = aligned.and_then(|acks| {
                    *stored = *stored.start()..=number;
                    let receipt = self.store(attempt, acks, savepoint.as_deref(), began);
                    receipt.map_err(|error| control.fail(error))
                });
                let receipt = written.inspect_err(|_| self.status.count_failed_checkpoint())?;
                *stored = number..=number;
                receipt
            } else {
                aligned.map(|_| None)?
            };
            control.complete(barrier);
            self.recovery.prune(!last);
            // A task may be held up by backpressure until the next barrier has its reader give way.
            if let Some(receipt) = receipt
                && (last || interval >= SHORTEST_INTERVAL_FOR_RECEIPTS)
                && control.commits_within(if last { Duration::MAX } else { interval })?
            {
                let archives = self.recovery.archive().into_iter().chain(savepoint.as_deref());
                archives.for_each(|archive| archive.add_receipt(receipt));
            }
            if last {
                break;
            }
        }
        Ok(())
    }

    /// Writes the checkpoint, and the savepoint if there is one. Returns the receipt to store once
    /// the sinks have committed.
    pub(super) fn store(
        &self,
        attempt: &Attempt,
        acks: Vec<Ack>,
        savepoint: Option<&Archive>,
        began: Instant,
    ) -> Result<Option<Receipt>, Error> {
        let pause = acks.iter().map(|ack| ack.pause).max().unwrap_or_default();
        let mut checkpoint = attempt.checkpoint(acks);
        let patience = |pause| {
            // The last failure is counted with that of the job.
            if self.status.is_cancelled_within(pause) || attempt.control.flow().is_err() {
                return false;
            }
            self.status.count_failed_checkpoint();
            true
        };
        if let Some(Added { bytes, written_bytes, .. }) =
            self.recovery.store(&mut checkpoint, &patience)?
        {
            self.status.count_checkpoint(CompletedCheckpoint {
                at: wall_clock(),
                bytes,
                written_bytes,
                duration_seconds: began.elapsed().as_secs_f64(),
                pause_seconds: pause.as_secs_f64(),
            });
        }
        if let Some(archive) = savepoint {
            let Added { location, .. } = archive.add(&mut checkpoint, &patience)?;
            tracing::info!("wrote the savepoint {location}");
        }
        Ok(Receipt::of(&checkpoint))
    }
}
