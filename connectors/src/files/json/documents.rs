//! JSON records that span or share lines: pretty-printed ones, and the elements of an array.
//!
//! One record at a time is in memory. Only a reader that has come from the top knows where records
//! start, so such a file is never cut into several splits.

use std::fmt::Display;
use std::io::BufRead;

use chainfuse_core::{BoxError, Record, Result};

use super::framing::Framing;
use super::record::Parser;
use super::scan::ValueScanner;
use crate::files::cursor::{Cursor, Step};
use crate::files::input::{ENCODING_HELP, Input, TextFile};
use crate::files::split::FileSplit;
use crate::lines::BYTE_ORDER_MARK;

pub struct DocumentCursor {
    file: TextFile,
    input: Input,
    parser: Parser,
    framing: Framing,
    is_in_array: bool,
    /// The number of the line that `input` stands in, and the offset at which that starts.
    line: u64,
    line_start: u64,
    /// The offset and the line after the last step. In an array, `,` or `]` comes next there.
    position: (u64, u64),
    text: Vec<u8>,
}

impl DocumentCursor {
    /// `input` has to stand at the first value of `file`.
    pub fn open(
        file: TextFile,
        mut input: Input,
        split: &FileSplit,
        framing: Framing,
        parser: Parser,
    ) -> Result<Self> {
        let (mut line, is_resumed) = (file.options.skip_rows + 1, split.start > input.offset);
        if is_resumed {
            (input, line) = (file.open(split.start)?, split.line);
        }
        let (line_start, position) = (input.offset, (input.offset, line));
        let text = Vec::new();
        let mut this = Self {
            file,
            input,
            parser,
            framing,
            is_in_array: false,
            line,
            line_start,
            position,
            text,
        };
        if is_resumed && framing == Framing::Array {
            this.is_in_array = matches!(this.next_byte()?, Some(b',' | b']'));
        }
        Ok(this)
    }

    /// Skips whitespace, and returns the next byte without consuming it.
    fn next_byte(&mut self) -> Result<Option<u8>> {
        loop {
            let buffer = self.input.bytes.fill_buf().map_err(|it| self.file.cannot_read(&it))?;
            let count = match buffer {
                [] => return Ok(None),
                _ if buffer.starts_with(BYTE_ORDER_MARK) => BYTE_ORDER_MARK.len(),
                [byte, ..] if byte.is_ascii_whitespace() => {
                    buffer.len() - buffer.trim_ascii_start().len()
                }
                [byte, ..] => return Ok(Some(*byte)),
            };
            self.consume(count);
        }
    }

    /// Consumes `count` bytes of the buffer, and counts their lines.
    fn consume(&mut self, count: usize) {
        let bytes = self.input.bytes.buffer()[..count].iter().zip(self.input.offset + 1..);
        for (_, next) in bytes.filter(|(byte, _)| **byte == b'\n') {
            (self.line, self.line_start) = (self.line + 1, next);
        }
        self.input.consume(count);
    }

    /// Reads the value that comes next into `text`.
    fn read_value(&mut self) -> Result<()> {
        let (mut scanner, line, limit) =
            (ValueScanner::default(), self.line, self.file.options.max_line_bytes);
        self.text.clear();
        loop {
            let buffer = self.input.bytes.fill_buf().map_err(|it| self.file.cannot_read(&it))?;
            if buffer.is_empty() && scanner.is_open() {
                return Err(self.fatal(line, "the file ends inside the value that starts here"));
            }
            let end = scanner.end_in(buffer).or(buffer.is_empty().then_some(0));
            let count = end.unwrap_or(buffer.len());
            self.text.extend_from_slice(&buffer[..count]);
            self.consume(count);
            if self.text.len() > limit {
                let problem = format!(
                    "the value that starts here is longer than {limit} bytes; \
                     is a quote or a bracket left open? If not, raise `max_line_bytes`"
                );
                return Err(self.fatal(line, problem));
            }
            if end.is_some() {
                return Ok(());
            }
        }
    }

    fn record<T: Record>(&mut self) -> Result<Step<T>> {
        let (line, indent) = (self.line, self.input.offset - self.line_start);
        self.read_value()?;
        match self.is_in_array.then(|| self.next_byte()).transpose()? {
            None | Some(Some(b',' | b']')) => {}
            Some(None) => return Err(self.unclosed()),
            Some(Some(_)) => return Err(self.fatal(self.line, "a comma or `]` is missing here")),
        }
        let text = str::from_utf8(&self.text)
            .map_err(|_| format!("this is not valid UTF-8\n{ENCODING_HELP}"));
        let (above, problem) = match text.and_then(|it| self.input.decoding.check(it).map(|()| it))
        {
            Ok(text) => match self.parser.record(text) {
                Ok(record) => return Ok(Step::Record(record)),
                Err(bad) => bad.describe(text, indent),
            },
            Err(problem) => (0, format!(": {problem}")),
        };
        let message = format!("{}, line {}{problem}", self.file.path.display(), line + above);
        Ok(Step::bad(&self.text, message))
    }

    fn unclosed(&self) -> BoxError {
        self.fatal(self.line, "the file ends inside its array, so records may be missing")
    }

    fn fatal(&self, line: u64, problem: impl Display) -> BoxError {
        format!("{}, line {line}: {problem}", self.file.path.display()).into()
    }
}

impl<T: Record> Cursor<T> for DocumentCursor {
    fn step(&mut self) -> Result<Step<T>> {
        let step = loop {
            match (self.next_byte()?, self.is_in_array) {
                (None, false) => break Step::End,
                (None, true) => return Err(self.unclosed()),
                (Some(b'['), false) if self.framing == Framing::Array => self.is_in_array = true,
                (Some(b','), true) => {}
                (Some(b','), false) if self.framing == Framing::Documents => {}
                (Some(b']'), true) => {
                    self.is_in_array = false;
                    self.consume(1);
                    break Step::Skipped;
                }
                (Some(stray @ (b',' | b']')), false) => {
                    let problem = format!("this `{}` is outside any array", char::from(stray));
                    return Err(self.fatal(self.line, problem));
                }
                (Some(_), _) => break self.record()?,
            }
            self.consume(1);
        };
        self.position = (self.input.offset, self.line);
        Ok(step)
    }

    fn offset(&self) -> u64 {
        self.input.offset
    }

    fn advance(&self, split: &mut FileSplit) {
        (split.start, split.line) = self.position;
        split.seen = Some(self.file.seen.get());
    }
}
