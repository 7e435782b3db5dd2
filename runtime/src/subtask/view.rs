//! What other threads may know of a task.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use chainfuse_core::fusion::{Focus, Halted, Meter};
use chainfuse_core::plan::{JobVertex, NodeId, NodeKind, OperatorConfig, Subtask};
use chainfuse_core::{Culprit, Error};

use super::control::Control;
use crate::panic::panic_error;

#[repr(align(128))] // Written per turn.
pub struct TaskView {
    /// Its place among all the tasks of the job.
    pub number: usize,
    pub subtask: Subtask,
    pub head: NodeId,
    pub focus: Arc<Focus>,
    pub operators: HashMap<NodeId, OperatorView>,
    /// The heads of the chains that it feeds, which may combine records here.
    pub(crate) guests: HashMap<NodeId, OperatorView>,
    pub(crate) times: Times,
    running: AtomicBool,
    blocked: AtomicBool,
    census_requested: AtomicBool,
}

pub struct OperatorView {
    pub config: Arc<OperatorConfig>,
    pub meter: Arc<Meter>,
    pub(crate) busy: Stopwatch,
}

impl TaskView {
    /// One for each subtask of `vertex`, numbered from `first`. Its guests are among the `heads`.
    pub fn all(
        vertex: &JobVertex,
        first: usize,
        heads: &HashMap<NodeId, Arc<OperatorConfig>>,
    ) -> impl Iterator<Item = Self> {
        let members: Vec<_> = vertex.members().cloned().map(Arc::new).collect();
        let head = members[vertex.chained_sources.len()].node;
        (0..vertex.parallelism).map(move |index| {
            let view = |config: &Arc<OperatorConfig>| {
                let (meter, busy) = Default::default();
                (config.node, OperatorView { config: Arc::clone(config), meter, busy })
            };
            let readers = vertex.data_sets.iter().filter_map(|it| heads.get(&it.consumer.edge.to));
            Self {
                number: first + index,
                subtask: Subtask::new(index, vertex.parallelism),
                head,
                focus: Arc::new(Focus::new(head)),
                operators: members.iter().map(view).collect(),
                guests: readers.map(view).collect(),
                times: Times::default(),
                running: AtomicBool::new(false),
                blocked: AtomicBool::new(false),
                census_requested: AtomicBool::new(false),
            }
        })
    }

    pub fn is_running(&self) -> bool {
        self.running.load(Relaxed)
    }

    pub fn is_blocked(&self) -> bool {
        self.blocked.load(Relaxed)
    }

    pub fn set_blocked(&self, blocked: bool) {
        self.blocked.store(blocked, Relaxed);
    }

    pub fn request_census(&self) {
        self.census_requested.store(true, Relaxed);
    }

    pub fn take_census_request(&self) -> bool {
        self.census_requested.load(Relaxed) && self.census_requested.swap(false, Relaxed)
    }

    /// Does the task's `work`, and fails the job in its name if that panics.
    pub fn guarded<R>(
        &self,
        control: &Control,
        work: impl FnOnce() -> Result<R, Halted>,
    ) -> Result<R, Halted> {
        self.running.store(true, Relaxed);
        let outcome = catch_unwind(AssertUnwindSafe(work));
        self.running.store(false, Relaxed);
        outcome.unwrap_or_else(|panic| Err(control.fail(self.blame(panic_error(&*panic)))))
    }

    pub fn is_in_source(&self) -> bool {
        self.in_focus().config.kind == NodeKind::Source
    }

    /// Puts `error` down to the operator whose code ran last.
    pub fn blame(&self, error: Error) -> Error {
        error.blame(culprit(&self.in_focus().config, Some(self.subtask.index())))
    }

    pub fn operator(&self, node: NodeId) -> &OperatorView {
        self.operators.get(&node).unwrap_or_else(|| &self.guests[&node])
    }

    pub fn meters(&self) -> impl Iterator<Item = (NodeId, &Meter)> {
        self.operators.iter().map(|(&node, operator)| (node, &*operator.meter))
    }

    pub fn in_focus(&self) -> &OperatorView {
        self.operator(self.focus.get())
    }
}

pub fn culprit(operator: &OperatorConfig, subtask: Option<usize>) -> Culprit {
    Culprit { name: operator.name.clone(), uid: operator.uid.clone(), subtask }
}

/// A sum of microseconds.
#[derive(Default)]
pub struct Stopwatch(AtomicU64);

impl Stopwatch {
    pub fn seconds(&self) -> f64 {
        Duration::from_micros(self.0.load(Relaxed)).as_secs_f64()
    }

    pub fn add(&self, time: Duration) {
        self.0.fetch_add(time.as_micros().try_into().unwrap_or(0), Relaxed);
    }
}

#[derive(Default)]
pub struct Times {
    pub busy: Stopwatch,
    pub idle: Stopwatch,
    pub back_pressured: Stopwatch,
}
