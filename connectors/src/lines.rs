//! Bytes to lines, for files, sockets and standard input alike.

use std::io::{self, BufRead, Read};
use std::{fmt, iter};

use chainfuse_core::Result;

/// The default for the longest line, in bytes and without its ending.
pub const MAX_LINE_BYTES: usize = 16 << 20;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Reads UTF-8 lines that end in LF, CRLF or the end of the input.
pub struct LineReader<R> {
    input: R,
    max_line_bytes: usize,
    /// Where the next line starts.
    offset: u64,
    bytes: Vec<u8>,
}

/// Why a line could not be read. The caller knows where it was.
#[derive(Debug)]
pub enum LineError {
    Io(io::Error),
    NotUtf8 { byte: usize },
    TooLong { limit: usize },
}

impl<R: BufRead> LineReader<R> {
    /// Reads `input`, which stands at the start of a line, `offset` bytes into the text.
    pub fn new(input: R, offset: u64, max_line_bytes: usize) -> Self {
        Self { input, max_line_bytes, offset, bytes: Vec::new() }
    }

    pub fn offset(&self) -> u64 {
        self.offset
    }

    pub fn next_line(&mut self) -> Result<Option<&str>, LineError> {
        self.bytes.clear();
        let most = self.max_line_bytes.saturating_add(BYTE_ORDER_MARK.len() + "\r\n".len());
        let read = self.input.by_ref().take(most as u64).read_until(b'\n', &mut self.bytes);
        let mut line = &self.bytes[..read.map_err(LineError::Io)?];
        if self.offset == 0 {
            line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line);
        }
        if line.is_empty() {
            return Ok(None);
        }
        line = line.strip_suffix(b"\n").unwrap_or(line);
        line = line.strip_suffix(b"\r").unwrap_or(line);
        if line.len() > self.max_line_bytes {
            return Err(LineError::TooLong { limit: self.max_line_bytes });
        }
        let line = str::from_utf8(line)
            .map_err(|error| LineError::NotUtf8 { byte: error.valid_up_to() + 1 })?;
        self.offset += self.bytes.len() as u64;
        Ok(Some(line))
    }

    /// All the lines of an input that is read from its start. Errors name `origin` and the line.
    pub fn into_lines(mut self, origin: String) -> impl Iterator<Item = Result<String>> {
        let mut number = 0_u64;
        iter::from_fn(move || {
            number += 1;
            let line = self
                .next_line()
                .map_err(|error| format!("{origin}, line {number}: {error}").into());
            line.map(|line| line.map(str::to_owned)).transpose()
        })
    }
}

impl fmt::Display for LineError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Io(error) => error.fmt(f),
            Self::NotUtf8 { byte } => {
                write!(f, "byte {byte} is not valid UTF-8; convert the text to UTF-8")
            }
            Self::TooLong { limit } => {
                write!(
                    f,
                    "the line is longer than {limit} bytes; raise `max_line_bytes` if that is intended"
                )
            }
        }
    }
}
