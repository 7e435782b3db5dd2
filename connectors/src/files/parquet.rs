//! Parquet files, a row to a record.
//!
//! A row group belongs to the split that its first byte lies in.

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::path::{Path, PathBuf};

use chainfuse_core::time::TimeFormat;
use chainfuse_core::{Record, Result};

use super::checksum::Seen;
use super::columns::Layout;
use super::cursor::{Cursor, Format, Step};
use super::discover::cannot_read;
use super::hive::Partitions;
use super::options::Options;
use super::split::FileSplit;
use crate::formats::Parquet;
use crate::logical::marking;
use crate::parquet::chunks::Chunks;
use crate::parquet::de::{self, Cell};
use crate::parquet::read::{Batches, ParquetFile};
use crate::parquet::trace::Subject;

impl<T: Record> Format<T> for Parquet {
    type Cursor = RowGroups<T>;
    const NAME: &'static str = "Parquet";
    /// Each holds a page of every column.
    const MOST_OPEN: usize = 16;
    const TRAILER: Option<&'static [u8]> = Some(b"PAR1");

    fn can_be_cut(_: &Path, _: &Options) -> Result<bool> {
        Ok(true)
    }

    fn open(path: &Path, split: &FileSplit, _: &Options) -> Result<RowGroups<T>> {
        RowGroups::open(path, split).map_err(|error| cannot_read(path, error))
    }
}

/// One open split.
pub struct RowGroups<T> {
    path: PathBuf,
    /// The end of the file, whose footer describes all the rest.
    seen: Seen,
    batches: Batches,
    folders: Partitions,
    /// The next row of the current batch. After a restore it may lie in a later one.
    slot: usize,
    /// The rows of the file before this split, and those of the split that have been handed over.
    before: u64,
    taken: u64,
    record: PhantomData<fn() -> T>,
}

impl<T: Record> RowGroups<T> {
    fn open(path: &Path, split: &FileSplit) -> Result<Self> {
        let file = Chunks::open(path)?;
        let seen = Seen::leading_up_to(path, file.length())?;
        let file = ParquetFile::open(file)?;

        let (layout, mut columns) = (Layout::of::<T>(), file.columns());
        let titles: Vec<_> = columns.iter().map(|it| it.column.name.to_string()).collect();
        let names = layout.names(titles.iter().map(String::as_str))?;
        let subject = Subject::new::<T>(None);
        // The columns of an externally tagged enum are its variants, which no folder adds to.
        let is_enum = layout == Layout::Names && !subject.is_open();
        let mut folders =
            if is_enum { Partitions::default() } else { Partitions::of(path, layout)? };
        for (stored, name) in columns.iter_mut().zip(&names) {
            folders.remove(name);
            stored.column.name = name.as_str().into();
        }
        columns.retain(|it| layout.takes(&it.column.name));
        if columns.is_empty() && folders.is_empty() {
            return Err(
                format!("none of its columns {titles:?} names a field of the record").into()
            );
        }
        subject.aim(columns.iter_mut().map(|it| &mut it.column));

        let taken = split.line - 1;
        let (mut own, mut before, mut skipped) = (VecDeque::new(), 0_u64, taken);
        for (index, (first, rows)) in file.row_groups().enumerate() {
            if first < split.start {
                before = before.saturating_add(rows);
            } else if first < split.end && own.is_empty() && (1..=skipped).contains(&rows) {
                skipped -= rows;
            } else if first < split.end {
                own.push_back(index);
            }
        }
        let (path, batches, slot) = (path.to_owned(), file.read(columns, own), skipped.try_into()?);
        Ok(Self { path, seen, batches, folders, slot, before, taken, record: PhantomData })
    }
}

impl<T: Record> Cursor<T> for RowGroups<T> {
    fn step(&mut self) -> Result<Step<T>> {
        while self.slot >= self.batches.rows().len() {
            self.slot -= self.batches.rows().len();
            if !self.batches.advance().map_err(|error| cannot_read(&self.path, error))? {
                return Ok(Step::End);
            }
        }
        let row = Cell::new(self.batches.rows(), self.slot);
        let record = if self.folders.is_empty() {
            de::record(row, |row| T::deserialize(row))
        } else {
            self.folders.read(|folders| de::record(row, |row| T::deserialize(folders.after(row))))
        };
        let step = match record {
            Ok(record) => Step::Record(record),
            Err(misfit) if misfit.missing().is_some() => {
                return Err(cannot_read(&self.path, misfit));
            }
            Err(misfit) => {
                let (path, number) =
                    (self.path.display(), self.before.saturating_add(self.taken + 1));
                // The dead letter holds the row as JSON.
                Step::bad(row.to_string().as_bytes(), format!("{path}, row {number}: {misfit}"))
            }
        };
        self.slot += 1;
        self.taken += 1;
        Ok(step)
    }

    fn offset(&self) -> u64 {
        self.taken
    }

    fn advance(&self, split: &mut FileSplit) {
        (split.line, split.seen) = (self.taken + 1, Some(self.seen));
    }

    fn time_format(&self, given: &TimeFormat) -> TimeFormat {
        marking(given.clone())
    }
}
