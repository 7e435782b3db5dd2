//! Files as sources.

mod csv;
mod discover;
mod reader;
mod split;
mod text;

use std::path::PathBuf;

pub use self::csv::FileCsv;
use chainfuse_core::Record;
pub use text::FileLines;

use crate::lines;

/// The files at `path`, which is a file, a folder or a glob such as `logs/**/*.txt`.
///
/// A folder is read with its subfolders, in the order of the names. As in Flink, names in it that
/// start with `.` or `_` are skipped. The files are listed when the job first starts, and a restore
/// fails if what had been read of one has changed.
///
/// ```
/// # use chainfuse::prelude::*;
/// #[job]
/// fn errors(env: &Env) {
///     env.source(files("logs/*.log").lines()).filter(|line| line.contains("ERROR")).sink(print());
/// }
/// ```
pub fn files(path: impl Into<PathBuf>) -> Files {
    Files { path: path.into() }
}

/// Files whose format is still to be chosen. See [`files`].
#[derive(Debug, Clone)]
#[must_use]
pub struct Files {
    path: PathBuf,
}

impl Files {
    /// Reads them as UTF-8 text, a line to a record. A large file is read by several subtasks.
    pub fn lines(self) -> FileLines {
        FileLines::new(self, lines::text)
    }

    /// Reads them as JSON Lines: each line that is not blank holds one `T`.
    pub fn json_lines<T: Record>(self) -> FileLines<T> {
        FileLines::new(self, lines::json)
    }

    /// Reads them as CSV with a header, whose names are the fields of `T`. Each file is read by one
    /// subtask.
    pub fn csv<T: Record>(self) -> FileCsv<T> {
        FileCsv::new(self)
    }
}
