//! What `submit` passes through the jar to each *child*: the job's executable, started by a
//! TaskManager to run a subtask.

use std::collections::BTreeMap;
use std::path::PathBuf;

use chainfuse_core::plan::JobGraph;
use serde::{Deserialize, Serialize};

/// The name of the [`Launch`] file among those that the bridge unpacks.
pub const FILE: &str = "launch.json";

/// All that a child needs to describe and plan the same job again.
#[derive(Serialize, Deserialize)]
pub struct Launch {
    /// The command line of `submit`.
    pub arguments: Vec<String>,
    /// The working directory of `submit`.
    pub directory: PathBuf,
    pub parallelism: usize,
    pub max_parallelism: Option<usize>,
    pub chaining: bool,
    pub chain_different_max_parallelism: bool,
    pub drop_unclaimed_state: bool,
    /// For each user file's name, its path among the unpacked files.
    pub user_files: BTreeMap<String, String>,
    pub plan: JobGraph,
}
