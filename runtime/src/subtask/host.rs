//! What the chain of one task sees of the job around it.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use chainfuse_core::fusion::{Halted, Host, Meter, Pace, Signal, Wire};
use chainfuse_core::key::KeyGroups;
use chainfuse_core::plan::{EdgeId, NodeId, Subtask};
use chainfuse_core::snapshot::{RestorePoint, StoredOperator, SubtaskState};
use chainfuse_core::{BoxError, Error, ErrorKind, Timestamp};
use tracing::Span;

use super::control::Control;
use super::log::Spans;
use super::pace::Pacer;
use super::view::TaskView;
use crate::clock::wall_clock;

/// What a task takes over from earlier runs.
pub struct Inheritance {
    /// This subtask's share for each operator, until that takes it.
    pub stored: RefCell<HashMap<NodeId, StoredOperator>>,
    /// Whether all its inputs had ended by then, as far as it has heard, and its state had seen that.
    pub had_finished: Cell<bool>,
    /// Whether some of that state has yet to see the end of its input.
    pub owes_finish: bool,
    pub key_groups: KeyGroups,
}

impl Inheritance {
    pub fn note_input(&self, had_finished: bool) {
        self.had_finished.update(|others| others && had_finished);
    }
}

/// What is the same for all the tasks of a run.
#[derive(Clone)]
pub struct JobContext {
    pub user_files: Arc<BTreeMap<String, PathBuf>>,
    /// Tells what this job's sinks leave behind from what other jobs' do.
    pub lineage: u32,
    pub earlier_start: Option<Timestamp>,
    pub is_checkpointed: bool,
    pub is_remote: bool,
}

pub struct TaskHost {
    pub view: Arc<TaskView>,
    pub control: Arc<Control>,
    pub pacer: Pacer,
    /// The cut edges that the chain has not asked for yet.
    pub wires: RefCell<HashMap<EdgeId, Wire>>,
    /// What the operators have saved at the current barrier.
    pub saved: RefCell<Vec<(NodeId, SubtaskState)>>,
    pub inheritance: Inheritance,
    job: JobContext,
    spans: Rc<Spans>,
    latest_time: Cell<Timestamp>,
    next_tick: Cell<Timestamp>,
}

impl TaskHost {
    pub fn new(
        view: Arc<TaskView>,
        control: Arc<Control>,
        pacer: Pacer,
        inheritance: Inheritance,
        job: JobContext,
    ) -> Self {
        let (latest_time, next_tick) =
            (Cell::new(Timestamp::from_millis(0)), Cell::new(Timestamp::MAX));
        Self {
            spans: Spans::new(&view),
            view,
            control,
            pacer,
            wires: RefCell::default(),
            saved: RefCell::default(),
            inheritance,
            job,
            latest_time,
            next_tick,
        }
    }

    /// Waits for a reader. That is backpressure, which shorter chunks would not help.
    pub fn blocking<R>(&self, wait: impl FnOnce() -> R) -> R {
        let began = Instant::now();
        self.view.set_blocked(true);
        let result = wait();
        self.view.set_blocked(false);
        self.pacer.blocked.update(|blocked| blocked + began.elapsed());
        result
    }

    /// The time, if a tick has come due.
    pub fn take_tick(&self) -> Option<Timestamp> {
        self.until_tick().is_zero().then(|| {
            self.next_tick.set(Timestamp::MAX);
            self.now()
        })
    }

    pub fn until_tick(&self) -> Duration {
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

    fn wire(&self, edge: EdgeId) -> Option<Wire> {
        self.wires.borrow_mut().remove(&edge)
    }

    fn meter(&self, node: NodeId) -> Arc<Meter> {
        Arc::clone(&self.view.operator(node).meter)
    }

    fn span(&self, node: NodeId) -> Span {
        self.spans.to_enter(node)
    }

    fn fail(&self, error: BoxError) -> Halted {
        self.control.fail(self.view.blame(Error::new(ErrorKind::Failed, error)))
    }

    fn pace(&self, records: usize) -> Result<Pace, Halted> {
        self.control.flow().map(|()| self.pacer.after_chunk(records))
    }

    fn now(&self) -> Timestamp {
        self.latest_time.update(|latest| latest.max(wall_clock()));
        self.latest_time.get()
    }

    fn stopping(&self) -> Option<Signal> {
        self.control.flow().map_or(Some(Signal::Stop), |()| self.control.stopping())
    }

    fn tick_at(&self, time: Timestamp) {
        self.next_tick.update(|next| next.min(time));
    }

    fn waker(&self) -> Waker {
        self.control.waker(self.view.number)
    }

    fn user_file(&self, name: &str) -> Option<&Path> {
        self.job.user_files.get(name).map(PathBuf::as_path)
    }

    fn key_groups(&self) -> KeyGroups {
        self.inheritance.key_groups
    }

    fn restore_point(&self, node: NodeId) -> Option<RestorePoint> {
        self.inheritance.stored.borrow().get(&node).map(StoredOperator::restore_point)
    }

    fn restored(&self) -> Option<StoredOperator> {
        self.inheritance.stored.borrow_mut().remove(&self.view.focus.get())
    }

    fn save(&self, saved: SubtaskState) {
        self.saved.borrow_mut().push((self.view.focus.get(), saved));
    }

    fn had_finished(&self) -> bool {
        self.inheritance.had_finished.get()
    }

    fn identity(&self) -> u64 {
        let operator = crc32fast::hash(self.view.in_focus().config.id.to_string().as_bytes());
        u64::from(self.job.lineage) << 32 | u64::from(operator)
    }

    fn earlier_start(&self) -> Option<Timestamp> {
        self.job.earlier_start
    }

    fn is_checkpointed(&self) -> bool {
        self.job.is_checkpointed
    }

    fn is_remote(&self) -> bool {
        self.job.is_remote
    }
}
