//! Parquet files, a row to a record.
//!
//! A row group belongs to the split that its first byte lies in.

use std::collections::VecDeque;
use std::fmt::Display;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::FieldRef;
use chainfuse_core::time::{Request, TimeFormat};
use chainfuse_core::{Record, Result};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::file::metadata::RowGroupMetaData;

use super::columns::Layout;
use super::cursor::{Cursor, Format, Options, Step};
use super::discover::cannot_read;
use super::split::{FileSplit, Seen};
use crate::formats::Parquet;

impl<T: Record> Format<T> for Parquet {
    type Cursor = RowGroups<T>;
    const NAME: &'static str = "Parquet";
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
    batches: ParquetRecordBatchReader,
    /// The columns that are read, named as the record knows them.
    fields: Vec<FieldRef>,
    has_times: bool,
    /// The rows of the file before this split, and those of the split that have been handed over.
    before: u64,
    taken: u64,
    decoded: VecDeque<Step<T>>,
}

impl<T: Record> RowGroups<T> {
    fn open(path: &Path, split: &FileSplit) -> Result<Self> {
        let file = File::open(path)?;
        let seen = Seen::leading_up_to(path, file.metadata()?.len())?;
        // Parquet's own types are fewer than those of Arrow, and their times are in UTC.
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let builder = ParquetRecordBatchReaderBuilder::try_new_with_options(file, options)?;

        let (layout, columns) = (Layout::of::<T>(), builder.schema().fields());
        let titles: Vec<_> = columns.iter().map(|column| column.name().as_str()).collect();
        let names = layout.names(titles.iter().copied())?;
        let (wanted, fields): (Vec<_>, Vec<_>) = (columns.iter().zip(names).enumerate())
            .filter(|(_, (_, name))| layout.takes(name))
            .map(|(index, (column, name))| (index, Arc::new((**column).clone().with_name(name))))
            .unzip();
        if wanted.is_empty() {
            return Err(
                format!("none of its columns {titles:?} names a field of the record").into()
            );
        }
        let schema = arrow_schema::Schema::new(fields.clone());
        let has_times = schema.flattened_fields().iter().any(|it| it.data_type().is_temporal());

        let (mut own, mut before) = (Vec::new(), 0);
        for (index, group) in builder.metadata().row_groups().iter().enumerate() {
            match first_byte(group) {
                first if first < split.start => before += u64::try_from(group.num_rows())?,
                first if first < split.end => own.push(index),
                _ => {}
            }
        }
        let (mask, taken) =
            (ProjectionMask::roots(builder.parquet_schema(), wanted), split.line - 1);
        let batches = builder
            .with_projection(mask)
            .with_row_groups(own)
            .with_offset(taken.try_into()?)
            .build()?;
        let (path, decoded) = (path.to_owned(), VecDeque::new());
        Ok(Self { path, seen, batches, fields, has_times, before, taken, decoded })
    }

    fn decode(&mut self, batch: &RecordBatch) -> Result<()> {
        let rows = serde_arrow::Deserializer::from_arrow(&self.fields, batch.columns())?;
        for (index, row) in rows.iter().enumerate() {
            let step = match T::deserialize(row) {
                Ok(record) => Step::Record(record),
                Err(error) if error.message().contains("missing field") => return Err(error.into()),
                Err(error) => self.bad(&rows, index, error),
            };
            self.decoded.push_back(step);
        }
        Ok(())
    }

    /// The dead letter holds the row as JSON.
    #[cold]
    fn bad(
        &self,
        rows: &serde_arrow::Deserializer<'_>,
        index: usize,
        error: impl Display,
    ) -> Step<T> {
        let value = rows.get(index).map(<serde_json::Value as serde::Deserialize>::deserialize);
        let text = value.and_then(Result::ok).unwrap_or_default().to_string();
        let row = self.before + self.taken + index as u64 + 1;
        Step::bad(text.as_bytes(), format!("{}, row {row}: {error}", self.path.display()))
    }
}

fn first_byte(group: &RowGroupMetaData) -> u64 {
    group.columns().first().map_or(0, |column| column.data_page_offset().unsigned_abs())
}

impl<T: Record> Cursor<T> for RowGroups<T> {
    fn step(&mut self) -> Result<Step<T>> {
        loop {
            if let Some(step) = self.decoded.pop_front() {
                self.taken += 1;
                return Ok(step);
            }
            let Some(batch) = self.batches.next() else { return Ok(Step::End) };
            (batch.map_err(Into::into).and_then(|batch| self.decode(&batch)))
                .map_err(|error| cannot_read(&self.path, error))?;
        }
    }

    fn offset(&self) -> u64 {
        self.taken
    }

    fn advance(&self, split: &mut FileSplit) {
        (split.line, split.seen) = (self.taken + 1, Some(self.seen));
    }

    /// A column of times would give a bare count of its own unit.
    fn time_format(&self, given: &TimeFormat) -> TimeFormat {
        given.clone().requesting(if self.has_times { Request::Text } else { Request::Any })
    }
}
