//! Bytes to lines, for files, sockets and standard input alike.

use std::io::{self, BufRead, Read};
use std::{fmt, iter};

use chainfuse_core::Result;
use serde::de::DeserializeOwned;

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
    Malformed { column: usize, problem: String },
}

impl<R: BufRead> LineReader<R> {
    /// Reads `input`, which stands at the start of a line, `offset` bytes into the text.
    pub fn new(input: R, offset: u64, max_line_bytes: usize) -> Self {
        Self { input, max_line_bytes, offset, bytes: Vec::new() }
    }

    pub fn offset(&self) -> u64 {
        self.offset
    }

    pub fn input(&self) -> &R {
        &self.input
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

    /// All the records of an input that is read from its start. Errors name `origin` and the line.
    pub fn into_records<T>(
        mut self,
        origin: String,
        decode: Decode<T>,
    ) -> impl Iterator<Item = Result<T>> {
        let decoded =
            iter::from_fn(move || self.next_line().transpose().map(|line| line.and_then(decode)));
        (1..).zip(decoded).filter_map(move |(line, record)| {
            record.map_err(|error| error.at(&origin, line).into()).transpose()
        })
    }
}

impl LineError {
    /// The message for this error on that line of `origin`.
    pub fn at(&self, origin: impl fmt::Display, line: u64) -> String {
        let place = format!("{origin}, line {line}");
        match self {
            Self::Io(error) => format!("{place}: {error}"),
            Self::NotUtf8 { byte } => {
                format!("{place}: byte {byte} is not valid UTF-8; convert the text to UTF-8")
            }
            Self::TooLong { limit } => {
                format!(
                    "{place}: the line is longer than {limit} bytes; raise `max_line_bytes` if that is intended"
                )
            }
            Self::Malformed { column, problem } => format!("{place}, column {column}: {problem}"),
        }
    }
}

/// Makes a record of a line, or none.
pub type Decode<T> = fn(&str) -> Result<Option<T>, LineError>;

#[allow(clippy::unnecessary_wraps, reason = "it is a `Decode`")]
pub fn text(line: &str) -> Result<Option<String>, LineError> {
    Ok(Some(line.to_owned()))
}

/// Skips blank lines.
pub fn json<T: DeserializeOwned>(line: &str) -> Result<Option<T>, LineError> {
    if line.trim().is_empty() {
        return Ok(None);
    }
    serde_json::from_str(line).map(Some).map_err(|error| {
        // The parser saw one line, so its own place would mislead.
        let (message, place) =
            (error.to_string(), format!(" at line {} column {}", error.line(), error.column()));
        LineError::Malformed {
            column: error.column(),
            problem: message.trim_end_matches(&place).to_owned(),
        }
    })
}
