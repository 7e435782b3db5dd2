//! Opens a text file at an offset, and decompresses and decodes it to UTF-8.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use chainfuse_core::{BoxError, Result};
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::checksum::{ChecksummedFile, Seen};
use super::compression::Compression;
use super::discover::cannot_read;
use super::landmark::Landmark;
use super::options::{Options, TextOptions};
use super::seek_point::SeekPoint;
use super::split::FileSplit;
use super::view::View;

/// The size of one read from a file.
const BUFFER_BYTES: usize = 64 << 10;

/// The help for text that seems to be in another encoding, or compressed.
pub const ENCODING_HELP: &str = "help: set `encoding`, for example to windows-1252 or utf-16le; compressed files end in .gz or .zst";

/// The error of a cursor that needs more of a file that [may grow](TextOptions::may_grow).
#[derive(Debug, thiserror::Error)]
#[error("the rest of the file has not been written yet")]
pub struct CaughtUp;

/// Turns the end of a file that [may grow](TextOptions::may_grow) into [`ErrorKind::WouldBlock`].
struct Growing<R>(R);

impl<R: Read> Read for Growing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 => Err(ErrorKind::WouldBlock.into()),
            count => Ok(count),
        }
    }
}

/// A text file. Offsets in it count the bytes of its text after decompressing and decoding to
/// UTF-8.
pub struct TextFile {
    pub path: PathBuf,
    pub options: TextOptions,
    pub seen: Rc<Cell<Seen>>,
    view: Option<Arc<View>>,
    pub landmark: Option<Landmark>,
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
        let seen = Rc::new(Cell::new(seen));
        Self { path: path.to_owned(), options, seen, view: None, landmark: None }
    }

    /// The file that a cursor over `split` reads.
    pub fn of_split(path: &Path, split: &FileSplit, options: &Options) -> Self {
        let (view, landmark) = (options.view.clone(), options.landmark);
        Self { view, landmark, ..Self::new(path, options.text, split.seen.unwrap_or_default()) }
    }

    pub fn open(&self, offset: u64) -> Result<Input> {
        self.try_open(offset).map_err(|error| self.cannot_read(&error))
    }

    /// Opens the file just after the lines of `skip_rows`.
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
        let (from, mut lines) = self.landmark.map_or((0, 0), |it| (it.offset, it.line - 1));
        let mut above = self.open(from)?.bytes.take(offset.saturating_sub(from));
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
        let mut file = ChecksummedFile::open(&self.path, Rc::clone(&self.seen))?;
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
            let SeekPoint { in_file, in_text } = match &self.view {
                _ if encoding == UTF_8 => SeekPoint { in_file: offset, in_text: offset },
                Some(view) => view.seek_point_for(offset, encoding)?,
                None => SeekPoint::default(),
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

    /// Whether offsets in the text are also offsets in the file, so that a reader can seek.
    pub fn is_plain(&self) -> bool {
        !self.is_compressed && self.decoding.0 == UTF_8
    }

    #[inline]
    pub fn consume(&mut self, count: usize) {
        self.bytes.consume(count);
        self.offset += count as u64;
    }

    /// Consumes `byte` if it comes next, and returns whether it did.
    #[inline]
    pub fn skip(&mut self, byte: u8) -> io::Result<bool> {
        let is_next = self.bytes.fill_buf()?.first() == Some(&byte);
        self.consume(is_next.into());
        Ok(is_next)
    }

    /// Consumes the last byte of a line that was read earlier. If that line had no ending then, an
    /// ending that has been appended since is consumed too. Returns whether the line still has
    /// none.
    pub fn finish_line(&mut self) -> io::Result<bool> {
        if self.skip(b'\n')? {
            return Ok(false);
        }
        let is_there = !self.bytes.fill_buf()?.is_empty();
        self.consume(is_there.into());
        self.skip(b'\r')?;
        Ok(!self.skip(b'\n')?)
    }

    /// Consumes all up to and including the next LF, CRLF or CR, and returns whether there was one.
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
    /// Refuses decoded text that has U+FFFD, which the decoder puts for invalid bytes and which
    /// must not pass for data.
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
