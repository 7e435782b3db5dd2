//! The checksum of the bytes that have been read of a file, which shows on a restore that the file
//! is still the same.

use std::cell::Cell;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use crate::storage::Opened;

/// How many bytes before a split are checksummed too, to notice if its start has shifted.
const LEAD_IN: u64 = 4096;

/// The range of a file's bytes that has been read, and its CRC-32.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seen {
    from: u64,
    to: u64,
    checksum: u32,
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

    /// Reads the same bytes again, and fails with [`io::ErrorKind::InvalidData`] if they differ.
    pub fn verify(self, path: &Path) -> io::Result<()> {
        if Self::read(path, self.from, self.to)? == self {
            return Ok(());
        }
        Err(io::Error::new(
            io::ErrorKind::InvalidData,
            format!(
                "it has changed between bytes {} and {}, which were read before the checkpoint\n\
             help: put the file back as it was, or start anew with another checkpoint folder",
                self.from, self.to
            ),
        ))
    }

    fn read(path: &Path, from: u64, to: u64) -> io::Result<Self> {
        if to <= from {
            return Self::of(io::empty(), from);
        }
        let mut file = Opened::new(path)?;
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
    file: Opened,
    position: u64,
    seen: Rc<Cell<Seen>>,
}

impl ChecksummedFile {
    pub fn open(path: &Path, seen: Rc<Cell<Seen>>) -> io::Result<Self> {
        Ok(Self { file: Opened::new(path)?, position: 0, seen })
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
