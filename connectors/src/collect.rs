//! Records into memory.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use chainfuse_core::Result;
use chainfuse_core::Setup;
use chainfuse_core::connector::{Sink, SinkWriter};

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
#[must_use]
pub struct Collect<T>(Arc<Mutex<Vec<T>>>);

impl<T> Collect<T> {
    /// Removes the records that have arrived so far. Those of one subtask are in order.
    pub fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.records())
    }

    fn records(&self) -> MutexGuard<'_, Vec<T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T> Clone for Collect<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T: Send + 'static> Sink<T> for Collect<T> {
    type Writer = CollectWriter<T>;
    const NAME: &'static str = "collect";

    fn open(self, setup: &Setup) -> Result<CollectWriter<T>> {
        require_local("memory for `collect` to share", setup)?;
        Ok(CollectWriter { own: Vec::new(), shared: self })
    }
}

#[derive(Debug)]
pub struct CollectWriter<T> {
    own: Vec<T>,
    shared: Collect<T>,
}

impl<T: 'static> SinkWriter<T> for CollectWriter<T> {
    fn write(&mut self, record: T) -> Result<()> {
        self.own.push(record);
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        self.shared.records().append(&mut self.own);
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        self.flush()
    }
}
