//! CSV files, a row to a record.

use std::fmt;
use std::io::{self, Read, Seek, SeekFrom};
use std::marker::PhantomData;
use std::path::PathBuf;

use chainfuse_core::connector::{Progress, Source, SourceOutput};
use chainfuse_core::operator::Setup;
use chainfuse_core::{BoxError, Record, Result};
use csv::{ErrorKind, StringRecord};

use super::Files;
use super::discover::{Found, cannot_read};
use super::reader::{Cursor, FileReader};
use super::split::{FileSplit, WatchedFile};
use crate::lines::MAX_LINE_BYTES;

/// The source that [`Files::csv`] returns.
#[must_use]
pub struct FileCsv<T>(Files, PhantomData<fn() -> T>);

impl<T> FileCsv<T> {
    pub(super) fn new(files: Files) -> Self {
        Self(files, PhantomData)
    }
}

impl<T> Clone for FileCsv<T> {
    fn clone(&self) -> Self {
        Self::new(self.0.clone())
    }
}

impl<T> fmt::Debug for FileCsv<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("FileCsv").field(&self.0).finish()
    }
}

impl<T: Record> Source for FileCsv<T> {
    type Item = T;
    /// A whole file, since a quoted field may hide where rows start.
    type Split = FileSplit;
    type Reader = FileReader<T>;
    const NAME: &'static str = "files";

    fn splits(&self, _: usize) -> Result<Vec<FileSplit>> {
        let whole = |Found { path, length }| FileSplit::whole(path, length.is_some());
        Ok(self.0.discover()?.into_iter().map(whole).collect())
    }

    fn open(self, setup: &Setup) -> Result<FileReader<T>> {
        Ok(FileReader::new(self.0, setup, |path, split| Ok(Box::new(Table::open(path, split)?))))
    }
}

impl<T: Record> Cursor<T> for Table {
    fn poll(&mut self, out: &mut SourceOutput<T>) -> Result<Progress> {
        while let Some(record) = self.next_record()? {
            out.emit(record);
            if out.room() == 0 {
                return Ok(Progress::More);
            }
        }
        Ok(Progress::End)
    }

    fn advance(&self, split: &mut FileSplit) {
        (split.start, split.line) = (self.rows.position().byte(), self.rows.position().line());
        split.seen = Some(self.rows.get_ref().file.seen);
    }
}

/// One open file.
struct Table {
    path: PathBuf,
    rows: csv::Reader<Rationed>,
    header: StringRecord,
    row: StringRecord,
}

impl Table {
    fn open(path: PathBuf, split: &FileSplit) -> Result<Self> {
        let file = WatchedFile::open(&path, split.seen.unwrap_or_default())
            .map_err(|error| cannot_read(&path, error))?;
        let rows = csv::ReaderBuilder::new()
            .trim(csv::Trim::Headers)
            .from_reader(Rationed { file, left: MAX_LINE_BYTES });
        let mut this = Self { path, rows, header: StringRecord::new(), row: StringRecord::new() };
        this.header = this.rows.headers().cloned().map_err(|error| this.explain(&error, None))?;
        if split.start > 0 {
            let mut position = csv::Position::new();
            position.set_byte(split.start).set_line(split.line);
            this.rows.seek(position).map_err(|error| cannot_read(&this.path, error))?;
        }
        Ok(this)
    }

    fn next_record<T: Record>(&mut self) -> Result<Option<T>> {
        self.rows.get_mut().left = MAX_LINE_BYTES;
        let record = match self.rows.read_record(&mut self.row) {
            Ok(found) => found.then(|| self.row.deserialize(Some(&self.header))).transpose(),
            Err(error) => Err(error),
        };
        record.map_err(|error| self.explain(&error, self.first_failing_column::<T>(&error)))
    }

    /// The error of a field's own type names no column, so this reads ever more of the row until it
    /// comes again.
    fn first_failing_column<T: Record>(&self, error: &csv::Error) -> Option<usize> {
        let problem = |error: &csv::Error| match error.kind() {
            ErrorKind::Deserialize { err, .. } => Some(err.kind().to_string()),
            _ => None,
        };
        let wanted = problem(error).filter(|problem| !problem.starts_with("missing field"))?;
        (0..self.row.len()).find(|&last| {
            let [header, row] = [&self.header, &self.row]
                .map(|all| all.iter().take(last + 1).collect::<StringRecord>());
            row.deserialize::<T>(Some(&header))
                .is_err_and(|error| problem(&error).as_ref() == Some(&wanted))
        })
    }

    fn explain(&self, error: &csv::Error, failing: Option<usize>) -> BoxError {
        let column = |index: usize| {
            format!(", column {} ({:?})", index + 1, self.header.get(index).unwrap_or_default())
        };
        // Shown for every mismatch with the header: it gives away a title row or another separator.
        let names: Vec<_> = self.header.iter().collect();
        let columns = format!("split at commas, the columns are {names:?}");
        let (column, problem) = match error.kind() {
            ErrorKind::Deserialize { err, .. } => match failing {
                Some(index) => (
                    column(index),
                    format!("{}: {:?}", err.kind(), self.row.get(index).unwrap_or_default()),
                ),
                None => (String::new(), format!("{}; {columns}", err.kind())),
            },
            ErrorKind::Utf8 { err, .. } => (
                column(err.field()),
                "this is not valid UTF-8; convert the text to UTF-8".to_owned(),
            ),
            ErrorKind::UnequalLengths { expected_len, len, .. } => (
                String::new(),
                format!("the row has {len} fields, and the header has {expected_len}; {columns}"),
            ),
            _ => (String::new(), error.to_string()),
        };
        let line = error.position().or(self.row.position()).map_or(1, csv::Position::line);
        format!("{}, line {line}{column}: {problem}", self.path.display()).into()
    }
}

/// Keeps a quote that is never closed from pulling a whole file into memory.
struct Rationed {
    file: WatchedFile,
    left: usize,
}

impl Read for Rationed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.file.read(buffer)?;
        let too_long = || {
            io::Error::other(format!(
                "the row is longer than {MAX_LINE_BYTES} bytes; is a quote left open?"
            ))
        };
        self.left = self.left.checked_sub(read).ok_or_else(too_long)?;
        Ok(read)
    }
}

impl Seek for Rationed {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.file.seek(to)
    }
}
