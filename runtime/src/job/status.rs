//! The state that a job's handles share with its supervisor. It lasts across restarts.

use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use chainfuse_core::plan::Mode;
use chainfuse_core::task::Ending;
use chainfuse_core::{Error, ErrorKind};
use parking_lot::{Condvar, Mutex};

use crate::Summary;
use crate::admission::MissingUids;
use crate::checkpoint::Archive;
use crate::clock::wall_clock;
use crate::local::attempt::Attempt;
use crate::metrics::{
    CheckpointMetrics, CompletedCheckpoint, Failure, JobMetrics, JobState, StageProgress,
};
use crate::task::control::Control;
use crate::task::view::TaskView;

const RECENT_CHECKPOINTS: usize = 20;

const ABANDONED: &str = "the job was interrupted before its last stage had finished, so nothing was published\n\
    help: without `--savepoint`, `--drain` publishes the results of what has been read";

/// The tasks of an attempt, by thread. In batch mode those of the finished stages come first.
pub type TasksByThread = Arc<[Vec<Arc<TaskView>>]>;

pub struct Status {
    /// An error if some state has no uid, in which case a request for a savepoint is refused.
    pub uid_check: Result<(), MissingUids>,
    pub mode: Mode,
    takes_checkpoints: bool,
    started: Instant,
    state: Mutex<State>,
    changed: Condvar,
}

/// How the job has been asked to stop.
#[derive(Clone, Copy)]
enum Stop {
    /// The sources stop reading, and end their streams in this way.
    With(Ending),
    /// An interrupt of a job that stores no state, so that no later run could resume it.
    Interrupt,
    /// The end of a job in batch mode before it has a result.
    Abandon,
}

#[derive(Clone, Copy)]
struct Stage {
    number: usize,
    count: usize,
    /// Where its tasks begin in [`State::tasks`].
    first_thread: usize,
}

#[derive(Default)]
struct State {
    control: Option<Arc<Control>>,
    tasks: TasksByThread,
    /// Present in batch mode.
    stage: Option<Stage>,
    /// The totals of earlier attempts. The records of the current one are still in `tasks`.
    summary: Summary,
    checkpoints: CheckpointMetrics,
    last_failure: Option<Failure>,
    is_restarting: bool,
    stop: Option<Stop>,
    cancelled: bool,
    savepoint: Option<Arc<Archive>>,
    /// Whether the last barrier is under way, so that it is too late to ask for a savepoint.
    closing: bool,
    outcome: Option<Result<(), Error>>,
    waiter: Option<Waker>,
}

impl State {
    fn stage_progress(&self) -> Option<StageProgress> {
        let Stage { number, count, first_thread } =
            self.stage.filter(|_| !matches!(self.outcome, Some(Ok(()))))?;
        let tasks = &self.tasks[first_thread..];
        let percent = tasks.iter().flatten().map(|task| task.percent_done()).sum::<u64>()
            / tasks.len().max(1) as u64;
        Some(StageProgress { number, count, percent_done: percent.try_into().unwrap_or(100) })
    }
}

impl Status {
    pub fn new(
        savepoint: Option<Archive>,
        uid_check: Result<(), MissingUids>,
        takes_checkpoints: bool,
        mode: Mode,
    ) -> Self {
        let state = Mutex::new(State { savepoint: savepoint.map(Arc::new), ..State::default() });
        let (started, changed) = (Instant::now(), Condvar::new());
        Self { uid_check, mode, takes_checkpoints, started, state, changed }
    }

    /// Switches to a new attempt, and passes it any request to stop or cancel that came before. In batch mode it runs one
    /// `stage` of so many.
    pub fn start_attempt(&self, attempt: &Attempt, stage: Option<(usize, usize)>) {
        self.update(|state| {
            let kept = match (state.stage, stage) {
                (Some(old), Some((new, _))) if old.number == new => old.first_thread,
                (_, Some(_)) => state.tasks.len(),
                (_, None) => 0,
            };
            let (finished, failed) = state.tasks.split_at(kept);
            failed.iter().flatten().for_each(|task| state.summary.count(task));
            let new = attempt.threads.iter().map(|thread| &thread.tasks);
            state.tasks = finished.iter().chain(new).cloned().collect();
            (state.stage, state.is_restarting) =
                (stage.map(|(number, count)| Stage { number, count, first_thread: kept }), false);
            (state.control, state.closing) = (Some(Arc::clone(&attempt.control)), false);
        });
    }

    /// Passes no further request to stop or cancel on to the current attempt.
    pub fn release_attempt(&self) {
        self.state.lock().control = None;
    }

    pub fn stop(&self, ending: Ending) {
        self.update(|state| {
            // What a drained backfill has read is no start of its input, so no streaming run could go on from it.
            let has_result = self.mode == Mode::Streaming
                || ending == Ending::Finish && state.savepoint.is_none();
            state.stop.get_or_insert(if has_result { Stop::With(ending) } else { Stop::Abandon });
        });
    }

    pub fn interrupt(&self) {
        if self.mode == Mode::Batch {
            return self.stop(Ending::Stop);
        }
        self.update(|state| {
            let can_resume = self.takes_checkpoints || state.savepoint.is_some();
            let stop = if can_resume { Stop::With(Ending::Stop) } else { Stop::Interrupt };
            state.stop.get_or_insert(stop);
        });
    }

    pub fn cancel(&self) {
        self.update(|state| state.cancelled = true);
    }

    /// Has the last checkpoint copied into `archive`. Returns false if it is too late for that.
    pub fn ask_for_savepoint(&self, archive: Archive) -> bool {
        let mut state = self.state.lock();
        let in_time = !state.closing && state.outcome.is_none();
        if in_time {
            state.savepoint = Some(Arc::new(archive));
        }
        in_time
    }

    /// The archive for the savepoint, if one was asked for. Later requests are refused.
    pub fn claim_savepoint(&self) -> Option<Arc<Archive>> {
        let mut state = self.state.lock();
        state.closing = true;
        state.savepoint.clone()
    }

    pub fn count_checkpoint(&self, checkpoint: CompletedCheckpoint) {
        let CheckpointMetrics { completed, recent, .. } = &mut self.state.lock().checkpoints;
        *completed += 1;
        recent.push(checkpoint);
        recent.drain(..recent.len().saturating_sub(RECENT_CHECKPOINTS));
    }

    pub fn count_failed_checkpoint(&self) {
        self.state.lock().checkpoints.failed += 1;
    }

    pub fn note_failure(&self, error: &Error) {
        let failure = Failure { at: wall_clock(), message: error.to_string() };
        let mut state = self.state.lock();
        (state.last_failure, state.is_restarting) = (Some(failure), true);
    }

    pub fn count_restart(&self) {
        self.state.lock().summary.restarts += 1;
    }

    pub fn end(&self, outcome: Result<(), Error>) {
        let mut waiter = None;
        self.update(|state| {
            state.summary.elapsed = self.started.elapsed();
            if let Err(error) = &outcome {
                state.last_failure = Some(Failure { at: wall_clock(), message: error.to_string() });
            }
            (state.outcome, state.savepoint, state.control) = (Some(outcome), None, None);
            waiter = state.waiter.take();
        });
        waiter.into_iter().for_each(Waker::wake);
    }

    /// Waits at most `timeout`, and returns whether the job has been asked to stop or is cancelled.
    pub fn is_halted_within(&self, timeout: Duration) -> bool {
        self.holds_within(timeout, |state| state.cancelled || state.stop.is_some())
    }

    pub fn is_cancelled_within(&self, timeout: Duration) -> bool {
        self.holds_within(timeout, |state| state.cancelled)
    }

    pub fn ends_within(&self, timeout: Duration) -> bool {
        self.holds_within(timeout, |state| state.outcome.is_some())
    }

    pub fn poll_end(&self, waker: &Waker) -> Poll<()> {
        let mut state = self.state.lock();
        state.waiter = Some(waker.clone());
        if state.outcome.is_some() { Poll::Ready(()) } else { Poll::Pending }
    }

    /// Takes the error of a job that has failed. Errors cannot be cloned, so later calls get a
    /// stand-in.
    pub fn take_error(&self) -> Option<Error> {
        let mut state = self.state.lock();
        let error = state.outcome.as_mut()?.as_mut().err()?;
        Some(std::mem::replace(error, Error::setup("the job has failed, as was reported before")))
    }

    pub fn summary(&self) -> Summary {
        let state = self.state.lock();
        let mut summary = Summary {
            stopped: matches!(state.stop, Some(Stop::With(_) | Stop::Interrupt)),
            stage: state.stage_progress(),
            elapsed: self.elapsed(&state),
            checkpoints: state.checkpoints.completed,
            ..state.summary.clone()
        };
        state.tasks.iter().flatten().for_each(|task| summary.count(task));
        summary
    }

    /// The tasks of the latest attempt, and its control, which is `None` once the job has ended.
    pub fn attempt(&self) -> (TasksByThread, Option<Arc<Control>>) {
        let state = self.state.lock();
        (Arc::clone(&state.tasks), state.control.clone())
    }

    /// The metrics of the job as a whole, and the tasks, whose own the caller reads without the
    /// lock.
    pub fn metrics(&self) -> (JobMetrics, TasksByThread) {
        let state = self.state.lock();
        let metrics = JobMetrics {
            state: match state.outcome {
                Some(Ok(())) => JobState::Ended,
                Some(Err(_)) => JobState::Failed,
                None if state.is_restarting => JobState::Restarting,
                None if state.stop.is_some() => JobState::Stopping,
                None => JobState::Running,
            },
            elapsed_seconds: self.elapsed(&state).as_secs_f64(),
            stage: state.stage_progress(),
            restarts: state.summary.restarts,
            last_failure: state.last_failure.clone(),
            checkpoints: CheckpointMetrics {
                enabled: self.takes_checkpoints,
                ..state.checkpoints.clone()
            },
            operators: Vec::new(),
            tasks: Vec::new(),
        };
        (metrics, Arc::clone(&state.tasks))
    }

    fn elapsed(&self, state: &State) -> Duration {
        if state.outcome.is_some() { state.summary.elapsed } else { self.started.elapsed() }
    }

    /// Changes the state, passes any request to stop on to the current attempt, and wakes all
    /// waiters.
    fn update(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        change(&mut state);
        match (&state.control, state.stop) {
            (Some(control), _) if state.cancelled => control.cancel(),
            (Some(control), Some(Stop::Interrupt)) => control.interrupt(),
            (Some(control), Some(Stop::Abandon)) => {
                _ = control.fail(Error::new(ErrorKind::Interrupted, ABANDONED));
            }
            (Some(control), Some(Stop::With(ending))) => control.stop(ending),
            _ => {}
        }
        self.changed.notify_all();
    }

    fn holds_within(&self, timeout: Duration, holds: impl Fn(&State) -> bool) -> bool {
        let mut state = self.state.lock();
        self.changed.wait_while_for(&mut state, |state| !holds(state), timeout);
        holds(&state)
    }
}
