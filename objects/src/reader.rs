//! Reads an object as a file is read.

use std::io::{self, ErrorKind, Read, Seek, SeekFrom};

use bytes::{Buf, Bytes};

use crate::Object;
use crate::bucket::{Body, Head};

/// The first request after a seek is for few bytes, since many readers want only a header. Each next one is for
/// eight times as many.
const FIRST_RANGE: u64 = 128 << 10;
const LONGEST_RANGE: u64 = 64 << 20;

/// How many responses in a row may break off before their first byte.
const MOST_BREAKS: u32 = 5;

/// One version of an object. A response that breaks off is asked for again from where it stopped.
pub struct Reader {
    object: Object,
    head: Head,
    position: u64,
    /// The bytes at `position` that have arrived, and the rest of their response.
    buffer: Bytes,
    body: Option<Body>,
    range: u64,
}

impl Reader {
    pub(crate) fn new(object: Object, head: Head) -> Self {
        Self { object, head, position: 0, buffer: Bytes::new(), body: None, range: FIRST_RANGE }
    }

    /// The size and the tag of what it reads.
    pub fn head(&self) -> &Head {
        &self.head
    }

    /// Another reader of the same version, at its start.
    #[must_use]
    pub fn reopen(&self) -> Self {
        Self::new(self.object.clone(), self.head.clone())
    }

    fn fill(&mut self) -> io::Result<()> {
        let mut breaks = 0;
        while self.buffer.is_empty() && self.position < self.head.length {
            if self.body.is_none() {
                let range = self.position..self.head.length.min(self.position + self.range);
                self.body =
                    Some(self.object.bucket.get(&self.object.key, range, &self.head.tag)?);
                self.range = LONGEST_RANGE.min(8 * self.range);
            }
            match self.body.as_mut().and_then(Iterator::next) {
                Some(Ok(bytes)) => self.buffer = bytes,
                _ if breaks < MOST_BREAKS => (self.body, breaks) = (None, breaks + 1),
                Some(Err(error)) => return Err(error),
                None => {
                    return Err(io::Error::other("the server sends less than it has announced"));
                }
            }
        }
        Ok(())
    }
}

impl Read for Reader {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.fill()?;
        let count = into.len().min(self.buffer.len());
        self.buffer.copy_to_slice(&mut into[..count]);
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Reader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(offset) => self.head.length.checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        let position = position.ok_or(ErrorKind::InvalidInput)?;
        if position != self.position {
            (self.position, self.buffer, self.body, self.range) =
                (position, Bytes::new(), None, FIRST_RANGE);
        }
        Ok(position)
    }
}
