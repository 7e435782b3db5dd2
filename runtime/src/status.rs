//! What the owner of a running job and its supervisor tell each other. It outlives restarts.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use chainfuse_core::Error;
use chainfuse_core::fusion::Signal;

use crate::attempt::Attempt;
use crate::checkpoint::Archive;
use crate::control::Control;
use crate::host::TaskView;
use crate::{CheckpointCost, Summary};

pub struct Status {
    started: Instant,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    control: Option<Arc<Control>>,
    tasks: Vec<Arc<TaskView>>,
    /// With the records of earlier attempts only.
    summary: Summary,
    stop: Option<Signal>,
    cancelled: bool,
    savepoint: Option<Arc<Archive>>,
    /// Whether the last barrier is under way, so that it is too late to ask for a savepoint.
    closing: bool,
    outcome: Option<Result<(), Error>>,
    waiter: Option<Waker>,
}

impl Status {
    pub fn new(savepoint: Option<Archive>) -> Self {
        let state = State { savepoint: savepoint.map(Arc::new), ..State::default() };
        Self { started: Instant::now(), state: Mutex::new(state), changed: Condvar::new() }
    }

    /// Turns to a new attempt, and passes on what has been asked meanwhile.
    pub fn follow(&self, attempt: &Attempt) {
        self.update(|state| {
            for task in std::mem::replace(&mut state.tasks, attempt.tasks.clone()) {
                state.summary.count(&task);
            }
            (state.control, state.closing) = (Some(Arc::clone(&attempt.control)), false);
        });
    }

    pub fn stop(&self, signal: Signal) {
        self.update(|state| _ = state.stop.get_or_insert(signal));
    }

    pub fn cancel(&self) {
        self.update(|state| state.cancelled = true);
    }

    /// Returns whether the request came in time.
    pub fn ask_for_savepoint(&self, archive: Archive) -> bool {
        let mut state = self.state();
        let in_time = !state.closing && state.outcome.is_none();
        if in_time {
            state.savepoint = Some(Arc::new(archive));
        }
        in_time
    }

    /// Where the last barrier is to be copied to.
    pub fn claim_savepoint(&self) -> Option<Arc<Archive>> {
        let mut state = self.state();
        state.closing = true;
        state.savepoint.clone()
    }

    pub fn count_checkpoint(&self, cost: CheckpointCost) {
        let summary = &mut self.state().summary;
        summary.checkpoints += 1;
        summary.last_checkpoint = Some(cost);
    }

    pub fn count_restart(&self) {
        self.state().summary.restarts += 1;
    }

    pub fn end(&self, outcome: Result<(), Error>) {
        let mut waiter = None;
        self.update(|state| {
            state.summary.elapsed = self.started.elapsed();
            (state.outcome, state.savepoint, state.control) = (Some(outcome), None, None);
            waiter = state.waiter.take();
        });
        waiter.into_iter().for_each(Waker::wake);
    }

    /// Waits at most `timeout`, and returns whether the job has been asked to stop or is cancelled.
    pub fn is_halted_within(&self, timeout: Duration) -> bool {
        self.holds_within(timeout, |state| state.cancelled || state.stop.is_some())
    }

    pub fn ends_within(&self, timeout: Duration) -> bool {
        self.holds_within(timeout, |state| state.outcome.is_some())
    }

    pub fn poll_end(&self, waker: &Waker) -> Poll<()> {
        let mut state = self.state();
        state.waiter = Some(waker.clone());
        if state.outcome.is_some() { Poll::Ready(()) } else { Poll::Pending }
    }

    /// The error of a job that has ended. It can be had only once.
    pub fn take_error(&self) -> Option<Error> {
        let mut state = self.state();
        let error = state.outcome.as_mut()?.as_mut().err()?;
        Some(std::mem::replace(error, Error::setup("the job has failed, as was reported before")))
    }

    pub fn summary(&self) -> Summary {
        let state = self.state();
        let mut summary = Summary { stopped: state.stop.is_some(), ..state.summary.clone() };
        if state.outcome.is_none() {
            summary.elapsed = self.started.elapsed();
        }
        for task in &state.tasks {
            summary.count(task);
        }
        summary
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state();
        change(&mut state);
        match (&state.control, state.stop) {
            (Some(control), _) if state.cancelled => control.cancel(),
            (Some(control), Some(signal)) => control.stop(signal),
            _ => {}
        }
        self.changed.notify_all();
    }

    fn holds_within(&self, timeout: Duration, holds: impl Fn(&State) -> bool) -> bool {
        let waited = self.changed.wait_timeout_while(self.state(), timeout, |state| !holds(state));
        holds(&waited.unwrap_or_else(PoisonError::into_inner).0)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
