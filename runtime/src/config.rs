//! The settings of one run.

use std::num::NonZero;
use std::thread;
use std::time::Duration;

use chainfuse_core::plan::Settings;
use chainfuse_core::{Error, Program};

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
    parallelism: Option<usize>,
    max_parallelism: Option<usize>,
    chaining: Option<bool>,
    chain_different_max_parallelism: bool,
    pub(crate) batch_size: usize,
    pub(crate) flush_interval: Duration,
}

impl Config {
    /// The defaults.
    pub fn new() -> Self {
        Self {
            parallelism: None,
            max_parallelism: None,
            chaining: None,
            chain_different_max_parallelism: true,
            batch_size: 1024,
            flush_interval: Duration::from_millis(2),
        }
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

    /// The most records in one batch between subtasks, 1024 by default. A channel holds a few
    /// batches, so lower this if single records take megabytes.
    pub fn batch_size(self, records: usize) -> Self {
        Self { batch_size: records, ..self }
    }

    /// How long a busy subtask may hold a record back to fill a batch, 2 ms by default. One that
    /// runs out of work flushes at once.
    pub fn flush_interval(self, interval: Duration) -> Self {
        Self { flush_interval: interval, ..self }
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        if self.batch_size == 0 {
            return Err(Error::setup("`batch_size` is 0\nhelp: use 1 or more"));
        }
        Ok(())
    }

    pub(crate) fn settings(&self, program: &Program) -> Settings {
        let declared = program.options;
        let mut settings = Settings::default();
        settings.max_parallelism = self.max_parallelism.or(declared.max_parallelism);
        settings.parallelism = (self.parallelism.or(declared.parallelism))
            .unwrap_or_else(|| default_parallelism(program, settings.max_parallelism));
        settings.chaining = self.chaining.or(declared.chaining).unwrap_or(true);
        settings.chain_different_max_parallelism = self.chain_different_max_parallelism;
        settings
    }
}

impl Default for Config {
    fn default() -> Self {
        Self::new()
    }
}

/// A job that runs on a small machine must not be refused on a large one.
fn default_parallelism(program: &Program, job_maximum: Option<usize>) -> usize {
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    (program.topology.iter())
        .filter(|(_, node)| node.options.parallelism.is_none())
        .filter_map(|(_, node)| node.options.max_parallelism.or(job_maximum))
        .fold(cores, usize::min)
        .max(1)
}
