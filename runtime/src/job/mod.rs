//! The public handles of a job: to plan, start, monitor and stop it.

mod batch;
mod monitor;
mod running;
mod sampler;
mod status;
mod summary;
mod supervisor;

use chainfuse_core::describe::Env;
use chainfuse_core::plan::{JobGraph, Plan};
use chainfuse_core::snapshot::StoredOperator;
use chainfuse_core::{Error, JobOutcome, Program};

use crate::Config;
use crate::admission::check_storable;
use crate::checkpoint::{Checkpoint, StateFate};
use crate::recovery::Start;
pub use monitor::Monitor;
pub use running::{RunningJob, Stopper};
pub use summary::Summary;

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
#[derive(derive_more::Debug)]
#[debug("Job {{ name: {:?}, .. }}", _0.topology.name)]
pub struct Job(Program);

impl Job {
    /// Describes a job by running `body`, which returns nothing or a `Result<(), E>`.
    pub fn build<R: JobOutcome>(name: &str, body: impl FnOnce(&Env) -> R) -> Result<Self, Error> {
        Program::describe(name, body).map(Self)
    }

    #[doc(hidden)]
    pub fn program(&self) -> &Program {
        &self.0
    }

    /// Plans the job, and refuses it if it breaks a rule of Flink's or one of its own hints.
    pub fn plan(&self, config: &Config) -> Result<Plan, Error> {
        config.plan(&self.0, None)
    }

    /// What would become of each state if the job started from `savepoint`. It decodes all that the
    /// job claims, and opens no operator. A job whose own state could not be stored is an error.
    pub fn check_from(
        &self,
        savepoint: &Checkpoint,
        config: &Config,
    ) -> Result<Vec<StateFate>, Error> {
        self.fates(&savepoint.operators, config)
    }

    /// Like [`check_from`](Self::check_from), for whatever a job with the plan `old` may have
    /// stored. It judges by the types alone, and where those cannot tell, the fate is
    /// [`Unknown`](crate::checkpoint::Fate::Unknown).
    ///
    /// ```
    /// # use chainfuse::prelude::*;
    /// let with_uid = |uid| {
    ///     Job::build("sums", |env| {
    ///         env.source(iter(0..10)).key_by(|n| n).reduce(|sum, n| *sum += n).uid(uid).sink(print());
    ///     })
    /// };
    /// let old = with_uid("sum")?.plan(&Config::new())?.job_graph;
    /// let fates = with_uid("total")?.check_against(&old, &Config::new())?;
    /// assert_eq!(fates[1].to_string(), r#"lost      `total` of operator `reduce` (uid "sum"): it is unclaimed"#);
    /// # Ok::<(), chainfuse::Error>(())
    /// ```
    pub fn check_against(&self, old: &JobGraph, config: &Config) -> Result<Vec<StateFate>, Error> {
        let stored: Vec<_> = old
            .operators()
            .map(|(vertex, operator)| StoredOperator::planned(vertex, operator))
            .collect();
        self.fates(&stored, config)
    }

    /// The plan by which the job would restore `savepoint`.
    #[doc(hidden)]
    pub fn plan_from(&self, savepoint: &Checkpoint, config: &Config) -> Result<JobGraph, Error> {
        let graph = Start::plan(&self.0, config, &savepoint.operators)?.graph;
        check_storable(&self.0, &graph).map(|()| graph)
    }

    fn fates(&self, stored: &[StoredOperator], config: &Config) -> Result<Vec<StateFate>, Error> {
        let Start { graph, claims, .. } = Start::plan(&self.0, config, stored)?;
        check_storable(&self.0, &graph).map(|()| claims.fates)
    }

    /// Plans the job, restores its state if `config` names any, and starts all its subtasks.
    pub fn start(self, config: Config) -> Result<RunningJob, Error> {
        RunningJob::start(self.0, config)
    }

    /// Runs the job until its input ends or an operator fails.
    pub fn run(self, config: Config) -> Result<Summary, Error> {
        self.start(config)?.wait()
    }
}
