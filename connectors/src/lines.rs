//! Splits bytes into lines of bounded length, for files, sockets and standard input alike.

use std::fmt;
use std::io::{self, BufRead, Read};

use chainfuse_core::Result;

/// The default for the longest line, in bytes and without its ending.
pub const MAX_LINE_BYTES: usize = 16 << 20;

pub const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Reads UTF-8 lines that end in LF, CRLF or the end of the input.
pub struct LineReader<R> {
    input: R,
    max_line_bytes: usize,
    /// Where the next line starts.
    offset: u64,
    /// The last line, if it did not lie whole in the input's buffer.
    copy: Vec<u8>,
    /// The length of the last line if it did. It is consumed only before the next, since it is lent out.
    lent: usize,
    /// Whether the rest of a line that was too long is still to come.
    is_mid_line: bool,
}

/// Why a line could not be read. The caller adds the origin and the line number.
#[derive(Debug, thiserror::Error)]
pub enum LineError {
    #[error(transparent)]
    Io(io::Error),
    #[error("byte {byte} is not valid UTF-8")]
    NotUtf8 { byte: usize },
    #[error("the line is longer than {limit} bytes; raise `max_line_bytes` if that is intended")]
    TooLong { limit: usize },
}

impl<R: BufRead> LineReader<R> {
    /// Reads `input`, which stands at the start of a line, `offset` bytes into the text.
    pub fn new(input: R, offset: u64, max_line_bytes: usize) -> Self {
        Self { input, max_line_bytes, offset, copy: Vec::new(), lent: 0, is_mid_line: false }
    }

    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// The raw bytes of the last line.
    pub fn bytes(&mut self) -> &[u8] {
        last_line(&mut self.input, self.lent, &self.copy)
    }

    /// Whether the reader stands inside a line that was too long.
    pub fn is_mid_line(&self) -> bool {
        self.is_mid_line
    }

    /// Skips the rest of a line that was too long. That is a step of its own, so that the error
    /// need not wait for the line's end.
    pub fn skip_rest_of_line(&mut self) -> io::Result<()> {
        if self.is_mid_line {
            self.offset += self.input.skip_until(b'\n')? as u64;
            self.is_mid_line = false;
        }
        Ok(())
    }

    #[inline]
    pub fn next_line(&mut self) -> Result<Option<&str>, LineError> {
        self.input.consume(std::mem::take(&mut self.lent));
        self.copy.clear();
        let most = self.max_line_bytes.saturating_add(BYTE_ORDER_MARK.len() + "\r\n".len());
        self.read_line(most).map_err(LineError::Io)?;
        let mut line = last_line(&mut self.input, self.lent, &self.copy);
        let has_ending = line.ends_with(b"\n");
        self.offset += line.len() as u64;
        // A byte-order mark may start any line, since files are concatenated with their marks.
        line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line);
        if line.is_empty() {
            return Ok(None);
        }
        line = line.strip_suffix(b"\n").unwrap_or(line);
        line = line.strip_suffix(b"\r").unwrap_or(line);
        if line.len() > self.max_line_bytes {
            self.is_mid_line = !has_ending;
            return Err(LineError::TooLong { limit: self.max_line_bytes });
        }
        let valid = || line.utf8_chunks().next().map_or(0, |chunk| chunk.valid().len());
        simdutf8::basic::from_utf8(line)
            .map(Some)
            .map_err(|_| LineError::NotUtf8 { byte: valid() + 1 })
    }

    /// Reads up to `most` bytes of a line. A line that ends in the buffer stays there.
    #[inline]
    fn read_line(&mut self, most: usize) -> io::Result<()> {
        match self.input.fill_buf() {
            Ok([]) => return Ok(()),
            Ok(buffer) => {
                if let Some(end) = memchr::memchr(b'\n', buffer).filter(|&end| end < most) {
                    self.lent = end + 1;
                    return Ok(());
                }
            }
            Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
            Err(_) => {}
        }
        self.input.by_ref().take(most as u64).read_until(b'\n', &mut self.copy).map(drop)
    }

    /// All the lines of an input that is read from its start. Errors name `origin` and the line.
    pub fn into_lines(mut self, origin: &'static str) -> impl Iterator<Item = Result<String>> {
        (1..).map_while(move |number| {
            let line = self.next_line().map_err(|error| error.at(origin, number).into());
            line.map(|line| line.map(str::to_owned)).transpose()
        })
    }
}

/// The first `lent` bytes of the buffer of `input`, or else the `copy`.
#[inline]
fn last_line<'a>(input: &'a mut impl BufRead, lent: usize, copy: &'a [u8]) -> &'a [u8] {
    // A buffer that holds something is not filled again, so this cannot fail.
    if lent > 0 { &input.fill_buf().unwrap_or_default()[..lent] } else { copy }
}

impl LineError {
    /// The message for this error on that line of `origin`.
    pub fn at(&self, origin: impl fmt::Display, line: u64) -> String {
        format!("{origin}, line {line}: {self}")
    }
}
