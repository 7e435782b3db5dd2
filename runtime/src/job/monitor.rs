//! The handle that reads a job's metrics.

use std::sync::Arc;

use derive_where::derive_where;

use super::status::Status;
use crate::metrics::JobMetrics;

/// Reads the metrics of a [`RunningJob`](crate::RunningJob) from any thread, also after its end.
///
/// ```
/// # use chainfuse::prelude::*;
/// let running = Job::build("evens", |env| {
///     env.source(iter(0..10)).filter(|n| n % 2 == 0).name("even").for_each(drop);
/// })?
/// .start(Config::new().parallelism(1))?;
/// let monitor = running.monitor();
/// running.wait()?;
/// let even = &monitor.metrics().operators[1];
/// assert_eq!((&*even.name, even.records_in, even.records_out), ("even", 10, 5));
/// # Ok::<(), chainfuse::Error>(())
/// ```
#[derive(Clone)]
#[derive_where(Debug)]
#[derive_where(skip_inner)]
pub struct Monitor(pub(crate) Arc<Status>);

impl Monitor {
    /// The figures as they are now. Reading them makes no task wait.
    pub fn metrics(&self) -> JobMetrics {
        let (mut metrics, threads) = self.0.metrics();
        metrics.add_tasks(threads.iter().flatten().map(|task| &**task).collect());
        metrics
    }
}
