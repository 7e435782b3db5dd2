//! What the chain of one task sees of the job around it.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use chainfuse_core::plan::{NodeId, Policies, Subtask};
use chainfuse_core::snapshot::{RestoredState, SubtaskState};
use chainfuse_core::task::{Ending, Halted, Host, JobContext, OperatorSpec, Pace};
use chainfuse_core::{BoxError, Error, ErrorKind, Timestamp};

use super::control::Control;
use super::log::Spans;
use super::pace::Pacer;
use super::view::TaskView;
use crate::clock::wall_clock;

/// The parts of a task that its operators and its channels share.
pub struct TaskHost {
    /// What other threads may know of the task.
    pub view: Arc<TaskView>,
    /// What it shares with the other tasks of its attempt.
    pub control: Arc<Control>,
    pub(super) pacer: Pacer,
    /// What the operators have saved at the current barrier.
    pub(super) saved: RefCell<Vec<(NodeId, SubtaskState)>>,
    /// The numbers of the last barrier that the task has passed, and of the last that it has committed.
    pub(super) passed: Cell<u64>,
    pub(super) committed: Cell<u64>,
    /// Whether an operator has [given way](Host::must_give_way) during the current step.
    pub(crate) has_given_way: Cell<bool>,
    /// Each operator's share of the checkpoint, until it is built.
    restored: RefCell<HashMap<NodeId, RestoredState>>,
    had_finished: Cell<bool>,
    job: JobContext,
    policies: Arc<Policies>,
    spans: Rc<Spans>,
    /// The latest processing time that has been read or set.
    time: Cell<Timestamp>,
    clock: Cell<Clock>,
    next_tick: Cell<Timestamp>,
    time_reached: Cell<Option<Timestamp>>,
}

/// Where processing time comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Clock {
    Wall,
    /// A `Harness` has set it. No tick is due while time stands still.
    Still,
    /// A `Harness` has just moved it, so one tick may be due.
    Moved,
}

impl TaskHost {
    pub(super) fn new(
        view: Arc<TaskView>,
        control: &Arc<Control>,
        pacer: Pacer,
        (restored, had_finished): (HashMap<NodeId, RestoredState>, bool),
        job: JobContext,
        policies: &Arc<Policies>,
    ) -> Self {
        Self {
            spans: Spans::new(&view),
            view,
            control: Arc::clone(control),
            pacer,
            saved: RefCell::default(),
            passed: Cell::new(0),
            committed: Cell::new(0),
            has_given_way: Cell::new(false),
            restored: RefCell::new(restored),
            had_finished: Cell::new(had_finished),
            job,
            policies: Arc::clone(policies),
            time: Cell::new(Timestamp::from_millis(0)),
            clock: Cell::new(Clock::Wall),
            next_tick: Cell::new(Timestamp::MAX),
            time_reached: Cell::new(None),
        }
    }

    /// Counts the time of `wait`, which waits for a reader, as backpressure.
    pub fn blocking<R>(&self, wait: impl FnOnce() -> R) -> R {
        let began = Instant::now();
        self.view.set_blocked(true);
        let result = wait();
        self.view.set_blocked(false);
        self.pacer.blocked.update(|blocked| blocked + began.elapsed());
        result
    }

    /// Hears that a channel has ended which had not ended before the checkpoint.
    pub fn note_fresh_ending(&self) {
        self.had_finished.set(false);
    }

    /// Stops the clock at `time`.
    pub(crate) fn set_time(&self, time: Timestamp, clock: Clock) {
        self.clock.set(clock);
        self.time.set(time);
    }

    /// The time for which a tick has been asked, or [`Timestamp::MAX`].
    pub(crate) fn next_tick(&self) -> Timestamp {
        self.next_tick.get()
    }

    /// The time, if a tick has come due.
    pub(super) fn take_tick(&self) -> Option<Timestamp> {
        match self.clock.get() {
            Clock::Wall => {}
            Clock::Still => return None,
            Clock::Moved => self.clock.set(Clock::Still),
        }
        self.until_tick().is_zero().then(|| {
            self.next_tick.set(Timestamp::MAX);
            self.now()
        })
    }

    pub(super) fn until_tick(&self) -> Duration {
        if self.next_tick.get() == Timestamp::MAX {
            return Duration::MAX;
        }
        let millis = self.next_tick.get().as_millis().saturating_sub(self.now().as_millis());
        Duration::from_millis(millis.try_into().unwrap_or(0))
    }
}

impl Host for TaskHost {
    fn subtask(&self) -> Subtask {
        self.view.subtask
    }

    fn job(&self) -> &JobContext {
        &self.job
    }

    fn operator(&self, node: NodeId) -> OperatorSpec {
        let operator = self.view.operator(node);
        OperatorSpec {
            policy: self.policies[node],
            key_groups: operator.info.key_groups,
            id_hash: crc32fast::hash(operator.info.id.to_string().as_bytes()),
            meter: Arc::clone(&operator.meter),
            span: self.spans.to_enter(node),
            current: Arc::clone(&self.view.current),
            restored: self.restored.borrow_mut().remove(&node).unwrap_or_default(),
        }
    }

    fn save(&self, node: NodeId, state: SubtaskState) {
        self.saved.borrow_mut().push((node, state));
    }

    fn fail(&self, error: BoxError) -> Halted {
        self.control.fail(self.view.blame(Error::new(ErrorKind::Failed, error)))
    }

    fn pace(&self, records: usize) -> Result<Pace, Halted> {
        self.control.flow().map(|()| self.pacer.after_lap(records))
    }

    fn is_overdue(&self) -> bool {
        self.pacer.is_lap_overdue()
    }

    fn must_give_way(&self, heeds_barriers: bool) -> bool {
        let passed = if heeds_barriers { self.passed.get() } else { u64::MAX };
        let must = self.control.awaits(passed, self.committed.get());
        self.has_given_way.update(|has| has || must);
        must
    }

    fn now(&self) -> Timestamp {
        if self.clock.get() == Clock::Wall {
            self.time.update(|latest| latest.max(wall_clock()));
        }
        self.time.get()
    }

    /// The timestamps of a test are those of the world, wherever its clock stands.
    fn real_time(&self, now: Timestamp) -> Timestamp {
        if self.clock.get() == Clock::Wall { now } else { now.max(wall_clock()) }
    }

    fn time_reached(&self) -> &Cell<Option<Timestamp>> {
        &self.time_reached
    }

    fn tick_at(&self, time: Timestamp) {
        self.next_tick.update(|next| next.min(time));
    }

    fn waker(&self) -> Waker {
        self.control.waker(self.view.number)
    }

    fn stopping(&self) -> Option<Ending> {
        self.control.flow().map_or(Some(Ending::Stop), |()| self.control.stopping())
    }

    fn had_finished(&self) -> bool {
        self.had_finished.get()
    }
}
