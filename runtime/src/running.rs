//! A job whose tasks have started.

use std::fmt;
use std::future::poll_fn;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Poll, Waker};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use chainfuse_core::plan::NodeKind;
use chainfuse_core::{Error, Program};

use crate::Summary;
use crate::control::Control;
use crate::host::TaskView;

/// How long a failed job waits for a task that is blocked inside its source.
const PATIENCE: Duration = Duration::from_secs(1);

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
#[must_use = "dropping a running job cancels it"]
pub struct RunningJob {
    control: Arc<Control>,
    tasks: Vec<Arc<TaskView>>,
    /// Until they have been joined, or handed to the `watcher` that joins them for async code.
    threads: Option<Threads>,
    watcher: Option<JoinHandle<()>>,
    /// Whether the watcher is done, and whom it then wakes.
    ended: Arc<Mutex<(bool, Waker)>>,
    started: Instant,
    /// Outlives the tasks, so that it is dropped in its own order rather than by recursion.
    _program: Program,
}

impl RunningJob {
    pub(crate) fn new(
        program: Program,
        control: Arc<Control>,
        tasks: Vec<Arc<TaskView>>,
        handles: Vec<Option<JoinHandle<()>>>,
        started: Instant,
    ) -> Self {
        let threads =
            Some(Threads { handles, control: Arc::clone(&control), tasks: tasks.clone() });
        let ended = Arc::new(Mutex::new((false, Waker::noop().clone())));
        Self { control, tasks, threads, watcher: None, ended, started, _program: program }
    }

    /// A handle with which any thread can stop the job.
    pub fn stopper(&self) -> Stopper {
        Stopper(Arc::clone(&self.control))
    }

    /// The counts so far.
    pub fn progress(&self) -> Summary {
        let mut summary = Summary::new(self.started.elapsed(), self.control.is_stopping());
        for operator in self.tasks.iter().flat_map(|task| task.operators.values()) {
            match operator.config.kind {
                NodeKind::Source => summary.records_in += operator.meter.records_out(),
                NodeKind::Sink => summary.records_out += operator.meter.records_in(),
                NodeKind::Operator => summary.late_records += operator.meter.late_records(),
            }
        }
        summary
    }

    /// Waits at most `timeout`, and returns whether the job has ended or failed by then.
    pub fn ends_within(&self, timeout: Duration) -> bool {
        self.control.tasks_left_after(timeout).is_empty() || self.control.flow().is_err()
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
        if let Some(threads) = self.threads.take() {
            let ended = Arc::clone(&self.ended);
            let waiting = thread::Builder::new().name("job watcher".to_owned()).spawn(move || {
                threads.join();
                let mut ended = ended.lock().unwrap_or_else(PoisonError::into_inner);
                ended.0 = true;
                ended.1.wake_by_ref();
            });
            self.watcher = Some(waiting.map_err(Error::setup)?);
        }
        poll_fn(|context| {
            let mut ended = self.ended.lock().unwrap_or_else(PoisonError::into_inner);
            ended.1.clone_from(context.waker());
            if ended.0 || self.watcher.is_none() { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
        self.outcome()
    }

    fn outcome(&mut self) -> Result<Summary, Error> {
        self.join();
        match self.control.take_error() {
            Some(error) => Err(error),
            None if self.control.flow().is_err() => {
                Err(Error::setup("the job has failed, as was reported before"))
            }
            None => Ok(self.progress()),
        }
    }

    fn join(&mut self) {
        if let Some(threads) = self.threads.take() {
            threads.join();
        }
        _ = self.watcher.take().map(JoinHandle::join);
    }
}

/// The threads of a job, by task.
struct Threads {
    handles: Vec<Option<JoinHandle<()>>>,
    control: Arc<Control>,
    tasks: Vec<Arc<TaskView>>,
}

impl Threads {
    fn join(mut self) {
        let blocked = loop {
            let cancelled = self.control.flow().is_err();
            let left = self.control.tasks_left_after(PATIENCE);
            if left.iter().all(|&task| cancelled && self.tasks[task].is_in_source()) {
                break left;
            }
        };
        for task in blocked {
            self.handles[task] = None;
        }
        for thread in self.handles.into_iter().flatten() {
            // A task catches the panics of its operators.
            _ = thread.join();
        }
    }
}

impl Drop for RunningJob {
    fn drop(&mut self) {
        self.control.cancel();
        self.join();
    }
}

impl fmt::Debug for RunningJob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunningJob").field("progress", &self.progress()).finish_non_exhaustive()
    }
}

/// Stops a [`RunningJob`] from any thread.
#[derive(Clone)]
pub struct Stopper(Arc<Control>);

impl Stopper {
    /// Has the sources stop reading, and returns at once.
    ///
    /// What they have read still reaches the sinks. Stopping is not ending: open windows do not
    /// fire, and `#[finish]` is not called.
    pub fn stop(&self) {
        self.0.stop();
    }
}

impl fmt::Debug for Stopper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stopper").finish_non_exhaustive()
    }
}
