//! Recognizes the bytes that have been read of a file, in that file or in another.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::checksum::Seen;
use super::preemption::preemption_point;

/// The length of each of the [`Edges`].
const EDGE: usize = 1024;
pub const EDGE_BYTES: u64 = EDGE as u64;

#[derive(Debug, Clone, Copy)]
pub struct Fingerprint {
    pub seen: Seen,
    /// `None` for a position that was stored before the file was followed.
    pub edges: Option<Edges>,
}

/// The CRC-32 of the first and of the last bytes that have been read, which are cheap to compare.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Edges(u32, u32);

/// How a file compares with a [`Fingerprint`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Likeness {
    /// It starts with all the bytes that have been read.
    Whole,
    /// It starts with the first of them, and ends before the last.
    Beginning,
    /// It ends before anything can be compared.
    TooShort,
    Different,
}

/// How a copy compares with the log as that is now.
pub enum Overlap {
    /// The log begins with the whole copy, which has this length.
    Within(u64),
    /// The copy begins with the whole log, and goes on.
    Beyond,
    Diverging,
}

impl Fingerprint {
    pub fn empty() -> Self {
        Self { seen: Seen::default(), edges: Some(Edges::default()) }
    }

    /// The fingerprint of a `file` that is known to hold the bytes of `seen`.
    pub fn of(file: &File, seen: Seen) -> io::Result<Self> {
        Ok(Self {
            seen,
            edges: Some(Edges::new(&head(file, seen.end())?, &tail(file, seen.end())?)),
        })
    }

    pub fn of_all(mut file: &File) -> io::Result<Self> {
        file.rewind()?;
        Self::of(file, Seen::of(file, 0)?)
    }

    /// Where the bytes that have been read end.
    pub fn end(self) -> u64 {
        self.seen.end()
    }

    /// The last bytes that have been read, if `file` still has them and the first.
    pub fn verified_tail(self, file: &File) -> io::Result<Option<Vec<u8>>> {
        let (head, tail) = (head(file, self.end())?, tail(file, self.end())?);
        let is_long_enough = tail.len() as u64 == self.end().min(EDGE_BYTES);
        let is_same = self.edges.is_none_or(|edges| edges == Edges::new(&head, &tail));
        Ok((is_long_enough && is_same).then_some(tail))
    }

    /// Adds the `bytes` that follow its [`verified_tail`](Self::verified_tail).
    pub fn extend(&mut self, mut tail: Vec<u8>, bytes: &[u8]) {
        let has_whole_head = self.end() >= EDGE_BYTES;
        self.seen.extend(bytes);
        tail.extend_from_slice(bytes);
        let length = tail.len().min(EDGE);
        let new = Edges::new(&tail[..length], &tail[tail.len() - length..]);
        let head = self.edges.filter(|_| has_whole_head).unwrap_or(new).0;
        self.edges = Some(Edges(head, new.1));
    }

    /// Compares `content` with the bytes that have been read. It reads that many bytes of it,
    /// unless the first ones differ.
    pub fn compare(self, mut content: impl Read) -> io::Result<Likeness> {
        let (mut head, wanted) = (Vec::new(), self.end().min(EDGE_BYTES));
        if (content.by_ref().take(wanted).read_to_end(&mut head)? as u64) < wanted {
            return Ok(Likeness::TooShort);
        }
        if self.edges.is_some_and(|edges| edges.0 != crc32fast::hash(&head)) {
            return Ok(Likeness::Different);
        }
        let mut content = head.as_slice().chain(content).take(self.end());
        let skipped = io::copy(&mut content.by_ref().take(self.seen.start()), &mut io::sink())?;
        Ok(match Seen::of(content, skipped)? {
            seen if seen == self.seen => Likeness::Whole,
            seen if seen.end() < self.end() && self.edges.is_some() => Likeness::Beginning,
            _ => Likeness::Different,
        })
    }
}

impl Edges {
    fn new(head: &[u8], tail: &[u8]) -> Self {
        Self(crc32fast::hash(head), crc32fast::hash(tail))
    }
}

/// Compares `copy` with `log`, reading both up to their first difference.
pub fn overlap(copy: impl Read, log: impl Read) -> io::Result<Overlap> {
    let (mut copy, mut log, mut length) = (BufReader::new(copy), BufReader::new(log), 0);
    loop {
        let (copied, current) = (copy.fill_buf()?, log.fill_buf()?);
        let count = copied.len().min(current.len());
        match count {
            0 if copied.is_empty() => return Ok(Overlap::Within(length)),
            0 => return Ok(Overlap::Beyond),
            _ if copied[..count] != current[..count] => return Ok(Overlap::Diverging),
            _ => length += count as u64,
        }
        copy.consume(count);
        log.consume(count);
    }
}

/// The bytes of `file` up to `end`.
pub fn first(file: &Arc<File>, end: u64) -> io::Result<impl Read + use<>> {
    preemption_point();
    let mut file = Arc::clone(file);
    file.rewind()?;
    Ok(file.take(end))
}

/// The first [`EDGE_BYTES`] of the bytes before `end`, as far as `file` has them.
pub fn head(file: &File, end: u64) -> io::Result<Vec<u8>> {
    tail(file, end.min(EDGE_BYTES))
}

/// The last [`EDGE_BYTES`] of the bytes before `end`, as far as `file` has them.
pub fn tail(mut file: &File, end: u64) -> io::Result<Vec<u8>> {
    preemption_point();
    let start = file.seek(SeekFrom::Start(end.saturating_sub(EDGE_BYTES)))?;
    let mut bytes = Vec::with_capacity(EDGE);
    file.take(end - start).read_to_end(&mut bytes)?;
    Ok(bytes)
}
