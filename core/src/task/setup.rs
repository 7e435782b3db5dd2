//! What an operator can learn while it opens.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::rc::{Rc, Weak};
use std::task::Waker;

use super::{Execution, OperatorContext};
use crate::metrics::{Counter, Gauge, Histogram};
use crate::plan::Subtask;
use crate::schema::StateSpec;
use crate::snapshot::{Barrier, RestorePoint, Snapshot};
use crate::spill::ScratchFolder;
use crate::{Error, Result, Timestamp};

/// The surroundings of one subtask, given to `#[open]` methods and to connectors.
///
/// ```
/// # use chainfuse::prelude::*;
/// struct StopWords(Vec<String>);
///
/// #[operator]
/// impl StopWords {
///     #[open]
///     fn load(setup: &Setup) -> Result<Self> {
///         let text = std::fs::read_to_string(setup.user_file("stop-words")?)?;
///         Ok(Self(text.lines().map(String::from).collect()))
///     }
///
///     #[input]
///     fn keeps(&self, word: &String) -> bool {
///         !self.0.contains(word)
///     }
/// }
/// ```
#[derive(Clone, derive_more::Debug)]
#[debug("Setup {{ subtask: {:?}, .. }}", self.subtask())]
pub struct Setup {
    #[doc(hidden)]
    pub context: Rc<OperatorContext>,
    /// Where the exactly-once writers of a sink register. It is there only while a sink opens.
    pub(crate) committers: Weak<RefCell<Vec<SharedCommitter>>>,
}

/// The side of an exactly-once writer that takes part in checkpoints. The sink's operator calls it
/// directly, so it works however many writers are wrapped around it.
pub(crate) trait Committer {
    /// What it stores in a checkpoint.
    fn state(&self) -> StateSpec;
    /// Commits what the restored checkpoint holds, unless an early record has made it do so already.
    fn recover(&mut self) -> Result<()>;
    fn prepare(&mut self, barrier: Barrier) -> Result<()>;
    fn snapshot(&self, snapshot: &mut Snapshot) -> Result<()>;
    /// Publishes what was prepared up to the barrier with the number `complete`.
    fn commit(&mut self, complete: u64) -> Result<()>;
    fn close(&mut self) -> Result<()>;
}

pub(crate) type SharedCommitter = Rc<RefCell<dyn Committer>>;

impl Setup {
    pub(crate) fn new(context: &Rc<OperatorContext>) -> Self {
        Self { context: Rc::clone(context), committers: Weak::new() }
    }

    /// Which subtask is opening.
    pub fn subtask(&self) -> Subtask {
        self.context.host.subtask()
    }

    /// For a source, how many of its subtasks read: all of them, or only the first where order or
    /// time requires that. The [owner](crate::connector::Source::owner) of a split is taken modulo this.
    pub fn readers(&self) -> usize {
        self.context.policy.sharing.readers(self.subtask().count())
    }

    /// For a source, whether its splits can become [idle](crate::time::Watermarks::idle_after). If not,
    /// its reader need not find out which of them have a [backlog](crate::connector::SourceOutput::report_backlog).
    pub fn may_idle(&self) -> bool {
        self.context.policy.semantics.detects_idleness
            || self.context.policy.demands.backlogs.is_some()
    }

    /// Where to find the file that the job declared with [`Env::user_file`](crate::describe::Env::user_file).
    pub fn user_file(&self, name: &str) -> Result<&Path, Error> {
        self.context.host.job().user_files.get(name).map(PathBuf::as_path).ok_or_else(|| {
            Error::setup(format!(
                "there is no user file {name:?}; declare it with `env.user_file(..)`"
            ))
        })
    }

    /// A number that is the same for all subtasks of this operator, in all runs with the same
    /// checkpoint folder, and different for any other. A sink marks what it leaves behind with it.
    ///
    /// Its upper 32 bits are the same for all the operators of those runs.
    pub fn identity(&self) -> u64 {
        u64::from(self.context.host.job().lineage) << 32 | u64::from(self.context.id_hash)
    }

    /// When the first run with this checkpoint folder began, if that was an earlier one. A source
    /// that has no checkpoint to go by learns from it what has happened since. A cluster does not tell.
    pub fn earlier_start(&self) -> Option<Timestamp> {
        self.context.host.job().earlier_start
    }

    /// Whether the job takes checkpoints or a savepoint.
    pub fn is_checkpointed(&self) -> bool {
        self.context.host.job().is_checkpointed
    }

    /// The checkpoint or savepoint that this operator continues from, unless it starts afresh.
    pub fn restore_point(&self) -> Option<RestorePoint> {
        self.context.restore_point
    }

    /// Whether the job runs in batch mode with a savepoint, from which a streaming run is to go on. A source then stores
    /// positions that lead past the end that it has now.
    pub fn is_backfill(&self) -> bool {
        self.context.host.job().execution == Execution::Backfill
    }

    /// Whether it runs on a cluster, and so shares no memory with the process that its user started.
    pub fn is_remote(&self) -> bool {
        self.context.host.job().is_remote
    }

    /// A folder in the run's scratch space. A cluster has none.
    #[doc(hidden)]
    pub fn scratch_folder(&self) -> Result<ScratchFolder> {
        self.context
            .host
            .job()
            .spill
            .as_ref()
            .ok_or("there is no scratch space on a cluster")?
            .disk
            .folder()
    }

    /// Fails if another process has taken over the job's checkpoints.
    #[doc(hidden)]
    pub fn check_fence(&self) -> Result<()> {
        self.context.host.job().fence.iter().try_for_each(|fence| fence.check())
    }

    /// This subtask's counter with that name, which starts at 0 whenever the subtask opens.
    pub fn counter(&self, name: &str) -> Counter {
        self.context.meter.user.lock().counters.entry(name.to_owned()).or_default().clone()
    }

    /// This subtask's gauge with that name.
    pub fn gauge(&self, name: &str) -> Gauge {
        self.context.meter.user.lock().gauges.entry(name.to_owned()).or_default().clone()
    }

    /// This subtask's histogram with that name. The first call sets the upper `bounds` of its buckets.
    pub fn histogram(&self, name: &str, bounds: &[f64]) -> Histogram {
        let mut metrics = self.context.meter.user.lock();
        metrics.histograms.entry(name.to_owned()).or_insert_with(|| Histogram::new(bounds)).clone()
    }

    /// Has the subtask poll its source again. Any thread may wake it.
    pub fn waker(&self) -> Waker {
        self.context.host.waker()
    }
}
