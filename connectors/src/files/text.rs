//! The cursor for formats with a record on each line, and the plain `lines` format.

use std::io::{BufRead, Read};
use std::path::Path;

use chainfuse_core::Result;

use super::cursor::{Cursor, Format, Step};
use super::input::{Bytes, Decoding, ENCODING_HELP, Input, TextFile};
use super::options::Options;
use super::split::FileSplit;
use crate::formats::Lines;
use crate::lines::{LineError, LineReader};

/// How much of a line that is too long goes into its dead letter.
const EXCERPT_BYTES: usize = 1024;

/// A format with at most one record on each line.
pub trait LineFormat<T>: 'static {
    /// `None` for a line without a record. An error follows the line's number in the message.
    fn parse(&mut self, line: &str) -> Result<Option<T>, String>;
}

/// Each line is a record as it is.
pub struct Verbatim;

impl LineFormat<String> for Verbatim {
    #[inline]
    fn parse(&mut self, line: &str) -> Result<Option<String>, String> {
        Ok(Some(line.to_owned()))
    }
}

impl Format<String> for Lines {
    type Cursor = LineCursor<Verbatim>;
    const NAME: &'static str = "lines";

    fn open(path: &Path, split: &FileSplit, options: &Options) -> Result<Self::Cursor> {
        let file = TextFile::of_split(path, split, options);
        let body = file.open_body()?;
        LineCursor::new(file, body, split, options, Verbatim)
    }
}

pub struct LineCursor<F> {
    file: TextFile,
    lines: LineReader<Bytes>,
    decoding: Decoding,
    end: u64,
    /// How many lines have been read, from the offset `first` on.
    count: u64,
    first: u64,
    /// How many lines lie before `first`. If that is unknown, they are counted at the first error.
    before: Option<u64>,
    format: F,
}

impl<F> LineCursor<F> {
    /// Goes from the start of the file's `body` to the first line that starts in `split`.
    pub fn new(
        file: TextFile,
        body: Input,
        split: &FileSplit,
        options: &Options,
        format: F,
    ) -> Result<Self> {
        let (mut input, mut before) = (body, Some(options.text.skip_rows));
        if split.start > input.offset && split.line > 1 {
            input = file.open(split.start - 1)?;
            let is_open = input.finish_line().map_err(|error| file.cannot_read(&error))?;
            before = Some(split.line - 1 - u64::from(is_open));
        } else if split.start > input.offset {
            (input, before) = (file.open(split.start - 1)?, None);
            let mut within = input.bytes.by_ref().take(split.end.saturating_sub(input.offset));
            let skipped = within.skip_until(b'\n').map_err(|error| file.cannot_read(&error))?;
            input.offset += skipped as u64;
        }
        if before.is_none() && options.view.is_some() {
            // The position in a followed file has to be exact, and for that it needs the line
            // number.
            before = Some(file.lines_before(input.offset)?);
        }
        let (first, decoding, end) = (input.offset, input.decoding, split.end);
        let lines = LineReader::new(input.bytes, first, options.text.max_line_bytes);
        Ok(Self { file, lines, decoding, end, count: 0, first, before, format })
    }

    /// The number of the line that was read last.
    fn line(&mut self) -> Result<u64> {
        if self.before.is_none() {
            self.before = Some(self.file.lines_before(self.first)?);
        }
        Ok(self.before.unwrap_or(0) + self.count)
    }

    #[cold]
    fn unreadable<T>(&mut self, error: &LineError) -> Result<Step<T>> {
        let (most, help) = match error {
            LineError::Io(error) => return Err(self.file.cannot_read(error)),
            LineError::NotUtf8 { .. } => (usize::MAX, format!("\n{ENCODING_HELP}")),
            LineError::TooLong { .. } => (EXCERPT_BYTES, String::new()),
        };
        self.count += 1;
        let line = self.line()?;
        let (message, bytes) = (error.at(self.file.path.display(), line), self.lines.bytes());
        Ok(Step::bad(&bytes[..bytes.len().min(most)], message + &help))
    }

    #[cold]
    fn malformed<T>(&mut self, problem: &str) -> Result<Step<T>> {
        let line = self.line()?;
        let message = format!("{}, line {line}{problem}", self.file.path.display());
        Ok(Step::bad(self.lines.bytes(), message))
    }
}

impl<T, F: LineFormat<T>> Cursor<T> for LineCursor<F> {
    #[inline(always)]
    fn step(&mut self) -> Result<Step<T>> {
        self.lines.skip_rest_of_line().map_err(|error| self.file.cannot_read(&error))?;
        if self.lines.offset() >= self.end {
            return Ok(Step::End);
        }
        let line = match self.lines.next_line() {
            Ok(Some(line)) => line,
            Ok(None) => return Ok(Step::End),
            Err(error) => return self.unreadable(&error),
        };
        self.count += 1;
        let checked = self.decoding.check(line).map_err(|problem| format!(": {problem}"));
        match checked.and_then(|()| self.format.parse(line)) {
            Ok(record) => Ok(record.map_or(Step::Skipped, Step::Record)),
            Err(problem) => self.malformed(&problem),
        }
    }

    fn offset(&self) -> u64 {
        self.lines.offset()
    }

    fn advance(&self, split: &mut FileSplit) {
        (split.start, split.seen) = (self.lines.offset(), Some(self.file.seen.get()));
        // With an unknown line number, the next cursor searches for the start of a line.
        let before = self.before.filter(|_| !self.lines.is_mid_line());
        split.line = before.map_or(1, |before| before + self.count + 1);
    }
}
