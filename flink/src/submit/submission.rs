//! What the command line gives to `submit`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use chainfuse_runtime::{Config, Job};

/// A job with all the options of `submit`.
#[derive(Debug)]
pub struct Submission {
    /// The job.
    pub job: Job,
    /// The options with which the job is planned.
    pub config: Config,
    /// The command line, from which each child process describes the job again.
    pub arguments: Vec<String>,
    /// What to run in place of this executable.
    pub executable: Option<PathBuf>,
    /// The environment variables that each child gets, beside those of its TaskManager.
    pub environment: BTreeMap<String, String>,
    /// Flink's configuration options for the job.
    pub options: BTreeMap<String, String>,
    /// The URI of a savepoint to start from, which Flink or a local run has written.
    pub from: Option<String>,
    /// Whether stored state that no operator claims is dropped.
    pub drop_unclaimed_state: bool,
}
