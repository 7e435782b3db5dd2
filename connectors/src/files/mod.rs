//! The file source.
//!
//! A [`FileSource`] lists the files and cuts them into [splits](split). Each subtask's [`reader`]
//! opens one split after another, or [`merge`]s them by event time, and gets a [`cursor`] for each
//! from the format. The text formats
//! read through an [`input`] that decompresses and decodes. On a restore, [`resume`] compares the
//! splits with the files as they are now. With `.watch(..)`, [`watch`] follows files as they
//! change. It builds on a file's [`stat`] and [`fingerprint`], stores them in a split as its
//! [`tracking`], and has cursors read through a [`view`]. In object storage, [`objects`] does the listing and
//! [`object_watch`] the watching.

mod cells;
mod checksum;
mod columns;
mod compression;
mod csv;
mod cursor;
mod cutting;
mod discover;
mod fingerprint;
mod hive;
mod input;
mod interleave;
mod json;
mod landmark;
mod lane;
mod merge;
mod object_watch;
mod objects;
mod options;
#[cfg(feature = "parquet")]
mod parquet;
mod peek;
mod preemption;
mod reader;
mod resume;
mod seek_point;
mod source;
mod split;
mod stat;
mod text;
mod tracking;
mod view;
mod watch;
mod zstd;

use std::path::PathBuf;

use chainfuse_core::location;
#[cfg(any(feature = "avro", feature = "postgres"))]
pub use columns::is_alike;
pub use csv::first_record;
#[cfg(feature = "kafka")]
pub use json::Parser as JsonParser;
pub use source::FileSource;

/// A source of the files at `path`, which is a file, a folder or a glob such as `logs/**/*.txt`.
///
/// The path is local, or a `file:///` URI. Any other URI is refused.
///
/// A folder is read with its subfolders, in the order of the names. As in Flink, names in it that
/// start with `.` or `_` are skipped. Text in a `.gz` or `.zst` file is decompressed.
///
/// The files are listed whenever the job starts. A restore also reads new files and appended lines;
/// if the job had finished, it names them and fails instead. It also fails if the part of a file
/// that had been read has changed.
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
