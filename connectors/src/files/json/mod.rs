//! The JSON format of the file source: a record to a line, or else pretty-printed records or an
//! array of them.

mod documents;
mod framing;
mod quick;
mod record;
mod scan;

use std::path::Path;

use chainfuse_core::{Record, Result};

use super::checksum::Seen;
use super::columns::Layout;
use super::cursor::{Cursor, Format, Step};
use super::discover::cannot_read;
use super::input::{Input, TextFile};
use super::options::Options;
use super::split::FileSplit;
use super::text::{LineCursor, LineFormat};
use crate::formats::JsonLines;
use documents::DocumentCursor;
use framing::{ArrayDetector, Framing};
pub use record::Parser;

/// Reads one split of a JSON file.
pub enum JsonCursor {
    Lines(LineCursor<Parser>),
    Documents(DocumentCursor),
}

impl<T: Record> Format<T> for JsonLines {
    type Cursor = JsonCursor;
    /// Positions mean the same as in plain lines, so a job may change between the two formats.
    const NAME: &'static str = "lines";

    fn can_be_cut(path: &Path, options: &Options) -> Result<bool> {
        let (input, framing, _) =
            begin::<T>(&TextFile::new(path, options.text, Seen::default()), options)?;
        Ok(input.is_plain() && framing == Framing::Lines)
    }

    fn open(path: &Path, split: &FileSplit, options: &Options) -> Result<JsonCursor> {
        let file = TextFile::of_split(path, split, options);
        match begin::<T>(&file, options)? {
            (input, Framing::Lines, parser) => {
                LineCursor::new(file, input, split, options, parser).map(JsonCursor::Lines)
            }
            (input, framing, parser) => {
                DocumentCursor::open(file, input, split, framing, parser).map(JsonCursor::Documents)
            }
        }
    }
}

/// Opens `file` at its first value, and detects how its records are separated.
fn begin<T: Record>(file: &TextFile, options: &Options) -> Result<(Input, Framing, Parser)> {
    let mut input = file.open_body()?;
    let mut parser = Parser::new::<T>(&file.path).map_err(|it| cannot_read(&file.path, it))?;
    let mut is_record = |text: &[u8]| {
        let text = String::from_utf8_lossy(text);
        options.time.apply(|| parser.record::<T>(&text).is_ok())
    };
    let name = file.path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_document = name.split('.').skip(1).any(|extension| extension == "json");
    let mut detector =
        ArrayDetector { layout: Layout::of::<T>(), is_record: &mut is_record, is_document };
    let framing =
        input.peek(|head| Framing::of(head, &mut detector)).map_err(|it| file.cannot_read(&it))?;
    Ok((input, framing.unwrap_or(Framing::Lines), parser))
}

impl<T: Record> LineFormat<T> for Parser {
    #[inline(always)]
    fn parse(&mut self, line: &str) -> Result<Option<T>, String> {
        match self.record(line) {
            Ok(record) => Ok(Some(record)),
            Err(_) if line.trim().is_empty() => Ok(None),
            Err(bad) => Err(bad.describe(line, 0).1),
        }
    }
}

impl<T: Record> Cursor<T> for JsonCursor {
    #[inline(always)]
    fn step(&mut self) -> Result<Step<T>> {
        match self {
            Self::Lines(lines) => lines.step(),
            Self::Documents(documents) => documents.step(),
        }
    }

    #[inline]
    fn offset(&self) -> u64 {
        match self {
            Self::Lines(lines) => Cursor::<T>::offset(lines),
            Self::Documents(documents) => Cursor::<T>::offset(documents),
        }
    }

    fn advance(&self, split: &mut FileSplit) {
        match self {
            Self::Lines(lines) => Cursor::<T>::advance(lines, split),
            Self::Documents(documents) => Cursor::<T>::advance(documents, split),
        }
    }
}
