//! Files as sources.
//!
//! A [`FileSource`] lists splits, and a reader opens one after another. The format gives it a
//! cursor for each, and the text formats get their bytes from an input that decompresses and decodes.

mod bookmark;
mod cells;
mod columns;
mod csv;
mod cursor;
mod discover;
mod hive;
mod input;
mod json;
#[cfg(feature = "parquet")]
mod parquet;
mod peek;
mod reader;
mod resume;
mod source;
mod split;
mod text;
mod watch;
mod zstd;

use std::path::PathBuf;

#[cfg(feature = "parquet")]
pub(crate) use cells::significand;
use chainfuse_core::{Record, location};
pub use csv::{NESTING, first_record};
#[cfg(feature = "parquet")]
pub(crate) use cursor::excerpt;
pub use source::FileSource;

use crate::formats::{Csv, JsonLines, Lines};

/// The files at `path`, which is a file, a folder or a glob such as `logs/**/*.txt`.
///
/// It is local, or a `file:///` URI. Any other URI is refused.
///
/// A folder is read with its subfolders, in the order of the names. As in Flink, names in it that
/// start with `.` or `_` are skipped. Text in a `.gz` or `.zst` file is decompressed.
///
/// The files are listed whenever the job starts. A restore reads those that are new and the lines
/// that were appended, or names them and fails if the job had finished. It also fails if what had been
/// read of a file has changed.
///
/// ```
/// # use chainfuse::prelude::*;
/// #[job]
/// fn errors(env: &Env) {
///     env.source(files("logs/*.log").lines()).filter(|line| line.contains("ERROR")).sink(print());
/// }
/// ```
pub fn files(path: impl Into<PathBuf>) -> Files {
    Files { path: location::resolve(path) }
}

/// Files whose format is still to be chosen. See [`files`].
#[derive(Debug, Clone)]
#[must_use]
pub struct Files {
    path: PathBuf,
}

impl Files {
    /// Reads them as text, a line to a record.
    pub fn lines(self) -> FileSource<String, Lines> {
        FileSource::new(self)
    }

    /// Reads them as JSON Lines: each line that is not blank holds one `T`. A file of pretty-printed
    /// documents, or with an array of records, is read too, one record at a time.
    pub fn json_lines<T: Record>(self) -> FileSource<T, JsonLines> {
        FileSource::new(self)
    }

    /// Reads them as CSV. The header names the fields of `T`, whatever the case and the spaces. The
    /// separator, and any title rows above the header, are found from those names.
    ///
    /// ```
    /// # use chainfuse::prelude::*;
    /// #[derive(Serialize, Deserialize)]
    /// struct Reading {
    ///     taken_at: Timestamp,
    ///     level: Option<f64>,
    /// }
    ///
    /// let exported = files("levels.csv").csv::<Reading>().decimal_comma();
    /// let readings = exported.encoding("windows-1252").time_zone("Europe/Paris");
    /// ```
    pub fn csv<T: Record>(self) -> FileSource<T, Csv> {
        FileSource::new(self)
    }

    /// Reads them as Parquet. Only the columns that name a field of `T` are read.
    #[cfg(feature = "parquet")]
    pub fn parquet<T: Record>(self) -> FileSource<T, crate::formats::Parquet> {
        FileSource::new(self)
    }
}
