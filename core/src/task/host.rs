//! What a chain asks of the runtime.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

use tracing::Span;

use super::{Ending, Halted, Meter};
use crate::key::KeyGroups;
use crate::plan::{NodeId, Policy, Subtask};
use crate::snapshot::{RestoredState, SubtaskState};
use crate::spill::Spill;
use crate::time::Alignment;
use crate::{BoxError, Timestamp};

/// The runtime's side of one task. No method is called for each record.
pub trait Host {
    /// Which subtask of its vertex the task is.
    fn subtask(&self) -> Subtask;

    /// What all the tasks of the run share.
    fn job(&self) -> &JobContext;

    /// What this subtask of `node` is built with. Its stored state is handed over only once.
    fn operator(&self, node: NodeId) -> OperatorSpec;

    /// Keeps the state of `node` for the checkpoint that is being taken.
    fn save(&self, node: NodeId, state: SubtaskState);

    /// Fails the job, and blames the [`CurrentOperator`].
    fn fail(&self, error: BoxError) -> Halted;

    /// Hears that an operator which keeps emitting has passed on a chunk of `records`, and says how to
    /// go on.
    fn pace(&self, records: usize) -> Result<Pace, Halted>;

    /// Whether what an operator has emitted since then has taken so long that it should be passed on.
    fn is_overdue(&self) -> bool;

    /// Whether an operator that waits has to keep its records and return, since a commit or a stop waits
    /// for the task, or a barrier if it `heeds_barriers`.
    fn must_give_way(&self, heeds_barriers: bool) -> bool;

    /// The processing time, which never goes back.
    fn now(&self) -> Timestamp;

    /// The time in the world when the processing time is `now`. They differ only in a `Harness`.
    fn real_time(&self, now: Timestamp) -> Timestamp;

    /// Where the task's operators that assign timestamps note how far those have come, for its source to see.
    fn time_reached(&self) -> &Cell<Option<Timestamp>>;

    /// Asks for a [tick](super::Signal::Tick) no later than `time`. Every tick cancels all requests.
    fn tick_at(&self, time: Timestamp);

    /// Has the task poll its sources and flush its chain again.
    fn waker(&self) -> Waker;

    /// How the job has been asked to end, if it has. A cancelled job counts as stopped.
    fn stopping(&self) -> Option<Ending>;

    /// Whether all the input of this task had ended before the checkpoint that it restores.
    fn had_finished(&self) -> bool;
}

/// What is the same for all the tasks of a run.
#[derive(Debug, Clone, Default)]
pub struct JobContext {
    /// How the job runs.
    pub execution: Execution,
    /// The files that the job has declared, by name.
    pub user_files: Arc<BTreeMap<String, PathBuf>>,
    /// A number shared by the runs that continue each other. It tells what their sinks leave behind
    /// from the leftovers of other jobs.
    pub lineage: u32,
    /// When the first of those runs began, unless that is this one.
    pub earlier_start: Option<Timestamp>,
    /// Whether a later run may continue from a barrier of this one.
    pub is_checkpointed: bool,
    /// Whether the tasks run in other processes than the one that the user started.
    pub is_remote: bool,
    /// How far the sources in this process have come in event time.
    pub alignment: Arc<Alignment>,
    /// The limit on keyed state in memory. Without one, all of it stays there, and is saved as parts.
    pub spill: Option<Spill>,
    /// Present if the run has checkpoints in this process, or is on a cluster.
    pub fence: Option<Arc<dyn Fence>>,
}

/// A [mode](crate::plan::Mode), and what the end of the input means in it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Execution {
    /// Streaming mode.
    #[default]
    Streaming,
    /// Batch mode.
    Batch,
    /// Batch mode with a savepoint, from which a streaming run goes on. So its streams stop rather than end.
    Backfill,
}

impl Execution {
    /// Whether it is a kind of batch mode.
    pub fn is_batch(self) -> bool {
        self != Self::Streaming
    }
}

/// Tells a run whether another process has taken over its checkpoints.
pub trait Fence: std::fmt::Debug + Send + Sync {
    /// Fails if one has. Whatever was there before a check that passes is not that process's work.
    fn check(&self) -> Result<(), BoxError>;
}

/// What the runtime gives one subtask of one operator.
pub struct OperatorSpec {
    /// What it has to do about order and time.
    pub policy: Policy,
    /// The groups that its keys fall into.
    pub key_groups: KeyGroups,
    /// A hash of its operator id.
    pub id_hash: u32,
    /// Where it counts its records.
    pub meter: Arc<Meter>,
    /// What it enters so that its log lines name it. It is disabled if the log needs none.
    pub span: Span,
    /// Where it notes that its code is running.
    pub current: Arc<CurrentOperator>,
    /// Its share of the checkpoint.
    pub restored: RestoredState,
}

/// How to go on after a chunk.
#[derive(Debug, Clone, Copy)]
pub struct Pace {
    /// The most records to put in the next chunk. It is small while operators are slow.
    pub chunk_limit: usize,
    /// Whether the chain has to be flushed, since records have been held back for long enough.
    pub flush: bool,
}

/// The operator whose code a task is running. It gets the blame for an error or a panic, and other
/// threads sample it to see where the time goes.
#[derive(Debug)]
#[repr(align(128))] // Written for each chunk, so it shares no cache line with another task's.
pub struct CurrentOperator(AtomicUsize);

impl CurrentOperator {
    /// Starts at `node`.
    pub fn new(node: NodeId) -> Self {
        Self(AtomicUsize::new(node.0))
    }

    /// The operator.
    #[inline]
    pub fn get(&self) -> NodeId {
        NodeId(self.0.load(Relaxed))
    }

    #[inline]
    pub(super) fn set(&self, node: NodeId) {
        self.0.store(node.0, Relaxed);
    }
}
