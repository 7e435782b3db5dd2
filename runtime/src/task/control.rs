//! What the tasks of one attempt share with each other and with their coordinator.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::task::Waker;
use std::time::Duration;

use chainfuse_core::plan::NodeId;
use chainfuse_core::snapshot::{Barrier, SubtaskState};
use chainfuse_core::task::{Ending, Flow, Halted};
use chainfuse_core::{Error, ErrorKind};
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::hazard::RestartHazard;

const INTERRUPTED: &str = "the job was interrupted before its end, so nothing was published\n\
    help: `--checkpoint-dir` lets a run resume, and `--drain` publishes the results so far";

/// How the tasks of one attempt are stopped, failed and taken through checkpoints.
#[derive(Default)]
pub struct Control {
    /// What the sources end with, once they are to stop reading.
    stop: OnceLock<Ending>,
    cancelled: AtomicBool,
    /// The numbers of the last barrier that was asked for, and of the last whose checkpoint is complete.
    asked: AtomicU64,
    complete: AtomicU64,
    /// One for each task.
    wakers: Vec<Waker>,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    error: Option<Error>,
    /// The tasks that have yet to open their sources, and whether all others found theirs bounded.
    unopened: usize,
    is_bounded: bool,
    is_interrupted: bool,
    /// The tasks whose input has neither ended nor stopped.
    reading: usize,
    barrier: Option<Barrier>,
    /// For each task, its answer once it has passed that barrier.
    acks: Vec<Option<Ack>>,
    /// The tasks that have committed that barrier.
    committed: usize,
    /// For each source and task, what stands against restarting it.
    hazards: BTreeMap<(NodeId, usize), Option<RestartHazard>>,
    /// For each thread, whether it has ended.
    ended: Vec<bool>,
}

/// What one task did at a barrier.
pub struct Ack {
    pub saved: Vec<(NodeId, SubtaskState)>,
    /// How long that kept it from taking records.
    pub pause: Duration,
}

impl Control {
    /// For one task behind each of the `wakers`, on so many `threads`.
    pub fn new(wakers: Vec<Waker>, threads: usize) -> Self {
        let (unopened, reading, ended) = (wakers.len(), wakers.len(), vec![false; threads]);
        let state = State { unopened, is_bounded: true, reading, ended, ..State::default() };
        Self { state: Mutex::new(state), wakers, ..Self::default() }
    }

    /// Has the sources stop reading and send `ending`. What they have read still flows to the sinks.
    pub fn stop(&self, ending: Ending) {
        if self.stop.set(ending).is_ok() {
            self.wake_tasks();
        }
    }

    /// Fails an attempt that stores no state if all its sources are bounded, and else stops it.
    pub(crate) fn interrupt(&self) {
        self.heed_interrupt(|state| state.is_interrupted = true);
    }

    /// Hears that a task has opened its sources, and whether they are all bounded.
    pub(crate) fn task_opened(&self, is_bounded: bool) {
        self.heed_interrupt(|state| {
            state.unopened -= 1;
            state.is_bounded &= is_bounded;
        });
    }

    /// Makes the `change`, and acts on an interrupt as soon as it is known whether the sources are bounded.
    fn heed_interrupt(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        change(&mut state);
        // An attempt that stores nothing has one barrier, its last. Once that is sent, the result is whole.
        if !state.is_interrupted || state.barrier.is_some() {
            return;
        }
        if !state.is_bounded {
            self.stop(Ending::Stop);
        } else if state.unopened == 0 {
            state.error.get_or_insert_with(|| Error::new(ErrorKind::Interrupted, INTERRUPTED));
            // Under the lock, so that no barrier slips in and leaves prepared output behind.
            self.cancelled.store(true, Release);
            self.wake_tasks();
            self.changed.notify_all();
        }
    }

    /// Has every task close as soon as it can.
    pub fn cancel(&self) {
        if !self.cancelled.swap(true, AcqRel) {
            self.wake_tasks();
            self.update(|_| {});
        }
    }

    /// Cancels the attempt. Of several errors the first is kept, since the others tend to follow from it.
    pub fn fail(&self, error: Error) -> Halted {
        self.state.lock().error.get_or_insert(error);
        self.cancel();
        Halted
    }

    /// How the sources have been asked to end, if they have.
    pub fn stopping(&self) -> Option<Ending> {
        self.stop.get().copied()
    }

    /// Whether the attempt goes on, and has not been cancelled.
    pub fn flow(&self) -> Flow {
        if self.cancelled.load(Acquire) { Err(Halted) } else { Ok(()) }
    }

    pub(crate) fn waker(&self, task: usize) -> Waker {
        self.wakers[task].clone()
    }

    /// The barrier that has been asked for, unless it is the one numbered `passed`.
    pub(crate) fn barrier_after(&self, passed: u64) -> Option<Barrier> {
        (self.asked.load(Acquire) > passed).then(|| self.state.lock().barrier).flatten()
    }

    /// Whether the attempt waits for a task that has `passed` and `committed` the barriers with these
    /// numbers: to pass the next, to commit it, or to stop.
    pub(super) fn awaits(&self, passed: u64, committed: u64) -> bool {
        self.asked.load(Acquire) > passed
            || self.complete.load(Acquire) > committed
            || self.stopping() == Some(Ending::Stop)
    }

    pub(crate) fn is_complete(&self, barrier: Barrier) -> bool {
        self.complete.load(Acquire) >= barrier.number
    }

    pub(crate) fn acknowledge(&self, task: usize, ack: Ack) {
        self.update(|state| state.acks[task] = Some(ack));
    }

    pub(super) fn note_hazard(&self, source: NodeId, task: usize, hazard: Option<RestartHazard>) {
        self.state.lock().hazards.insert((source, task), hazard);
    }

    /// A source that rules out a restart from any of `checkpoints`, and what that would do to it.
    pub(crate) fn obstacle(
        &self,
        checkpoints: &RangeInclusive<u64>,
    ) -> Option<(NodeId, &'static str)> {
        self.state.lock().hazards.iter().find_map(|(&(source, _), hazard)| {
            Some((source, hazard.filter(|hazard| hazard.concerns(checkpoints))?.effect()))
        })
    }

    pub(crate) fn input_ended(&self) {
        self.update(|state| state.reading -= 1);
    }

    /// Hears that the thread with this number has closed all its tasks.
    pub fn thread_ended(&self, thread: usize) {
        self.update(|state| state.ended[thread] = true);
    }

    /// Waits at most `timeout`, and returns whether every task has come to the end of its input.
    pub(crate) fn input_ends_within(&self, timeout: Duration) -> Result<bool, Halted> {
        let state = self.wait(timeout, |state| state.reading == 0 || self.flow().is_err());
        self.flow().map(|()| state.reading == 0)
    }

    /// Sends `barrier` through the job, and returns what each task did at it.
    pub(crate) fn align(&self, barrier: Barrier) -> Result<Vec<Ack>, Halted> {
        self.update(|state| {
            state.barrier = Some(barrier);
            state.acks.resize_with(self.wakers.len(), || None);
        });
        self.asked.store(barrier.number, Release);
        self.wake_tasks();
        let all_passed = |state: &State| state.acks.iter().all(Option::is_some);
        let mut state = self.wait(Duration::MAX, |state| all_passed(state) || self.flow().is_err());
        self.flow().map(|()| state.acks.drain(..).flatten().collect())
    }

    pub(crate) fn complete(&self, barrier: Barrier) {
        self.state.lock().committed = 0;
        self.complete.store(barrier.number, Release);
        self.wake_tasks();
    }

    pub(crate) fn acknowledge_commit(&self) {
        self.update(|state| state.committed += 1);
    }

    /// Waits at most `timeout`, and returns whether every task has committed the last complete barrier.
    pub(crate) fn commits_within(&self, timeout: Duration) -> Result<bool, Halted> {
        let all_did = |state: &State| state.committed == self.wakers.len();
        let state = self.wait(timeout, |state| all_did(state) || self.flow().is_err());
        if all_did(&state) { Ok(true) } else { self.flow().map(|()| false) }
    }

    /// The threads that have not ended, once there are none or `timeout` has passed.
    pub fn threads_left_after(&self, timeout: Duration) -> Vec<usize> {
        let state = self.wait(timeout, |state| !state.ended.contains(&false));
        (0..state.ended.len()).filter(|&thread| !state.ended[thread]).collect()
    }

    /// The first error of the attempt.
    pub fn take_error(&self) -> Option<Error> {
        self.state.lock().error.take()
    }

    pub(crate) fn wake_tasks(&self) {
        self.wakers.iter().for_each(Waker::wake_by_ref);
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state.lock());
        self.changed.notify_all();
    }

    fn wait(&self, timeout: Duration, is_over: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        let mut state = self.state.lock();
        self.changed.wait_while_for(&mut state, |state| !is_over(state), timeout);
        state
    }
}
