//! A byte range of a file as a split, with the checksum that shows on a restore that the file is
//! still the same.

use std::cell::Cell;
use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::watch::{Tracking, nanoseconds};

/// How many bytes before a split are checksummed too, to notice if its start has shifted.
const LEAD_IN: u64 = 4096;

/// The records of a file that start at or after `start` and before `end`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FileSplit {
    /// Relative to the source's own path, so that the input can be moved.
    pub(super) path: PathBuf,
    pub(super) start: u64,
    pub(super) end: u64,
    /// The number of the next line or Parquet row, or 1 if that is unknown. A split that is done
    /// has no next line, and holds its file's [`Stamp`] here.
    pub(super) line: u64,
    /// The checksum of what has been read. `None` for a pipe or a device, which has no positions
    /// and may block.
    pub(super) seen: Option<Seen>,
    #[serde(default)]
    pub(super) kind: Kind,
    /// Present only for a followed file, whose `line` stays a line number even when it is done.
    #[serde(default)]
    pub(super) tracking: Option<Tracking>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// The file was there when the job started, and any subtask may read the split.
    #[default]
    Listed,
    /// The split belongs to one subtask, since its file is watched or has grown after it was done.
    Watched,
    /// The split has been read. It stays in checkpoints so that its file is not taken for new.
    Done,
}

/// The range of a file's bytes that has been read, and its CRC-32.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seen {
    from: u64,
    to: u64,
    checksum: u32,
}

/// A file's modification time and length in one number. While that is unchanged, the file need not
/// be read again to verify it.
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

    /// Whether the split reaches to the end of its file.
    pub(super) fn is_tail(&self) -> bool {
        self.end == u64::MAX
    }

    /// Marks the split as done. `stamp` is that of its file from before it was read.
    pub(super) fn finish(&mut self, stamp: Stamp) {
        (self.kind, self.line) = (Kind::Done, stamp.0);
    }

    pub(super) fn was_read_at(&self, stamp: Stamp) -> bool {
        self.line == stamp.0
    }
}

impl Seen {
    /// The checksum of the [`LEAD_IN`] before a split that starts at `start` in the file at `path`.
    pub fn leading_up_to(path: &Path, start: u64) -> io::Result<Self> {
        Self::read(path, start.saturating_sub(LEAD_IN), start)
    }

    /// The checksum of all of `bytes`, which start at `from` in their file.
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

/// A file that adds to its [`Seen`] checksum whenever a read goes beyond the end of that range.
pub struct ChecksummedFile {
    file: File,
    position: u64,
    seen: Rc<Cell<Seen>>,
}

impl ChecksummedFile {
    pub fn open(path: &Path, seen: Rc<Cell<Seen>>) -> io::Result<Self> {
        Ok(Self { file: File::open(path)?, position: 0, seen })
    }
}

impl Read for ChecksummedFile {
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

impl Seek for ChecksummedFile {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = self.file.seek(to)?;
        Ok(self.position)
    }
}
