//! Splits CSV text into rows of fields.
//!
//! A plain row is split straight from the buffer. Any other goes to `csv_core`, which accepts any
//! text and would join two rows at a stray quote. So that parser is asked for one field at a time,
//! and each field is checked against the bytes that it came from.

use std::io::{self, BufRead};
use std::ops::Range;

use csv_core::ReadRecordResult;
use memchr::memchr3;

use crate::excerpt::excerpt;
use crate::files::input::Input;
use crate::lines::BYTE_ORDER_MARK;

/// Far more fields than any table has. It bounds the memory for a row of nothing but separators.
const MOST_FIELDS: usize = 100_000;

pub struct RowReader {
    pub input: Input,
    /// The number of the line that `input` stands in.
    pub line: u64,
    /// Built at the first row that is not plain, since that takes longer than reading a small file.
    parser: Option<csv_core::Reader>,
    separator: u8,
    max_bytes: usize,
    pub row: Row,
}

#[derive(Default)]
pub struct Row {
    /// The number of the line that the row starts in.
    pub line: u64,
    /// The row as it stands in the file, with its line ending.
    pub raw: Vec<u8>,
    /// The contents of the fields up to `text_length`, and then spare room for a longer row.
    text: Vec<u8>,
    text_length: usize,
    /// Where each field is in `text`, without the spaces around it.
    pub fields: Vec<Range<usize>>,
    /// Where each field is in `raw`, with its quotes but without its separator.
    sources: Vec<Range<usize>>,
    /// The first field whose quotes are out of place.
    pub misquoted: Option<usize>,
}

/// Why a row cannot be read. The rows after it cannot be found either.
#[derive(Debug, thiserror::Error)]
pub enum RowError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("{0}")]
    Malformed(String),
}

impl RowReader {
    pub fn new(input: Input, line: u64, separator: u8, max_bytes: usize) -> Self {
        Self { input, line, parser: None, separator, max_bytes, row: Row::default() }
    }

    /// Goes to where the next row starts, and returns whether there is one.
    #[inline]
    pub fn find_row(&mut self) -> io::Result<bool> {
        loop {
            match self.input.bytes.fill_buf()? {
                [] => return Ok(false),
                [b'\r' | b'\n', ..] => {
                    self.input.skip(b'\r')?;
                    self.input.skip(b'\n')?;
                    self.line += 1;
                }
                [b' ', ..] => self.input.consume(1),
                next if next.starts_with(BYTE_ORDER_MARK) => {
                    self.input.consume(BYTE_ORDER_MARK.len());
                }
                _ => return Ok(true),
            }
        }
    }

    /// Reads the row that [`find_row`](Self::find_row) has found into `self.row`.
    #[inline]
    pub fn read_row(&mut self) -> Result<(), RowError> {
        self.row.start(self.line);
        if self.row.split_plain(self.input.bytes.fill_buf()?, self.separator).is_some() {
            self.input.consume(self.row.raw.len());
            self.row.check_size(self.max_bytes, false).map_err(RowError::Malformed)?;
            self.line += u64::from(self.row.raw.ends_with(b"\n"));
        } else {
            self.parse_row()?;
        }
        if self.row.raw.ends_with(b"\r") {
            self.input.skip(b'\n')?;
            self.line += 1;
        }
        Ok(())
    }

    fn parse_row(&mut self) -> Result<(), RowError> {
        let row = &mut self.row;
        row.start(self.line);
        let build = || csv_core::ReaderBuilder::new().delimiter(self.separator).build();
        let parser = self.parser.get_or_insert_with(build);
        parser.set_line(self.line);
        // Where the current field starts in the text, and in the raw row once its spaces are
        // passed.
        let (mut field, mut source, mut is_whole) = (0, None, false);
        while !is_whole {
            let buffer = self.input.bytes.fill_buf()?;
            let is_last = buffer.is_empty();
            let (buffer, mut used) = (if is_last { b"\n" } else { buffer }, 0);
            if row.text.len() < row.text_length + buffer.len() {
                row.text.resize(row.text_length + buffer.len(), 0);
            }
            while !is_whole && used < buffer.len() {
                if source.is_none() && buffer[used] == b' ' {
                    used += 1;
                    continue;
                }
                let start = *source.get_or_insert(row.raw.len() + used);
                // With room for only one field's end, `read_record` stops after each field. That is
                // faster than `read_field`.
                let room = &mut row.text[row.text_length..];
                let (result, read, written, ends) =
                    parser.read_record(&buffer[used..], room, &mut [0]);
                (used, row.text_length) = (used + read, row.text_length + written);
                if ends > 0 {
                    row.fields.push(field..row.text_length);
                    row.sources.push(start..row.raw.len() + used - 1);
                    (field, source, is_whole) =
                        (row.text_length, None, result == ReadRecordResult::Record);
                }
            }
            row.raw.extend_from_slice(&buffer[..used]);
            if !is_last {
                self.input.consume(used);
            }
            row.check_size(self.max_bytes, is_last && !is_whole).map_err(RowError::Malformed)?;
        }
        self.line = parser.line();
        row.tidy();
        Ok(())
    }
}

impl Row {
    pub fn text(&self) -> &[u8] {
        &self.text[..self.text_length]
    }

    pub fn texts(&self) -> impl Iterator<Item = &[u8]> {
        self.fields.iter().map(|field| &self.text[field.clone()])
    }

    pub fn is_quoted(&self, column: usize) -> bool {
        self.raw[self.sources[column].clone()].starts_with(b"\"")
    }

    /// Enough of the row to recognize it in a message.
    pub fn excerpt(&self) -> String {
        excerpt(String::from_utf8_lossy(&self.raw).trim_end())
    }

    /// A copy without the spare room in `text`.
    pub fn compact_copy(&self) -> Self {
        let (raw, fields, sources) = (self.raw.clone(), self.fields.clone(), self.sources.clone());
        Self { raw, text: self.text().to_vec(), fields, sources, ..*self }
    }

    /// Whether all the fields are empty and the row does not stand for a record.
    #[inline]
    pub fn is_blank(&self) -> bool {
        self.fields.iter().all(Range::is_empty) && !self.is_empty_record()
    }

    /// Whether the row is a record whose fields are all empty. Quotes on the first field alone mark
    /// that, both in the sink's files and in any table of one column.
    pub fn is_empty_record(&self) -> bool {
        self.raw.strip_prefix(b"\"\"").is_some_and(|rest| !rest.contains(&b'"'))
            && self.fields.iter().all(Range::is_empty)
    }

    fn start(&mut self, line: u64) {
        (self.line, self.text_length, self.misquoted) = (line, 0, None);
        self.raw.clear();
        self.fields.clear();
        self.sources.clear();
    }

    /// The fast path: takes the row that `buffer` starts with. `None` if the row does not end in
    /// the buffer, or if a field has spaces around it, or a quote or a line ending inside its
    /// quotes.
    #[inline]
    fn split_plain(&mut self, buffer: &[u8], separator: u8) -> Option<()> {
        let mut start = 0;
        loop {
            let (field, end) = match buffer.get(start..)? {
                [b'"', inside @ ..] => {
                    let close = start + 1 + memchr3(b'"', b'\r', b'\n', inside)?;
                    (buffer[close] == b'"').then_some((start + 1..close, close + 1))?
                }
                [b' ', ..] => return None,
                rest => {
                    let text = &rest[..memchr3(separator, b'\r', b'\n', rest)?];
                    let end = start + text.len();
                    (text.trim_ascii().len() == text.len()).then_some((start..end, end))?
                }
            };
            self.fields.push(field);
            self.sources.push(start..end);
            start = end + 1;
            match *buffer.get(end)? {
                b'\r' | b'\n' => break,
                byte if byte == separator => {}
                _ => return None,
            }
        }
        self.raw.extend_from_slice(&buffer[..start]);
        self.text.clone_from(&self.raw);
        self.text_length = start;
        Some(())
    }

    #[inline]
    fn check_size(&self, max_bytes: usize, is_unclosed: bool) -> Result<(), String> {
        if is_unclosed {
            Err(format!("the quote that opens column {} is never closed", self.fields.len() + 1))
        } else if self.raw.len() - 1 > max_bytes {
            Err(format!(
                "the row is longer than {max_bytes} bytes; \
                 is a quote left open? If not, raise `max_line_bytes`"
            ))
        } else if self.fields.len() > MOST_FIELDS {
            Err(format!("the row has more than {MOST_FIELDS} fields"))
        } else {
            Ok(())
        }
    }

    /// Drops the spaces around fields, and checks their quotes.
    #[inline]
    fn tidy(&mut self) {
        for (index, (field, source)) in self.fields.iter_mut().zip(&self.sources).enumerate() {
            let source = &self.raw[source.clone()];
            let trimmed = source.trim_ascii_end();
            field.end = field.end.saturating_sub(source.len() - trimmed.len()).max(field.start);
            let Some(quoted) = trimmed.strip_prefix(b"\"") else {
                field.start += trimmed.len() - trimmed.trim_ascii_start().len();
                continue;
            };
            // If the quotes had closed early, the parser would have taken the last quote for text.
            let text = &self.text[field.clone()];
            let is_simple = |inner: &[u8]| inner.len() == text.len() && !text.ends_with(b"\"");
            if !quoted.strip_suffix(b"\"").is_some_and(|it| is_simple(it) || has_paired_quotes(it))
            {
                self.misquoted.get_or_insert(index);
            }
        }
    }
}

fn has_paired_quotes(inner: &[u8]) -> bool {
    inner.split(|&byte| byte != b'"').all(|quotes| quotes.len() % 2 == 0)
}

#[cfg(test)]
mod tests {
    use std::io::{BufReader, Cursor, Read};

    use super::*;

    /// The line, the fields and the misplaced quote of each row, up to one that does not end.
    fn rows(text: &[u8], buffer_bytes: usize) -> Vec<(u64, Vec<Vec<u8>>, Option<usize>)> {
        let mut input = Input::of(Vec::new(), 0);
        let bytes: Box<dyn Read> = Box::new(Cursor::new(text.to_vec()));
        input.bytes = BufReader::with_capacity(buffer_bytes, bytes);
        let (mut rows, mut all) = (RowReader::new(input, 1, b',', usize::MAX), Vec::new());
        while rows.find_row().unwrap() && rows.read_row().is_ok() {
            let row = &rows.row;
            all.push((row.line, row.texts().map(<[u8]>::to_vec).collect(), row.misquoted));
        }
        all
    }

    /// No row ends within a buffer of one byte, so with that size the parser reads every row.
    #[test]
    fn a_plain_row_is_split_as_the_parser_would() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let text: Vec<_> =
                (0..20).map(|_| *random.choice(b"aaaa,,,\"\" \t\r\n\n").unwrap()).collect();
            assert_eq!(rows(&text, 100), rows(&text, 1), "{:?}", String::from_utf8_lossy(&text));
        }
    }
}
