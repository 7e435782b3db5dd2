//! The CSV format of the file source.
//!
//! [`sniff`] finds the separator and the start of the table, [`rows`] splits the text into fields,
//! and [`records`] deserializes those by the [`header`].
//!
//! Only a reader that has come from the top knows whether a line ending lies inside quotes. So a
//! split in the middle of a file first scans the rows before it, without deserializing them. It starts
//! where the reader's last split of that file has ended.

mod header;
mod records;
mod rows;
mod sniff;

use std::fmt::Display;
use std::io::{self, Read};
use std::path::Path;

use chainfuse_core::{BoxError, Record, Result};

use super::columns::Layout;
use super::cursor::{Cursor, Format, Step};
use super::input::{Input, TextFile};
use super::options::{Dialect, Options};
use super::peek::Head;
use super::split::FileSplit;
use crate::formats::Csv;
use crate::formula::Formulas;
use crate::part_file::formulas_in;
use records::{RecordError, RowDecoder};
use rows::{Row, RowError, RowReader};
use sniff::{Sniffer, TableStart};

/// How many rows at the top of a file the reader of a later split deserializes, to learn the
/// decimal mark.
const MARK_ROWS: usize = 1000;

impl<T: Record> Format<T> for Csv {
    type Cursor = CsvCursor;
    const NAME: &'static str = "CSV";

    fn open(path: &Path, split: &FileSplit, options: &Options) -> Result<CsvCursor> {
        let is_record = |records: &mut RowDecoder, row: &Row| {
            options.time.apply(|| records.record::<T>(row).is_ok())
        };
        let layout = Layout::of::<T>();
        let known = match layout {
            Layout::Fields(fields) => fields.to_vec(),
            Layout::Names => Layout::first_needed::<T>().into_iter().collect(),
            Layout::Positions => Vec::new(),
        };
        CsvCursor::open(
            TextFile::of_split(path, split, options),
            split,
            options,
            layout,
            &known,
            &is_record,
        )
    }
}

/// Reads the first record of a `table` in memory as the source would. The sink checks its rows with
/// this.
pub fn first_record<T: Record>(table: Vec<u8>, formulas: Formulas, has_header: bool) -> Option<T> {
    let (input, layout, dialect) = (Input::of(table, 0), Layout::of::<T>(), Dialect::default());
    let mut records =
        RowDecoder::new(Path::new(""), Some(formulas), layout, &dialect, input.decoding).ok()?;
    let mut rows = RowReader::new(input, 1, records.separator, usize::MAX);
    if has_header {
        rows.read_row().ok()?;
        records.set_header(&rows.row).ok()?;
    }
    rows.read_row().ok()?;
    records.record(&rows.row).ok()
}

/// Reads one split of a CSV file.
pub struct CsvCursor {
    file: TextFile,
    rows: RowReader,
    records: RowDecoder,
    start: u64,
    end: u64,
    /// The offset and the line after the last row that was read whole.
    position: (u64, u64),
}

impl CsvCursor {
    fn open(
        file: TextFile,
        split: &FileSplit,
        Options { text, dialect, .. }: &Options,
        layout: Layout,
        known: &[&'static str],
        is_record: &dyn Fn(&mut RowDecoder, &Row) -> bool,
    ) -> Result<Self> {
        let has_header = dialect.header.or((layout != Layout::Positions).then_some(true)).ok_or(
            "the record has no named fields, so say with `header` whether the first row is one",
        )?;
        let mut input = file.open_body()?;
        let mut records =
            RowDecoder::new(&file.path, formulas_in(&file.path), layout, dialect, input.decoding)
                .map_err(|problem| file.cannot_read(&io::Error::other(problem)))?;

        let line = text.skip_rows.saturating_add(1);
        let known: &Vec<_> =
            &known.iter().copied().filter(|it| !records.partitions.has(it)).collect();
        let mut top = TableStart { separator: records.separator, offset: 0, line };
        if !records.is_from_sink() {
            let mut sniffer =
                Sniffer { records: &mut records, dialect, has_header, line, known, is_record };
            let mut doubts_point = false;
            let sniff = |head: Head<'_>| {
                let start = sniffer.sniff(head)?;
                doubts_point = start.as_ref().is_ok_and(|&start| sniff::doubts_point(head, start));
                Some(start)
            };
            let found = input.peek(sniff).map_err(|it| file.cannot_read(&it))?;
            top = found.unwrap_or(Ok(top)).map_err(|problem| in_file(&file, problem))?;
            if doubts_point && dialect.separator.is_none() {
                records.doubt_point();
            }
        }
        records.start_over(top.separator);
        input.offset +=
            io::copy(&mut input.bytes.by_ref().take(top.offset as u64), &mut io::sink())
                .map_err(|error| file.cannot_read(&error))?;

        let rows = |input, line| RowReader::new(input, line, top.separator, text.max_line_bytes);
        let (start, end, position) = (split.start, split.end, (split.start, split.line));
        let mut table = Self { rows: rows(input, top.line), file, records, start, end, position };
        if has_header {
            table.read_header()?;
        }
        let is_further_on = split.start > table.rows.input.offset;
        if is_further_on && dialect.notation.decimal_mark.is_none() {
            table.read_marks(is_record)?;
        }
        if split.line > 1 && is_further_on {
            table.rows = rows(table.file.open(split.start)?, split.line);
        } else if let Some(from) =
            table.file.landmark.filter(|it| it.offset > table.rows.input.offset)
        {
            table.rows = rows(table.file.open(from.offset)?, from.line);
        }
        Ok(table)
    }

    fn read_header(&mut self) -> Result<()> {
        while self.records.header.is_none() && self.find_row()? {
            self.read_row()?;
            if !self.rows.row.is_blank() {
                self.records.set_header(&self.rows.row).map_err(|it| in_file(&self.file, it))?;
            }
        }
        self.records.lacks_all().map_or(Ok(()), |problem| Err(in_file(&self.file, problem)))
    }

    /// Learns from the first rows whether the file has decimal commas, as a reader from its top
    /// would.
    fn read_marks(&mut self, is_record: &dyn Fn(&mut RowDecoder, &Row) -> bool) -> Result<()> {
        for _ in 0..MARK_ROWS {
            let is_before = |table: &Self| table.rows.input.offset < table.start;
            if !(is_before(self) && self.find_row()? && is_before(self)) {
                break;
            }
            self.read_row()?;
            is_record(&mut self.records, &self.rows.row);
        }
        Ok(())
    }

    #[inline]
    fn find_row(&mut self) -> Result<bool> {
        self.rows.find_row().map_err(|error| self.file.cannot_read(&error))
    }

    #[inline]
    fn read_row(&mut self) -> Result<()> {
        self.rows.read_row().map_err(|error| match error {
            RowError::Io(error) => self.file.cannot_read(&error),
            RowError::Malformed(problem) => {
                in_file(&self.file, self.records.locate(&self.rows.row, None, problem))
            }
        })
    }
}

fn in_file(file: &TextFile, problem: impl Display) -> BoxError {
    format!("{}, {problem}", file.path.display()).into()
}

impl<T: Record> Cursor<T> for CsvCursor {
    #[inline]
    fn step(&mut self) -> Result<Step<T>> {
        if !self.find_row()? || self.rows.input.offset >= self.end {
            return Ok(Step::End);
        }
        let is_own = self.rows.input.offset >= self.start;
        self.read_row()?;
        self.position = (self.rows.input.offset, self.rows.line);
        let row = &self.rows.row;
        if !is_own || self.records.should_skip(row) {
            return Ok(Step::Skipped);
        }
        match self.records.record(row) {
            Ok(record) => Ok(Step::Record(record)),
            Err(RecordError::Row(problem)) => {
                Ok(Step::bad(&row.raw, in_file(&self.file, problem).to_string()))
            }
            Err(RecordError::File(problem)) => Err(in_file(&self.file, problem)),
        }
    }

    fn offset(&self) -> u64 {
        self.rows.input.offset
    }

    fn advance(&self, split: &mut FileSplit) {
        if self.position.0 >= self.start {
            (split.start, split.line) = self.position;
            split.seen = Some(self.file.seen.get());
        }
    }
}
