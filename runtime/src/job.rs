//! A job that has been described and can be planned or run.

use std::fmt;

use chainfuse_core::plan::Plan;
use chainfuse_core::registry::JobOutcome;
use chainfuse_core::stream::Env;
use chainfuse_core::{Error, Program};

use crate::{Config, RunningJob, Summary, deploy};

/// A described job. It installs no signal handler and nothing else that is global.
///
/// ```
/// # use chainfuse::prelude::*;
/// let evens = collect();
/// let job = Job::build("evens", |env| {
///     env.source(iter(0..10)).filter(|n| n % 2 == 0).sink(evens.clone());
/// })?;
/// let summary = job.run(Config::new().parallelism(1))?;
/// assert_eq!(evens.take(), [0, 2, 4, 6, 8]);
/// assert_eq!((summary.records_in, summary.records_out), (10, 5));
/// # Ok::<(), chainfuse::Error>(())
/// ```
pub struct Job(Program);

impl Job {
    /// Describes a job by running `body`, which returns nothing or a `Result<(), E>`.
    pub fn build<R: JobOutcome>(name: &str, body: impl FnOnce(&Env) -> R) -> Result<Self, Error> {
        Program::describe(name, body).map(Self)
    }

    /// Plans the job, and refuses it if it breaks a rule of Flink's or one of its own hints.
    pub fn plan(&self, config: &Config) -> Result<Plan, Error> {
        Plan::new(self.0.topology.clone(), config.settings(&self.0))
    }

    /// Plans the job and starts all its subtasks.
    #[allow(clippy::needless_pass_by_value, reason = "a config is built for one run")]
    pub fn start(self, config: Config) -> Result<RunningJob, Error> {
        config.check()?;
        let plan = self.plan(&config)?;
        deploy::start(self.0, &plan.job_graph, &config)
    }

    /// Runs the job until its input ends or an operator fails.
    pub fn run(self, config: Config) -> Result<Summary, Error> {
        self.start(config)?.wait()
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job").field("name", &self.0.topology.name).finish_non_exhaustive()
    }
}
