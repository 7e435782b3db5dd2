//! What is set for a whole job.

use serde::{Deserialize, Serialize};

/// Whether the chains of a job run all at once, or one stage after another.
///
/// ```
/// # use chainfuse::prelude::*;
/// let totals = collect();
/// Job::build("totals", |env| {
///     env.source(iter([1, 1, 1])).key_by(|n| n).map(|n| 2 * n).sink(totals.clone());
/// })?
/// .run(Config::new().mode(Mode::Batch))?;
/// assert_eq!(totals.take(), [2, 2, 2]);
/// # Ok::<(), chainfuse::Error>(())
/// ```
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Records flow through all the chains at once, and watermarks say when a result is complete.
    #[default]
    Streaming,
    /// For input that ends, in any order. A chain starts when its inputs are complete, and a keyed operator takes one
    /// key at a time in the order of time, so nothing is late.
    Batch,
}

/// The options of `#[job]`, which a run may override.
#[derive(Debug, Clone, Copy, Default)]
pub struct JobOptions {
    /// For operators that have none of their own.
    pub parallelism: Option<usize>,
    /// For operators that have none of their own.
    pub max_parallelism: Option<usize>,
    /// Whether anything is fused.
    pub chaining: Option<bool>,
    /// How it runs.
    pub mode: Option<Mode>,
}

/// The settings of a whole job that planning depends on.
#[derive(Debug, Clone, Copy, Serialize)]
#[non_exhaustive]
pub struct Settings {
    /// For nodes that have none of their own.
    pub parallelism: usize,
    /// For nodes that have none of their own.
    pub max_parallelism: Option<usize>,
    /// Whether anything is fused.
    pub chaining: bool,
    /// Whether nodes with different maximum parallelisms are fused.
    pub chain_different_max_parallelism: bool,
    /// How the job runs.
    pub mode: Mode,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            parallelism: 1,
            max_parallelism: None,
            chaining: true,
            chain_different_max_parallelism: true,
            mode: Mode::Streaming,
        }
    }
}
