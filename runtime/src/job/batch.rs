//! How the supervisor runs a job in batch mode: stage after stage, and then one barrier at which all publish.
//!
//! Each stage is an [`Attempt`] of its own, so that it can fail and run again alone. The tasks of a finished stage stay,
//! asleep, since their sinks hold output that only the end of the whole job publishes.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chainfuse_core::Error;
use chainfuse_core::snapshot::Barrier;
use chainfuse_core::task::{Flow, Halted};
use itertools::Itertools;

use super::supervisor::{AttemptFailure, Supervisor};
use crate::local::attempt::Attempt;
use crate::local::stages::Stages;

const INPUT_IS_GONE: &str = "the stage is not run again, since its input has records that cannot be encoded\n\
    help: let their type serialize all its fields, and read back what it writes";

/// The barriers from which a failed stage might resume: none.
const FROM_THE_START: RangeInclusive<u64> = 0..=0;

/// The attempts that have finished their stages. Dropping them cancels those that have not been joined.
#[derive(Default)]
struct Finished(Vec<Attempt>);

impl Drop for Finished {
    fn drop(&mut self) {
        self.0.iter().for_each(|attempt| attempt.control.cancel());
        self.0.drain(..).for_each(|attempt| _ = attempt.join());
    }
}

impl Supervisor {
    pub fn deploy_stage(&self, stages: &mut Stages) -> Result<Attempt, Error> {
        let ((number, count), attempt) =
            (stages.position(), stages.deploy(&self.program, &self.config)?);
        let names = stages.vertices().map(|(_, vertex)| vertex.name.escape_debug()).format("`, `");
        tracing::info!("stage {number} of {count}: `{names}`");
        self.status.start_attempt(&attempt, Some((number, count)));
        Ok(attempt)
    }

    /// Runs the `stages`, of which the `first` has been deployed.
    pub fn run_stages(&self, mut stages: Stages, first: Attempt) -> Result<(), Error> {
        let (mut finished, mut attempt, mut restarts) = (Finished::default(), Ok(first), 0);
        loop {
            let failure = match attempt {
                Ok(attempt) if attempt.control.input_ends_within(Duration::MAX).is_ok() => {
                    let has_more = stages.advance(&attempt);
                    finished.0.push(attempt);
                    if !has_more {
                        break;
                    }
                    restarts = 0;
                    None
                }
                Ok(attempt) => {
                    let control = Arc::clone(&attempt.control);
                    // Without an error, the job has been cancelled.
                    let Err(error) = attempt.join() else { return Ok(()) };
                    let lost_input = (!stages.can_repeat()).then(|| INPUT_IS_GONE.to_owned());
                    Some(AttemptFailure {
                        error,
                        obstacle: self.why_not_restart(&control, &FROM_THE_START).or(lost_input),
                    })
                }
                Err(error) => Some(AttemptFailure { error, obstacle: None }),
            };
            failure.map_or(Ok(()), |failure| self.await_restart(failure, &mut restarts))?;
            attempt = self.deploy_stage(&mut stages);
        }
        stages.log_seams(&self.program);
        if self.publish(&finished.0).is_err() {
            finished.0.iter().for_each(|attempt| attempt.control.cancel());
        }
        let outcomes: Vec<_> = finished.0.drain(..).map(Attempt::join).collect();
        outcomes.into_iter().collect()
    }

    /// Has the sinks of all the `attempts` prepare their output, stores any savepoint, and has them commit.
    fn publish(&self, attempts: &[Attempt]) -> Flow {
        let (savepoint, began) = (self.status.claim_savepoint(), Instant::now());
        let barrier = Barrier { number: 1, stores: savepoint.is_some(), last: true, whole: true };
        let last = attempts.last().ok_or(Halted)?;
        // A cancellation reaches only the last stage, so from here on none may.
        self.status.release_attempt();
        attempts.iter().try_for_each(|attempt| attempt.control.flow())?;
        let acks = attempts
            .iter()
            .map(|attempt| attempt.control.align(barrier))
            .flatten_ok()
            .try_collect()?;
        let stored =
            savepoint.as_deref().map(|archive| self.store(last, acks, Some(archive), began));
        let receipt = stored.transpose().map_err(|error| last.control.fail(error))?.flatten();
        for attempt in attempts {
            attempt.control.complete(barrier);
        }
        let commits: Vec<_> =
            attempts.iter().map(|attempt| attempt.control.commits_within(Duration::MAX)).collect();
        commits.into_iter().try_for_each(|committed| committed.map(drop))?;
        savepoint
            .zip(receipt)
            .into_iter()
            .for_each(|(archive, receipt)| archive.add_receipt(receipt));
        Ok(())
    }
}
