//! What `submit` passes through the jar to each *child*: the job's executable, started by a
//! TaskManager to run a subtask.

use std::collections::BTreeMap;
use std::path::PathBuf;

use chainfuse_core::plan::{JobGraph, NodeKind, OperatorConfig};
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
    pub state_memory: Option<u64>,
    pub state_dir: Option<PathBuf>,
    /// The folder for checkpoints, if it is on a disk.
    pub checkpoint_dir: Option<PathBuf>,
    /// For each user file's name, its path among the unpacked files.
    pub user_files: BTreeMap<String, String>,
    pub plan: JobGraph,
}

/// Whether each subtask of `operator` stores something in Flink. Even a source without state does, if it has a uid under
/// which to remember that it has ended.
pub fn has_piece(operator: &OperatorConfig) -> bool {
    !operator.states.is_empty() || operator.kind == NodeKind::Source && operator.uid.is_some()
}
