//! What other threads may know of a task.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use chainfuse_core::key::KeyGroups;
use chainfuse_core::plan::{
    JobGraph, JobVertex, NodeId, NodeKind, OperatorConfig, OperatorId, Subtask,
};
use chainfuse_core::task::{CurrentOperator, Halted, Meter};
use chainfuse_core::{Culprit, Error};

use super::control::Control;
use crate::panic::panic_error;

/// The parts of a task that the sampler, the metrics and the supervisor read from their threads.
#[repr(align(128))] // Written at each step, so it shares no cache line with another task's.
pub struct TaskView {
    /// Its index among all the tasks of the job.
    pub number: usize,
    pub(crate) subtask: Subtask,
    pub(crate) head: NodeId,
    pub(crate) current: Arc<CurrentOperator>,
    pub(crate) operators: HashMap<NodeId, OperatorView>,
    /// The heads of the chains that it feeds. Their combiners run in this task.
    pub(crate) readers: HashMap<NodeId, OperatorView>,
    pub(crate) times: Times,
    running: AtomicBool,
    blocked: AtomicBool,
    metrics_requested: AtomicBool,
    /// How much of its input it has read, and how much there is.
    progress: [AtomicU64; 2],
}

pub struct OperatorView {
    pub info: Arc<OperatorInfo>,
    pub meter: Arc<Meter>,
    pub(crate) busy: Stopwatch,
}

/// What all the subtasks of an operator have in common.
#[derive(Clone)]
pub struct OperatorInfo {
    pub node: NodeId,
    pub kind: NodeKind,
    pub name: String,
    pub uid: Option<String>,
    pub id: OperatorId,
    pub key_groups: KeyGroups,
}

impl OperatorInfo {
    /// The first operator of each chain, by its node.
    pub(crate) fn heads(graph: &JobGraph) -> HashMap<NodeId, Arc<Self>> {
        let heads =
            graph.vertices.iter().filter_map(|it| Some(Self::planned(it, it.operators.last()?)));
        heads.map(|head| (head.node, head)).collect()
    }

    pub(crate) fn planned(vertex: &JobVertex, operator: &OperatorConfig) -> Arc<Self> {
        let OperatorConfig { node, kind, name, uid, id, .. } = operator.clone();
        Arc::new(Self {
            node,
            kind,
            name,
            uid,
            id,
            key_groups: KeyGroups::new(vertex.key_groups()),
        })
    }
}

impl TaskView {
    /// For a task whose chain has the `operators`, starts at `head`, and feeds the `readers`.
    pub(crate) fn new(
        (number, subtask): (usize, Subtask),
        head: NodeId,
        operators: &[Arc<OperatorInfo>],
        readers: &[Arc<OperatorInfo>],
    ) -> Self {
        let view = |info: &Arc<OperatorInfo>| {
            let (meter, busy) = Default::default();
            (info.node, OperatorView { info: Arc::clone(info), meter, busy })
        };
        Self {
            number,
            subtask,
            head,
            current: Arc::new(CurrentOperator::new(head)),
            operators: operators.iter().map(view).collect(),
            readers: readers.iter().map(view).collect(),
            times: Times::default(),
            running: AtomicBool::new(false),
            blocked: AtomicBool::new(false),
            metrics_requested: AtomicBool::new(false),
            progress: Default::default(),
        }
    }

    /// One for each subtask of `vertex`, numbered from `first`. Its readers are among the `heads`.
    pub(crate) fn all(
        vertex: &JobVertex,
        first: usize,
        heads: &HashMap<NodeId, Arc<OperatorInfo>>,
    ) -> impl Iterator<Item = Self> {
        let members: Vec<_> =
            vertex.members().map(|it| OperatorInfo::planned(vertex, it)).collect();
        let readers = vertex.data_sets.iter().filter_map(|it| heads.get(&it.consumer.edge.to));
        let (head, readers) =
            (members[vertex.chained_sources.len()].node, readers.cloned().collect::<Vec<_>>());
        (0..vertex.parallelism).map(move |index| {
            Self::new(
                (first + index, Subtask::new(index, vertex.parallelism)),
                head,
                &members,
                &readers,
            )
        })
    }

    pub(crate) fn is_running(&self) -> bool {
        self.running.load(Relaxed)
    }

    pub(crate) fn is_blocked(&self) -> bool {
        self.blocked.load(Relaxed)
    }

    pub(crate) fn set_blocked(&self, blocked: bool) {
        self.blocked.store(blocked, Relaxed);
    }

    pub(super) fn note_progress(&self, (done, all): (u64, u64)) {
        self.progress[0].store(done, Relaxed);
        self.progress[1].store(all, Relaxed);
    }

    /// The share of its input that it has read, in percent.
    pub(crate) fn percent_done(&self) -> u64 {
        let [done, all] = self.progress.each_ref().map(|it| it.load(Relaxed));
        (done.saturating_mul(100) / all.max(1)).min(100)
    }

    pub(crate) fn request_metrics(&self) {
        self.metrics_requested.store(true, Relaxed);
    }

    pub(crate) fn take_metrics_request(&self) -> bool {
        self.metrics_requested.load(Relaxed) && self.metrics_requested.swap(false, Relaxed)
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

    pub(crate) fn is_in_source(&self) -> bool {
        self.current_operator().info.kind == NodeKind::Source
    }

    /// Blames `error` on the operator whose code ran last.
    pub(crate) fn blame(&self, error: Error) -> Error {
        let OperatorInfo { name, uid, .. } = OperatorInfo::clone(&self.current_operator().info);
        error.blame(Culprit { name, uid, subtask: Some(self.subtask.index()) })
    }

    pub(crate) fn operator(&self, node: NodeId) -> &OperatorView {
        self.operators.get(&node).unwrap_or_else(|| &self.readers[&node])
    }

    /// The meter of each of the task's own operators.
    pub fn meters(&self) -> impl Iterator<Item = (NodeId, &Meter)> {
        self.operators.iter().map(|(&node, operator)| (node, &*operator.meter))
    }

    /// The meter of one of its own operators, or of what it combines for a reader.
    pub fn meter(&self, node: NodeId) -> &Meter {
        &self.operator(node).meter
    }

    pub(crate) fn current_operator(&self) -> &OperatorView {
        self.operator(self.current.get())
    }
}

/// A sum of microseconds.
#[derive(Default)]
pub struct Stopwatch(AtomicU64);

impl Stopwatch {
    pub(crate) fn seconds(&self) -> f64 {
        Duration::from_micros(self.0.load(Relaxed)).as_secs_f64()
    }

    pub(crate) fn add(&self, time: Duration) {
        self.0.fetch_add(time.as_micros().try_into().unwrap_or(0), Relaxed);
    }
}

#[derive(Default)]
pub struct Times {
    pub busy: Stopwatch,
    pub idle: Stopwatch,
    pub back_pressured: Stopwatch,
}
