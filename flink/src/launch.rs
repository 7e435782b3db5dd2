//! What `submit` tells each child through the jar.

use std::collections::BTreeMap;
use std::path::PathBuf;

use chainfuse_core::plan::JobGraph;
use serde::{Deserialize, Serialize};

/// Its name among the files that the bridge unpacks.
pub const FILE: &str = "launch.json";

/// How to describe and plan the job again.
#[derive(Serialize, Deserialize)]
pub struct Launch {
    /// The command line of `submit`.
    pub arguments: Vec<String>,
    /// Where that ran.
    pub directory: PathBuf,
    pub parallelism: usize,
    pub max_parallelism: Option<usize>,
    pub chaining: bool,
    pub drop_unclaimed_state: bool,
    /// Where each is among the unpacked files.
    pub user_files: BTreeMap<String, String>,
    pub plan: JobGraph,
}
