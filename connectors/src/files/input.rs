//! From the bytes of a file to its text.

use std::cell::Cell;
use std::fmt;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use chainfuse_core::{BoxError, Result};
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use serde::{Deserialize, Serialize};

use super::bookmark::Bookmark;
use super::cursor::Options;
use super::discover::cannot_read;
use super::split::{FileSplit, Seen, SummedFile};
use super::watch::View;
use super::zstd::Frames;
use crate::lines::MAX_LINE_BYTES;

/// The size of a read.
const BUFFER_BYTES: usize = 64 << 10;

/// For text that is not what it was read as.
pub const ENCODING_HELP: &str = "help: set `encoding`, for example to windows-1252 or utf-16le; compressed files end in .gz or .zst";

#[derive(Clone, Copy)]
pub struct TextOptions {
    pub encoding: &'static Encoding,
    pub skip_rows: u64,
    pub max_line_bytes: usize,
    /// Whether the file may still be written to. Its text then has no end: a read beyond the last
    /// byte fails with [`ErrorKind::WouldBlock`], so that nothing takes half a record for a whole.
    pub may_grow: bool,
}

impl Default for TextOptions {
    fn default() -> Self {
        Self { encoding: UTF_8, skip_rows: 0, max_line_bytes: MAX_LINE_BYTES, may_grow: false }
    }
}

/// The error of a cursor that needs more of a file that [may grow](TextOptions::may_grow).
#[derive(Debug)]
pub struct CaughtUp;

impl fmt::Display for CaughtUp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the rest of the file has not been written yet")
    }
}

impl std::error::Error for CaughtUp {}

/// The bytes of a file that [may grow](TextOptions::may_grow).
struct Growing<R>(R);

impl<R: Read> Read for Growing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 => Err(ErrorKind::WouldBlock.into()),
            count => Ok(count),
        }
    }
}

/// A file of text. Its offsets count the bytes of that text as UTF-8.
pub struct TextFile {
    pub path: PathBuf,
    pub options: TextOptions,
    pub seen: Rc<Cell<Seen>>,
    view: Option<Arc<View>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "gz" | "gzip" => Some(Self::Gzip),
            "zst" | "zstd" => Some(Self::Zstd),
            _ => None,
        }
    }

    pub fn decoder(self, compressed: impl BufRead + 'static) -> Box<dyn Read> {
        match self {
            Self::Gzip => Box::new(MultiGzDecoder::new(compressed)),
            Self::Zstd => Box::new(Frames::new(compressed)),
        }
    }
}

/// The text of a [`TextFile`] from some offset on.
pub struct Input {
    pub bytes: Bytes,
    pub offset: u64,
    pub decoding: Decoding,
    is_compressed: bool,
}

pub type Bytes = BufReader<Box<dyn Read>>;

/// The encoding that a text had in its file.
#[derive(Clone, Copy)]
pub struct Decoding(&'static Encoding);

fn buffered(bytes: impl Read + 'static) -> Bytes {
    BufReader::with_capacity(BUFFER_BYTES, Box::new(bytes))
}

impl TextFile {
    pub fn new(path: &Path, options: TextOptions, seen: Seen) -> Self {
        Self { path: path.to_owned(), options, seen: Rc::new(Cell::new(seen)), view: None }
    }

    /// The file that a cursor over `split` reads.
    pub fn of_split(path: &Path, split: &FileSplit, options: &Options) -> Self {
        let view = options.view.clone();
        Self { view, ..Self::new(path, options.text, split.seen.unwrap_or_default()) }
    }

    pub fn open(&self, offset: u64) -> Result<Input> {
        self.try_open(offset).map_err(|error| self.cannot_read(&error))
    }

    /// Opens it after the rows that are to be skipped.
    pub fn open_body(&self) -> Result<Input> {
        let mut input = self.open(0)?;
        for _ in 0..self.options.skip_rows {
            if !input.skip_line().map_err(|error| self.cannot_read(&error))? {
                break;
            }
        }
        Ok(input)
    }

    /// The number of lines that start before `offset`.
    pub fn lines_before(&self, offset: u64) -> Result<u64> {
        let (mut above, mut lines) = (self.open(0)?.bytes.take(offset), 0);
        while above.skip_until(b'\n').map_err(|error| self.cannot_read(&error))? > 0 {
            lines += 1;
        }
        Ok(lines)
    }

    pub fn cannot_read(&self, error: &io::Error) -> BoxError {
        if self.options.may_grow && error.kind() == ErrorKind::WouldBlock {
            return CaughtUp.into();
        }
        cannot_read(&self.path, error)
    }

    fn bytes_from(&self, position: u64) -> io::Result<Bytes> {
        if let Some(view) = &self.view {
            let bytes = view.bytes_from(position);
            return Ok(if self.options.may_grow {
                buffered(Growing(bytes))
            } else {
                buffered(bytes)
            });
        }
        let mut file = SummedFile::open(&self.path, Rc::clone(&self.seen))?;
        if position > 0 {
            file.seek(SeekFrom::Start(position))?;
        }
        Ok(buffered(file))
    }

    fn try_open(&self, offset: u64) -> io::Result<Input> {
        let compression =
            self.view.as_ref().map_or_else(|| Compression::of(&self.path), |view| view.compression);
        let (mut bytes, mut skipped) = (self.bytes_from(0)?, 0);
        if let Some(compression) = compression {
            bytes = buffered(compression.decoder(bytes));
        }
        let marked = Encoding::for_bom(bytes.fill_buf()?).map(|(encoding, _)| encoding);
        let encoding = marked.unwrap_or(self.options.encoding);
        if offset > 0 && compression.is_none() {
            let Bookmark { in_file, in_text } = match &self.view {
                _ if encoding == UTF_8 => Bookmark { in_file: offset, in_text: offset },
                Some(view) => view.bookmark_for(offset, encoding)?,
                None => Bookmark::default(),
            };
            if in_file > 0 {
                (bytes, skipped) = (self.bytes_from(in_file)?, in_text);
            }
        }
        if encoding != UTF_8 {
            bytes = buffered(DecodeReaderBytesBuilder::new().encoding(Some(encoding)).build(bytes));
        }
        io::copy(&mut bytes.by_ref().take(offset - skipped), &mut io::sink())?;
        Ok(Input {
            bytes,
            offset,
            decoding: Decoding(encoding),
            is_compressed: compression.is_some(),
        })
    }
}

impl Input {
    /// UTF-8 text that is in memory, and that starts at `offset`.
    pub fn of(text: Vec<u8>, offset: u64) -> Self {
        let bytes = BufReader::new(Box::new(io::Cursor::new(text)) as Box<dyn Read>);
        Self { bytes, offset, decoding: Decoding(UTF_8), is_compressed: false }
    }

    /// Whether its offsets are those of the file.
    pub fn is_plain(&self) -> bool {
        !self.is_compressed && self.decoding.0 == UTF_8
    }

    #[inline]
    pub fn consume(&mut self, count: usize) {
        self.bytes.consume(count);
        self.offset += count as u64;
    }

    /// Passes `byte` if it comes next.
    #[inline]
    pub fn skip(&mut self, byte: u8) -> io::Result<bool> {
        let is_next = self.bytes.fill_buf()?.first() == Some(&byte);
        self.consume(is_next.into());
        Ok(is_next)
    }

    /// Passes the last byte of a line that has been read. If that line had no ending then, it also
    /// passes one that has been appended since, and returns whether the line is still open.
    pub fn finish_line(&mut self) -> io::Result<bool> {
        if self.skip(b'\n')? {
            return Ok(false);
        }
        let is_there = !self.bytes.fill_buf()?.is_empty();
        self.consume(is_there.into());
        self.skip(b'\r')?;
        Ok(!self.skip(b'\n')?)
    }

    /// Passes the next LF, CRLF or CR, and returns whether there was one.
    fn skip_line(&mut self) -> io::Result<bool> {
        loop {
            let buffer = self.bytes.fill_buf()?;
            let (length, ending) = (buffer.len(), buffer.iter().position(|b| b"\r\n".contains(b)));
            self.consume(ending.unwrap_or(length));
            if length == 0 || ending.is_some() {
                return Ok(self.skip(b'\r')? | self.skip(b'\n')?);
            }
        }
    }
}

impl Decoding {
    /// The decoder puts U+FFFD for what is invalid, which must not pass for data.
    #[inline]
    pub fn check(self, text: &str) -> Result<(), String> {
        if self.0 == UTF_8 || !text.contains(char::REPLACEMENT_CHARACTER) {
            return Ok(());
        }
        Err(format!(
            "a character is not valid {}, or was lost in an earlier conversion\n{ENCODING_HELP}",
            self.0.name()
        ))
    }
}
