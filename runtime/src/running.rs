//! A job whose tasks have started.

use std::fmt;
use std::sync::Arc;
use std::thread::JoinHandle;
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
    /// By task.
    threads: Vec<Option<JoinHandle<()>>>,
    started: Instant,
    /// Outlives the tasks, so that it is dropped in its own order rather than by recursion.
    _program: Program,
}

impl RunningJob {
    pub(crate) fn new(program: Program, control: &Arc<Control>, tasks: Vec<Arc<TaskView>>) -> Self {
        let control = Arc::clone(control);
        Self { control, tasks, threads: Vec::new(), started: Instant::now(), _program: program }
    }

    pub(crate) fn add_thread(&mut self, thread: Option<JoinHandle<()>>) {
        self.threads.push(thread);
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
        self.join();
        self.control.take_error().map_or_else(|| Ok(self.progress()), Err)
    }

    fn join(&mut self) {
        if self.threads.is_empty() {
            return;
        }
        let blocked = loop {
            let cancelled = self.control.flow().is_err();
            let left = self.control.tasks_left_after(PATIENCE);
            if left.iter().all(|&task| cancelled && self.tasks[task].is_in_source()) {
                break left;
            }
        };
        for task in blocked {
            self.threads[task] = None;
        }
        for thread in self.threads.drain(..).flatten() {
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
