//! A job whose tasks have started.

use std::future::poll_fn;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use chainfuse_core::plan::Mode;
use chainfuse_core::task::Ending;
use chainfuse_core::{Error, Program};
use derive_where::derive_where;

use super::monitor::Monitor;
use super::sampler::sample;
use super::status::Status;
use super::supervisor::Supervisor;
use crate::admission::{check_paths, check_recoverable, check_uids};
use crate::checkpoint::{Archive, storage_at};
use crate::local::stages::Stages;
use crate::recovery::Recovery;
use crate::{Config, Summary};

/// A job that has been started. Dropping it cancels the job and waits for its operators to close.
///
/// ```
/// # use chainfuse::prelude::*;
/// let running = Job::build("count", |env| {
///     env.source(iter(0_u64..)).for_each(drop);
/// })?
/// .start(Config::new())?;
/// running.stopper().stop();
/// assert!(running.wait()?.stopped);
/// # Ok::<(), chainfuse::Error>(())
/// ```
#[derive(derive_more::Debug)]
#[must_use = "dropping a running job cancels it"]
#[debug("RunningJob {{ progress: {:?}, .. }}", self.progress())]
pub struct RunningJob {
    status: Arc<Status>,
    /// `None` once the thread has been joined.
    supervisor: Option<JoinHandle<()>>,
    /// Started by the first [`monitor`](Self::monitor). It holds `None` if the thread could not
    /// start.
    sampler: OnceLock<Option<JoinHandle<()>>>,
}

/// What the supervisor does on its thread.
type Work = dyn FnOnce(&mut Supervisor) -> Result<(), Error> + Send;

impl RunningJob {
    pub(crate) fn start(program: Program, config: Config) -> Result<Self, Error> {
        config.check(&program)?;
        config.check_paths()?;
        check_paths(&program, chainfuse_objects::require_served)?;
        if config.is_checkpointed() {
            check_recoverable(&program, &config.plan(&program, None)?.job_graph, &config)?;
        }
        let spill = crate::spill::open(config.state_memory, config.state_dir.as_deref())?;
        let mut recovery = Recovery::open(&config)?;
        let start = recovery.first_start(&program, &config)?;
        let savepoint = config.savepoint.clone().map(savepoint_in).transpose()?;
        let uid_check = check_uids(&program, &start.graph, &config);
        let mode = start.graph.mode();
        let status = Arc::new(Status::new(savepoint, uid_check, recovery.is_periodic(), mode));
        let supervisor =
            Supervisor { program, config, recovery, spill, status: Arc::clone(&status) };
        let work: Box<Work> = match mode {
            Mode::Streaming => {
                let first = supervisor.deploy(start)?;
                Box::new(|supervisor| supervisor.run_with_restarts(first))
            }
            Mode::Batch => {
                let Supervisor { program, config, recovery, spill, .. } = &supervisor;
                let mut stages = Stages::new(program, start, config, recovery.lineage, spill)?;
                let first = supervisor.deploy_stage(&mut stages)?;
                Box::new(|supervisor| supervisor.run_stages(stages, first))
            }
        };
        let thread = thread::Builder::new().name("job supervisor".to_owned());
        let supervisor = thread.spawn(move || supervisor.run(work)).map_err(|error| {
            status.cancel();
            Error::setup(format!("cannot start a thread: {error}"))
        })?;
        Ok(Self { status, supervisor: Some(supervisor), sampler: OnceLock::new() })
    }

    /// A handle with which any thread can stop the job.
    pub fn stopper(&self) -> Stopper {
        Stopper(Arc::clone(&self.status))
    }

    /// A handle with which any thread can read the job's metrics.
    ///
    /// Records are always counted. Times are sampled, and state is counted twice a second, by a
    /// thread that the first call starts.
    pub fn monitor(&self) -> Monitor {
        self.sampler.get_or_init(|| {
            let (status, thread) = (Arc::clone(&self.status), thread::Builder::new());
            let started = thread.name("job sampler".to_owned()).spawn(move || sample(&status));
            started.inspect_err(|error| tracing::warn!("cannot measure times: {error}")).ok()
        });
        Monitor(Arc::clone(&self.status))
    }

    /// The counts so far.
    pub fn progress(&self) -> Summary {
        self.status.summary()
    }

    /// Waits at most `timeout`, and returns whether the job has ended or failed by then.
    pub fn ends_within(&self, timeout: Duration) -> bool {
        self.status.ends_within(timeout)
    }

    /// Waits until the job has ended, been stopped or failed, and returns its first error.
    ///
    /// Every operator that was opened has been closed by then, and every thread has ended. The
    /// exception is a thread that is blocked inside a source, which closes when it wakes.
    pub fn wait(mut self) -> Result<Summary, Error> {
        self.outcome()
    }

    /// [`wait`](Self::wait) for async code, on any executor. The future may be dropped and asked for
    /// again, as in a `select!`.
    pub async fn finished(&mut self) -> Result<Summary, Error> {
        poll_fn(|context| self.status.poll_end(context.waker())).await;
        self.outcome()
    }

    /// [`Stopper::stop_with_savepoint`], and then [`finished`](Self::finished).
    pub async fn stop_with_savepoint(
        &mut self,
        folder: impl Into<PathBuf>,
    ) -> Result<Summary, Error> {
        self.stopper().stop_with_savepoint(folder)?;
        self.finished().await
    }

    fn outcome(&mut self) -> Result<Summary, Error> {
        self.join();
        self.status.take_error().map_or_else(|| Ok(self.progress()), Err)
    }

    fn join(&mut self) {
        // The results can be ignored: the supervisor catches its own panics and reports them in
        // `status`.
        _ = self.supervisor.take().map(JoinHandle::join);
        _ = self.sampler.take().flatten().map(JoinHandle::join);
    }
}

fn savepoint_in(folder: PathBuf) -> Result<Archive, Error> {
    Archive::open(storage_at(folder))
}

impl Drop for RunningJob {
    fn drop(&mut self) {
        self.status.cancel();
        self.join();
    }
}

/// Stops a [`RunningJob`] from any thread.
#[derive(Clone)]
#[derive_where(Debug)]
#[derive_where(skip_inner)]
pub struct Stopper(Arc<Status>);

impl Stopper {
    /// Has the sources stop reading, and returns at once.
    ///
    /// What they have read still reaches the sinks, and a last checkpoint follows. Stopping is not
    /// ending: open windows do not fire, and `#[finish]` is not called.
    ///
    /// A job in batch mode has no point to stop at, so it is [interrupted](Self::interrupt) and publishes nothing.
    pub fn stop(&self) {
        self.0.stop(Ending::Stop);
    }

    /// Does what the command line does on Ctrl-C: it [stops](Self::stop) the job, unless that would
    /// publish a part of a result which no later run could complete.
    ///
    /// So a job with no checkpoints and no savepoint, whose sources are all
    /// [bounded](chainfuse_core::connector::SourceReader::is_bounded), fails and publishes nothing.
    ///
    /// ```
    /// # use chainfuse::{ErrorKind, prelude::*};
    /// let running = Job::build("count", |env| {
    ///     env.source(iter(0..u64::MAX)).for_each(drop);
    /// })?
    /// .start(Config::new())?;
    /// running.stopper().interrupt();
    /// assert_eq!(running.wait().unwrap_err().kind(), ErrorKind::Interrupted);
    /// # Ok::<(), chainfuse::Error>(())
    /// ```
    pub fn interrupt(&self) {
        self.0.interrupt();
    }

    /// Stops as if the input had ended here, so that every window and event-time timer fires.
    ///
    /// A run that continues from there starts those windows anew.
    pub fn drain(&self) {
        self.0.stop(Ending::Finish);
    }

    /// [Stops](Self::stop), and has the last checkpoint copied into `folder`.
    ///
    /// If that folder cannot be used, or state has no uid, the job goes on. It is also an error if
    /// the job has ended.
    pub fn stop_with_savepoint(&self, folder: impl Into<PathBuf>) -> Result<(), Error> {
        if self.0.mode == Mode::Batch {
            return Err(Error::setup(
                "batch mode writes a savepoint only at its end\nhelp: start the job with `--savepoint`",
            ));
        }
        self.0.uid_check.clone().map_err(Error::setup)?;
        if !self.0.ask_for_savepoint(savepoint_in(folder.into())?) {
            return Err(Error::setup("the job has ended, so it can write no savepoint"));
        }
        self.stop();
        Ok(())
    }
}
