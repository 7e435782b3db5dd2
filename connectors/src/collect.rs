//! A sink that collects records in memory, for tests and small results.

use std::sync::Arc;

use chainfuse_core::Result;
use chainfuse_core::Setup;
use chainfuse_core::connector::{Sink, SinkWriter};
use derive_where::derive_where;
use parking_lot::{Mutex, MutexGuard};

use crate::local::require_local;

/// A sink that keeps its records in memory. Give the job a clone, and take them from the original.
///
/// ```
/// # use chainfuse::prelude::*;
/// let squares = collect();
/// Job::build("squares", |env| {
///     env.source(iter(1..=3)).map(|n| n * n).sink(squares.clone());
/// })?
/// .run(Config::new().parallelism(1))?;
/// assert_eq!(squares.take(), [1, 4, 9]);
/// # Ok::<(), chainfuse::Error>(())
/// ```
pub fn collect<T>() -> Collect<T> {
    Collect(Arc::default())
}

/// The sink that [`collect`] returns. Its clones share their records.
#[derive(Debug)]
#[derive_where(Clone)]
#[must_use]
pub struct Collect<T>(Arc<Mutex<Vec<T>>>);

impl<T> Collect<T> {
    /// Removes and returns the records that have arrived so far. Each subtask's records are in
    /// order.
    pub fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.records())
    }

    // Not `parking_lot`, whose mutex would stop this public type from being `UnwindSafe`.
    fn records(&self) -> MutexGuard<'_, Vec<T>> {
        self.0.lock()
    }
}

impl<T: Send + 'static> Sink<T> for Collect<T> {
    type Writer = CollectWriter<T>;
    const NAME: &'static str = "collect";

    fn open(self, setup: &Setup) -> Result<CollectWriter<T>> {
        require_local("memory for `collect` to share", setup)?;
        Ok(CollectWriter { buffer: Vec::new(), shared: self })
    }
}

/// Buffers one subtask's records, so that the shared lock is taken only at a flush.
#[derive(Debug)]
pub struct CollectWriter<T> {
    buffer: Vec<T>,
    shared: Collect<T>,
}

impl<T: 'static> SinkWriter<T> for CollectWriter<T> {
    fn write(&mut self, record: T) -> Result<()> {
        self.buffer.push(record);
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        self.shared.records().append(&mut self.buffer);
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        self.flush()
    }
}
