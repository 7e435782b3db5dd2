//! The settings of one run.

use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use chainfuse_core::location;
use chainfuse_core::plan::{Mode, Plan, Settings};
use chainfuse_core::{Error, Program};
use chainfuse_objects::require_served;

use crate::checkpoint::{Storage, storage_at};

/// How to plan and run a [`Job`](crate::Job). What is set here overrides the options of `#[job]`,
/// but never those of an operator.
///
/// ```
/// # use chainfuse::prelude::*;
/// let config = Config::new().parallelism(4).chaining(false);
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Config {
    mode: Option<Mode>,
    parallelism: Option<usize>,
    max_parallelism: Option<usize>,
    chaining: Option<bool>,
    chain_different_max_parallelism: bool,
    pub(crate) batch_size: usize,
    pub(crate) flush_interval: Duration,
    pub(crate) state_memory: Option<u64>,
    pub(crate) state_dir: Option<PathBuf>,
    pub(crate) storage: Option<Arc<dyn Storage>>,
    /// Where `storage` is, if a cluster could use that too.
    pub(crate) checkpoint_dir: Option<PathBuf>,
    pub(crate) checkpoint_interval: Duration,
    pub(crate) keep_checkpoints: usize,
    pub(crate) restarts: u32,
    pub(crate) restore_from: Option<PathBuf>,
    pub(crate) savepoint: Option<PathBuf>,
    pub(crate) allow_generated_ids: bool,
    pub(crate) drop_unclaimed_state: bool,
}

impl Config {
    /// The defaults.
    pub fn new() -> Self {
        Self {
            mode: None,
            parallelism: None,
            max_parallelism: None,
            chaining: None,
            chain_different_max_parallelism: true,
            batch_size: 1024,
            flush_interval: Duration::from_millis(2),
            state_memory: None,
            state_dir: None,
            storage: None,
            checkpoint_dir: None,
            checkpoint_interval: Duration::from_secs(10),
            keep_checkpoints: 3,
            restarts: 0,
            restore_from: None,
            savepoint: None,
            allow_generated_ids: false,
            drop_unclaimed_state: false,
        }
    }

    /// Whether the job runs in streaming mode, as it does by default, or in batch mode.
    pub fn mode(self, mode: Mode) -> Self {
        Self { mode: Some(mode), ..self }
    }

    /// The subtasks of each operator. The default is the number of cores, or the lowest maximum
    /// parallelism that applies if that is less.
    pub fn parallelism(self, subtasks: usize) -> Self {
        Self { parallelism: Some(subtasks), ..self }
    }

    /// The key groups of each operator, from 1 to 32768. The default is Flink's: 128 up to a
    /// parallelism of 85.
    pub fn max_parallelism(self, key_groups: usize) -> Self {
        Self { max_parallelism: Some(key_groups), ..self }
    }

    /// Whether operators are fused. They are by default.
    pub fn chaining(self, fuse: bool) -> Self {
        Self { chaining: Some(fuse), ..self }
    }

    /// Whether operators with different maximum parallelisms are fused. They are by default.
    pub fn chain_different_max_parallelism(self, fuse: bool) -> Self {
        Self { chain_different_max_parallelism: fuse, ..self }
    }

    /// The most records in one batch between subtasks, 1024 by default. Batches are shorter where records
    /// take long to make or to consume.
    pub fn batch_size(self, records: usize) -> Self {
        Self { batch_size: records, ..self }
    }

    /// How long a busy subtask may hold a record back to fill a batch, 2 ms by default. One that
    /// runs out of work flushes at once.
    pub fn flush_interval(self, interval: Duration) -> Self {
        Self { flush_interval: interval, ..self }
    }

    /// How many `bytes` of memory keyed state may take in all subtasks together, or in batch mode data sets. The rest goes to
    /// disk. By default, the jobs of a process share half the memory of the machine or the container.
    ///
    /// ```
    /// # use chainfuse::prelude::*;
    /// let config = Config::new().state_memory(128 << 20).state_dir("/var/tmp/clicks");
    /// ```
    pub fn state_memory(self, bytes: u64) -> Self {
        Self { state_memory: Some(bytes), ..self }
    }

    /// The local folder for state that does not fit in memory. It is scratch space, which no restore needs.
    /// The default is `TMPDIR`, or else `/var/tmp`.
    pub fn state_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { state_dir: Some(location::resolve(folder)), ..self }
    }

    /// Takes checkpoints into `folder`, and resumes from the newest that is there. With the feature `s3`, this and
    /// the paths of savepoints may be `s3://BUCKET/PREFIX`.
    pub fn checkpoint_dir(self, folder: impl Into<PathBuf>) -> Self {
        let folder = location::resolve(folder);
        Self { storage: Some(storage_at(&folder)), checkpoint_dir: Some(folder), ..self }
    }

    /// Like [`checkpoint_dir`](Self::checkpoint_dir), with any [`Storage`] in place of a folder.
    pub fn checkpoint_storage(self, storage: impl Storage) -> Self {
        Self { storage: Some(Arc::new(storage)), checkpoint_dir: None, ..self }
    }

    /// The time from the end of one checkpoint to the start of the next, 10 s by default.
    pub fn checkpoint_interval(self, interval: Duration) -> Self {
        Self { checkpoint_interval: interval, ..self }
    }

    /// How many checkpoints are kept, 3 by default.
    pub fn keep_checkpoints(self, count: usize) -> Self {
        Self { keep_checkpoints: count, ..self }
    }

    /// Restarts from the last checkpoint after a failure, up to `count` times, with pauses that double
    /// from 100 ms to 10 s. After ten minutes without a failure the count starts again.
    ///
    /// In batch mode a failed stage runs again from its inputs, and no checkpoints are needed.
    ///
    /// It does not restart where a source, such as standard input, would skip or repeat records.
    pub fn restarts(self, count: u32) -> Self {
        Self { restarts: count, ..self }
    }

    /// Starts from a savepoint's folder, or from one checkpoint file.
    ///
    /// If the job's own checkpoints descend from that very savepoint, it resumes from them instead.
    pub fn restore_from(self, savepoint: impl Into<PathBuf>) -> Self {
        Self { restore_from: Some(location::resolve(savepoint)), ..self }
    }

    /// Writes a savepoint into `folder` when the job stops or ends. Those already there are kept.
    ///
    /// In batch mode the windows and timers after the last record then stay open, for a streaming run to go on with.
    pub fn savepoint(self, folder: impl Into<PathBuf>) -> Self {
        Self { savepoint: Some(location::resolve(folder)), ..self }
    }

    /// Whether an operator with no uid may store state, under an id that changes with the job around it.
    pub fn allow_generated_ids(self, allow: bool) -> Self {
        Self { allow_generated_ids: allow, ..self }
    }

    /// Whether stored state that no operator claims is dropped, rather than an error.
    pub fn drop_unclaimed_state(self, drop: bool) -> Self {
        Self { drop_unclaimed_state: drop, ..self }
    }

    pub(crate) fn is_checkpointed(&self) -> bool {
        self.storage.is_some() || self.savepoint.is_some()
    }

    pub(crate) fn mode_of(&self, program: &Program) -> Mode {
        self.mode.or(program.options.mode).unwrap_or_default()
    }

    pub(crate) fn check(&self, program: &Program) -> Result<(), Error> {
        let is_batch = self.mode_of(program) == Mode::Batch;
        let problem = if self.batch_size == 0 {
            "`batch_size` is 0\nhelp: use 1 or more"
        } else if self.keep_checkpoints == 0 {
            "`keep_checkpoints` is 0\nhelp: use 1 or more"
        } else if self.checkpoint_interval.is_zero() {
            "`checkpoint_interval` is 0\nhelp: use 1ms or more"
        } else if is_batch && self.storage.is_some() {
            "batch mode takes no checkpoints\n\
             help: leave out `--checkpoint-dir`; `--restarts` works without, and `--savepoint` stores the state at the end"
        } else if is_batch && self.restore_from.is_some() {
            "batch mode cannot start from a savepoint\nhelp: leave out `--from`, or use `--mode streaming`"
        } else if self.restarts > 0 && self.storage.is_none() && !is_batch {
            "`restarts` needs checkpoints to restart from\nhelp: pass `--checkpoint-dir`, or set `Config::checkpoint_dir`"
        } else {
            return Ok(());
        };
        Err(Error::setup(problem))
    }

    /// Refuses URIs that this build cannot serve as savepoint paths. Only a run in this process calls it, since a cluster can
    /// serve URIs. The checkpoint folder needs no check here: it refuses a URI when it is opened.
    pub(crate) fn check_paths(&self) -> Result<(), Error> {
        let paths = [("start from", &self.restore_from), ("write a savepoint to", &self.savepoint)];
        let mut paths = paths.iter().filter_map(|(action, path)| Some((action, path.as_ref()?)));
        paths.try_for_each(|(action, path)| require_served(action, path)).map_err(Error::setup)
    }

    /// Plans `program` with these settings. If no parallelism is set, the default is at most
    /// `limit`.
    pub(crate) fn plan(&self, program: &Program, limit: Option<usize>) -> Result<Plan, Error> {
        let declared = program.options;
        let mut settings = Settings::default();
        settings.max_parallelism = self.max_parallelism.or(declared.max_parallelism);
        settings.parallelism = (self.parallelism.or(declared.parallelism))
            .unwrap_or_else(|| default_parallelism(program, settings.max_parallelism, limit));
        settings.mode = self.mode_of(program);
        settings.chaining = self.chaining.or(declared.chaining).unwrap_or(true);
        settings.chain_different_max_parallelism = self.chain_different_max_parallelism;
        Plan::new(program.topology.clone(), settings)
    }
}

/// What the command line has to know of settings that may come from code.
#[doc(hidden)]
impl Config {
    pub fn takes_checkpoints(&self) -> bool {
        self.storage.is_some()
    }

    pub fn takes_savepoint(&self) -> bool {
        self.savepoint.is_some()
    }

    pub fn allows_generated_ids(&self) -> bool {
        self.allow_generated_ids
    }

    pub fn drops_unclaimed_state(&self) -> bool {
        self.drop_unclaimed_state
    }

    /// The settings for checkpoints and savepoints that are not at their defaults, each with its flag.
    pub fn local_settings(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let usual = Self::new();
        let has_interval = self.checkpoint_interval != usual.checkpoint_interval;
        let settings = [
            (self.storage.is_some(), "the checkpoint storage", "checkpoint-dir"),
            (has_interval, "`checkpoint_interval`", "checkpoint-interval"),
            (
                self.keep_checkpoints != usual.keep_checkpoints,
                "`keep_checkpoints`",
                "keep-checkpoints",
            ),
            (self.restarts != usual.restarts, "`restarts`", "restarts"),
            (self.restore_from.is_some(), "`restore_from`", "from"),
            (self.savepoint.is_some(), "`savepoint`", "savepoint"),
        ];
        settings.into_iter().filter_map(|(is_set, setting, flag)| is_set.then_some((setting, flag)))
    }
}

impl Default for Config {
    fn default() -> Self {
        Self::new()
    }
}

/// The number of cores, but no more than `limit` or any maximum parallelism that applies. Otherwise
/// a job that runs on a small machine would be refused on a large one.
fn default_parallelism(
    program: &Program,
    job_maximum: Option<usize>,
    limit: Option<usize>,
) -> usize {
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    (program.topology.iter())
        .filter(|(_, node)| node.options.parallelism.is_none())
        .filter_map(|(_, node)| node.options.max_parallelism.or(job_maximum))
        .chain(limit)
        .fold(cores, usize::min)
        .max(1)
}
