//! Files as an exactly-once sink.

mod format;
mod part;
mod partition;
mod writer;

use std::fmt::{self, Display};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use chainfuse_core::Result;
use chainfuse_core::connector::{Sink, TwoPhase};
use chainfuse_core::operator::Setup;
use serde::Serialize;

use format::Format;
use writer::FileWriter;

/// Files in `folder`, in which each record appears exactly once, whenever the job crashes.
///
/// Each subtask writes files of its own, whose names start with a dot until they are published. They
/// are published at every checkpoint, and when the job ends or stops. A published file never changes.
///
/// ```
/// # use chainfuse::prelude::*;
/// #[derive(Serialize, Deserialize)]
/// struct Sale {
///     day: String,
///     cents: u64,
/// }
///
/// #[job]
/// fn archive(env: &Env) {
///     let lake = file_sink("lake").csv::<Sale>().partition_by(|sale| format!("day={}", sale.day));
///     env.source(files("sales").json_lines()).uid("sales").sink(lake).uid("lake");
/// }
/// ```
pub fn file_sink(folder: impl Into<PathBuf>) -> OutputFolder {
    OutputFolder(folder.into())
}

/// A file sink whose format is still to be chosen. See [`file_sink`].
#[derive(Debug, Clone)]
#[must_use]
pub struct OutputFolder(PathBuf);

impl OutputFolder {
    /// Writes one JSON value a line, to `.jsonl` files.
    pub fn json_lines<T: Serialize>(self) -> FileSink<T> {
        self.with(Format::json_lines())
    }

    /// Writes `.csv` files, each with a header if `T` has named fields.
    pub fn csv<T: Serialize>(self) -> FileSink<T> {
        self.with(Format::csv())
    }

    /// Writes each record as it is displayed and then a line feed, to `.txt` files.
    pub fn lines<T: Display>(self) -> FileSink<T> {
        self.with(Format::lines())
    }

    fn with<T>(self, format: Format<T>) -> FileSink<T> {
        FileSink { folder: self.0, format, partition: None, roll_at_bytes: None, roll_after: None }
    }
}

/// The sink that [`file_sink`] leads to.
#[must_use]
pub struct FileSink<T> {
    folder: PathBuf,
    format: Format<T>,
    partition: Option<Arc<Partition<T>>>,
    roll_at_bytes: Option<u64>,
    roll_after: Option<Duration>,
}

type Partition<T> = dyn Fn(&T) -> String + Send + Sync;

impl<T> FileSink<T> {
    /// Puts each record into the subfolder that `name` gives, such as `year=2024/month=05`.
    ///
    /// No name leads out of the folder or hides a file. A leading `.` or `_`, control characters and
    /// `%\:*?"<>|` are written as `%2E` and so on, and empty levels are left out.
    pub fn partition_by(self, name: impl Fn(&T) -> String + Send + Sync + 'static) -> Self {
        Self { partition: Some(Arc::new(name)), ..self }
    }

    /// Keeps a file open across checkpoints until it has `bytes`. It is published at the next one.
    pub fn roll_at_bytes(self, bytes: u64) -> Self {
        Self { roll_at_bytes: Some(bytes), ..self }
    }

    /// Keeps a file open until the first checkpoint at which it is `age` old, or until it rolls by size.
    pub fn roll_after(self, age: Duration) -> Self {
        Self { roll_after: Some(age), ..self }
    }
}

impl<T: 'static> Sink<T> for FileSink<T> {
    type Writer = TwoPhase<FileWriter<T>, T>;
    const NAME: &'static str = "file_sink";

    fn open(self, setup: &Setup) -> Result<Self::Writer> {
        Ok(TwoPhase::new(FileWriter::open(self, setup)?, setup))
    }
}

impl<T> Clone for FileSink<T> {
    fn clone(&self) -> Self {
        let format = Format { ..self.format };
        Self { folder: self.folder.clone(), format, partition: self.partition.clone(), ..*self }
    }
}

impl<T> fmt::Debug for FileSink<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FileSink").field("folder", &self.folder).finish_non_exhaustive()
    }
}
