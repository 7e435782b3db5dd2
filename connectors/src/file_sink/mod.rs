//! The file sink, which is exactly-once by a two-phase commit.
//!
//! Each subtask's [`writer`] appends to hidden [`part`] files, syncs them at a barrier, and renames
//! them when the checkpoint completes. After a crash, [`restore`] finishes that commit. A format
//! supplies only an [encoder](encode).

mod csv;
mod encode;
mod folder;
mod lock;
#[cfg(feature = "parquet")]
mod parquet;
mod part;
mod partition;
mod restore;
mod staging;
mod write_behind;
mod writer;

use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use chainfuse_core::location;
use derive_where::derive_where;
use serde::Serialize;

use crate::formats::{Csv, JsonLines, Lines, Text};
use crate::formula::Formulas;
use crate::json::NonFinite;
use encode::Options;

/// Files in `folder`, in which each record appears exactly once, whenever the job crashes.
///
/// Each subtask writes files of its own, whose names start with a dot until they are published.
/// They are published at every checkpoint, and when the job ends or stops. A published file never
/// changes.
///
/// A job that starts afresh refuses a folder that holds the output of another run, unless the sink
/// is told to [`append`](FileSink::append) or to [`overwrite`](FileSink::overwrite).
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
    OutputFolder(location::resolve(folder))
}

/// A file sink whose format is still to be chosen. See [`file_sink`].
#[derive(Debug, Clone)]
#[must_use]
pub struct OutputFolder(PathBuf);

impl OutputFolder {
    /// Writes one JSON value a line, to `.jsonl` files.
    pub fn json_lines<T: Serialize>(self) -> FileSink<T, JsonLines> {
        self.into_sink()
    }

    /// Writes `.csv` files, each with a header if `T` has named fields.
    pub fn csv<T: Serialize>(self) -> FileSink<T, Csv> {
        self.into_sink()
    }

    /// Writes each record as it is displayed and then a line feed, to `.txt` files.
    pub fn lines<T: Display>(self) -> FileSink<T, Lines> {
        self.into_sink()
    }

    /// Writes `.parquet` files whose columns are the fields of `T`. Every checkpoint closes them.
    #[cfg(feature = "parquet")]
    pub fn parquet<T: chainfuse_core::Record>(self) -> FileSink<T, crate::formats::Parquet> {
        self.into_sink()
    }

    fn into_sink<T, F>(self) -> FileSink<T, F> {
        FileSink {
            folder: self.0,
            options: Options::default(),
            partition: None,
            roll_at_bytes: None,
            roll_after: None,
            mode: SaveMode::Refuse,
            assume_published: false,
            format: PhantomData,
        }
    }
}

/// Writes records `T` to files in the [format](crate::formats) `F`. See [`file_sink`].
#[derive_where(Clone)]
#[must_use]
pub struct FileSink<T, F> {
    folder: PathBuf,
    options: Options,
    partition: Option<Arc<PartitionFn<T>>>,
    roll_at_bytes: Option<u64>,
    roll_after: Option<Duration>,
    mode: SaveMode,
    assume_published: bool,
    format: PhantomData<fn() -> F>,
}

/// What a job that starts afresh does about the output of other runs.
#[derive(Clone, Copy, PartialEq, Eq)]
enum SaveMode {
    Refuse,
    Append,
    Overwrite,
}

type PartitionFn<T> = dyn Fn(&T) -> String + Send + Sync;

impl<T, F> FileSink<T, F> {
    /// Puts each record into the subfolder that `name` gives, such as `year=2024/month=05`.
    ///
    /// No name leads out of the folder or hides a file. A leading `.` or `_`, control characters
    /// and `%\:*?"<>|` are written as `%2E` and so on, and empty levels are left out.
    pub fn partition_by(self, name: impl Fn(&T) -> String + Send + Sync + 'static) -> Self {
        Self { partition: Some(Arc::new(name)), ..self }
    }

    /// Closes a file when it has `bytes`, to be published at the next checkpoint. In a text format,
    /// the file stays open across checkpoints until then.
    pub fn roll_at_bytes(self, bytes: u64) -> Self {
        Self { roll_at_bytes: Some(bytes), ..self }
    }

    /// Adds this run's files to those that other runs have published in the folder.
    ///
    /// ```
    /// # use chainfuse::prelude::*;
    /// #[job]
    /// fn journal(env: &Env) {
    ///     env.source(stdin_text()).sink(file_sink("journal").lines().append());
    /// }
    /// ```
    pub fn append(self) -> Self {
        Self { mode: SaveMode::Append, ..self }
    }

    /// Replaces the files that earlier runs have published in the folder, in every format and
    /// partition. Other files stay.
    ///
    /// The old files are removed just after this run has published its first file, or when it ends
    /// or stops without one. A run that fails earlier leaves them as they are. A job that continues
    /// from a checkpoint or a savepoint keeps what it has published itself.
    ///
    /// ```
    /// # use chainfuse::prelude::*;
    /// #[job]
    /// fn report(env: &Env) {
    ///     env.source(files("in").lines()).sink(file_sink("report").lines().overwrite());
    /// }
    /// ```
    pub fn overwrite(self) -> Self {
        Self { mode: SaveMode::Overwrite, ..self }
    }

    /// Lets a restore go on without a file that its checkpoint needs, as if that had been published
    /// and then taken away. If it was not, its records are lost.
    ///
    /// Without this, such a restore fails unless the file is known to have been published.
    ///
    /// ```
    /// # use chainfuse::prelude::*;
    /// #[job]
    /// fn spool(env: &Env) {
    ///     let outbox = file_sink("outbox").lines().assume_published();
    ///     env.source(files("in").lines()).uid("in").sink(outbox).uid("outbox");
    /// }
    /// ```
    pub fn assume_published(self) -> Self {
        Self { assume_published: true, ..self }
    }
}

impl<T, F: Text> FileSink<T, F> {
    /// Keeps a file open until the first checkpoint at which it is `age` old, or until it rolls by
    /// size.
    pub fn roll_after(self, age: Duration) -> Self {
        Self { roll_after: Some(age), ..self }
    }
}

impl<T> FileSink<T, Csv> {
    /// Puts `'` before text that a spreadsheet would run as a formula: what starts with `=`, `+`,
    /// `-` or `@` and is no number, or with a tab or a line ending. This is the default.
    ///
    /// The file source takes the mark off again, as long as the file keeps its name.
    pub fn escape_formulas(mut self) -> Self {
        self.options.formulas = Formulas::Escaped;
        self
    }

    /// Writes all text as it is, to `.raw.csv` files, for other programs that would take the mark
    /// of [`escape_formulas`](Self::escape_formulas) for part of it.
    ///
    /// ```
    /// # use chainfuse::prelude::*;
    /// #[job]
    /// fn export(env: &Env) {
    ///     env.source(iter([(1, "+49 30 1234".to_owned())])).sink(file_sink("phones").csv().raw_formulas());
    /// }
    /// ```
    pub fn raw_formulas(mut self) -> Self {
        self.options.formulas = Formulas::Raw;
        self
    }
}

impl<T> FileSink<T, JsonLines> {
    /// Writes NaN and the infinities in this way. Without this they fail the job.
    pub fn non_finite(mut self, spelling: NonFinite) -> Self {
        self.options.json.non_finite = Some(spelling);
        self
    }
}

impl<T, F> fmt::Debug for FileSink<T, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FileSink").field("folder", &self.folder).finish_non_exhaustive()
    }
}
