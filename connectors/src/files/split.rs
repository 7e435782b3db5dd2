//! A part of a file with the position in it, and the proof that the file is still the same.

use std::cell::Cell;
use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};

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
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// It was there when the job started, and any subtask may read it.
    #[default]
    Listed,
    /// It belongs to the owner of its path, since it is watched or has grown after it was done.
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
        let time = file.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        let time = time.unwrap_or_default();
        Self((time.as_secs() << 30 | u64::from(time.subsec_nanos())) ^ file.len().reverse_bits())
    }
}

impl FileSplit {
    pub(super) fn whole(path: PathBuf, is_regular: bool) -> Self {
        let seen = is_regular.then(Seen::default);
        Self { path, start: 0, end: u64::MAX, line: 1, seen, kind: Kind::Listed }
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
        let nothing = Self { from, to: from, checksum: 0 };
        if to <= from {
            return Ok(nothing);
        }
        let mut file = SummedFile::open(path, Rc::new(Cell::new(nothing)))?;
        file.seek(SeekFrom::Start(from))?;
        io::copy(&mut file.by_ref().take(to - from), &mut io::sink())?;
        Ok(file.seen.get())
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
        let (count, seen) = (self.file.read(buffer)?, self.seen.get());
        let known = seen.to.checked_sub(self.position).and_then(|known| known.try_into().ok());
        self.position += count as u64;
        if let Some(new) = known.and_then(|known| buffer[..count].get(known..)) {
            let mut checksum = crc32fast::Hasher::new_with_initial(seen.checksum);
            checksum.update(new);
            self.seen.set(Seen { to: self.position, checksum: checksum.finalize(), ..seen });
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
