//! CSV files, a row to a record.

use std::collections::VecDeque;
use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::marker::PhantomData;
use std::path::PathBuf;

use chainfuse_core::connector::{Progress, Source, SourceOutput, SourceReader};
use chainfuse_core::operator::Setup;
use chainfuse_core::{BoxError, Record, Result};
use csv::{ErrorKind, StringRecord};

use super::Files;
use super::discover::cannot_read;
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
    type Split = PathBuf;
    type Reader = CsvReader<T>;
    const NAME: &'static str = "files";

    fn splits(&self, _: usize) -> Result<Vec<PathBuf>> {
        Ok(self.0.discover()?.into_iter().map(|found| found.path).collect())
    }

    fn open(self, _: &Setup) -> Result<CsvReader<T>> {
        Ok(CsvReader {
            waiting: VecDeque::new(),
            current: None,
            files_read: 0,
            records: PhantomData,
        })
    }
}

pub struct CsvReader<T> {
    waiting: VecDeque<PathBuf>,
    current: Option<Table>,
    files_read: usize,
    records: PhantomData<fn() -> T>,
}

impl<T: Record> SourceReader for CsvReader<T> {
    type Item = T;
    type Split = PathBuf;

    fn add_split(&mut self, path: PathBuf) -> Result<()> {
        self.waiting.push_back(path);
        Ok(())
    }

    fn poll(&mut self, out: &mut SourceOutput<T>) -> Result<Progress> {
        if let Some(table) = &mut self.current {
            while let Some(record) = table.next_record()? {
                out.emit(record);
                if out.room() == 0 {
                    return Ok(Progress::More);
                }
            }
            out.finish_split(self.files_read);
            self.files_read += 1;
            out.select_split(self.files_read);
        }
        self.current = self.waiting.pop_front().map(Table::open).transpose()?;
        Ok(if self.current.is_some() { Progress::More } else { Progress::End })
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
    fn open(path: PathBuf) -> Result<Self> {
        let file = File::open(&path).map_err(|error| cannot_read(&path, error))?;
        let rows = csv::ReaderBuilder::new()
            .trim(csv::Trim::Headers)
            .from_reader(Rationed { file, left: MAX_LINE_BYTES });
        let mut this = Self { path, rows, header: StringRecord::new(), row: StringRecord::new() };
        this.header = this.rows.headers().cloned().map_err(|error| this.explain(&error, None))?;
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
    file: File,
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
