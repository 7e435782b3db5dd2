//! A part of a file with the position in it, and the proof that the file is still the same.

use std::cell::Cell;
use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::watch::{Tracking, nanoseconds};

/// How much of what comes before a part is looked at, to notice if its start has shifted.
const LEAD_IN: u64 = 4096;

/// The records of a file that start at or after `start` and before `end`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FileSplit {
    /// From where the source's own path leads, so that the input can be moved.
    pub(super) path: PathBuf,
    pub(super) start: u64,
    pub(super) end: u64,
    /// The number of the line or the Parquet row that comes next. It is 1 unless that is known.
    /// A split that is done has no next, and holds its file's [`Stamp`] here.
    pub(super) line: u64,
    /// Nothing for a pipe or a device, which has no positions and may block.
    pub(super) seen: Option<Seen>,
    #[serde(default)]
    pub(super) kind: Kind,
    /// Only for a file that is followed. Its `line` is then a line even when it is done.
    #[serde(default)]
    pub(super) tracking: Option<Tracking>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// It was there when the job started, and any subtask may read it.
    #[default]
    Listed,
    /// It has an owner, since it is watched or has grown after it was done.
    Watched,
    /// It has been read. It stays so that it is not taken for new.
    Done,
}

/// Bytes of a file that have been read, and their CRC-32.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seen {
    from: u64,
    to: u64,
    checksum: u32,
}

/// A file's time and length in one number. While that stays, the file need not be read to compare it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Stamp(u64);

impl Stamp {
    pub fn of(file: &Metadata) -> Self {
        Self::new(file.len(), file.modified().map_or(0, nanoseconds))
    }

    /// `modified` is in nanoseconds since 1970.
    pub fn new(length: u64, modified: u64) -> Self {
        let time = Duration::from_nanos(modified);
        Self((time.as_secs() << 30 | u64::from(time.subsec_nanos())) ^ length.reverse_bits())
    }
}

impl FileSplit {
    pub(super) fn whole(path: PathBuf, is_regular: bool) -> Self {
        let seen = is_regular.then(Seen::default);
        Self { path, start: 0, end: u64::MAX, line: 1, seen, kind: Kind::Listed, tracking: None }
    }

    /// Whether it goes up to the end of its file.
    pub(super) fn is_tail(&self) -> bool {
        self.end == u64::MAX
    }

    /// Marks it as read, from a file that had this `stamp` before.
    pub(super) fn finish(&mut self, stamp: Stamp) {
        (self.kind, self.line) = (Kind::Done, stamp.0);
    }

    pub(super) fn was_read_at(&self, stamp: Stamp) -> bool {
        self.line == stamp.0
    }
}

impl Seen {
    /// For a part of the file at `path` that starts at `start`.
    pub fn leading_up_to(path: &Path, start: u64) -> io::Result<Self> {
        Self::read(path, start.saturating_sub(LEAD_IN), start)
    }

    /// For all of `bytes`, which start at `from` in their file.
    pub fn of(mut bytes: impl Read, from: u64) -> io::Result<Self> {
        let mut seen = Self { from, to: from, checksum: 0 };
        io::copy(&mut bytes, &mut seen)?;
        Ok(seen)
    }

    /// Adds the `bytes` that come next.
    pub fn extend(&mut self, bytes: &[u8]) {
        let mut checksum = crc32fast::Hasher::new_with_initial(self.checksum);
        checksum.update(bytes);
        (self.to, self.checksum) = (self.to + bytes.len() as u64, checksum.finalize());
    }

    pub fn start(self) -> u64 {
        self.from
    }

    pub fn end(self) -> u64 {
        self.to
    }

    /// Reads the same bytes again, and fails if they differ.
    pub fn verify(self, path: &Path) -> io::Result<()> {
        if Self::read(path, self.from, self.to)? == self {
            return Ok(());
        }
        Err(io::Error::other(format!(
            "it has changed between bytes {} and {}, which were read before the checkpoint\n\
             help: put the file back as it was, or start anew with another checkpoint folder",
            self.from, self.to
        )))
    }

    fn read(path: &Path, from: u64, to: u64) -> io::Result<Self> {
        if to <= from {
            return Self::of(io::empty(), from);
        }
        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start(from))?;
        Self::of(file.take(to - from), from)
    }
}

impl Write for Seen {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.extend(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A file that extends what has been [`Seen`] of it whenever it reads on from there.
pub struct SummedFile {
    file: File,
    position: u64,
    seen: Rc<Cell<Seen>>,
}

impl SummedFile {
    pub fn open(path: &Path, seen: Rc<Cell<Seen>>) -> io::Result<Self> {
        Ok(Self { file: File::open(path)?, position: 0, seen })
    }
}

impl Read for SummedFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (count, mut seen) = (self.file.read(buffer)?, self.seen.get());
        let known = seen.to.checked_sub(self.position).and_then(|known| known.try_into().ok());
        self.position += count as u64;
        if let Some(new) = known.and_then(|known| buffer[..count].get(known..)) {
            seen.extend(new);
            self.seen.set(seen);
        }
        Ok(count)
    }
}

impl Seek for SummedFile {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = self.file.seek(to)?;
        Ok(self.position)
    }
}
