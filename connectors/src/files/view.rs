//! A followed file as a cursor sees it: one inode, with a fixed length and fixed content.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use encoding_rs::Encoding;

use super::compression::Compression;
use super::fingerprint::Fingerprint;
use super::preemption::preemption_point;
use super::seek_point::SeekPoint;

pub struct View {
    pub file: Arc<File>,
    pub length: u64,
    pub compression: Option<Compression>,
    findings: Mutex<Findings>,
}

/// What reading through a [`View`] has found out.
pub struct Findings {
    pub fingerprint: Fingerprint,
    pub seek_point: SeekPoint,
    /// Whether a read has failed because the file was truncated or overwritten.
    pub has_changed: bool,
}

/// The bytes of a [`View`] from some position on.
pub struct ViewReader {
    view: Arc<View>,
    position: u64,
}

impl View {
    pub fn new(
        file: Arc<File>,
        length: u64,
        compression: Option<Compression>,
        fingerprint: Fingerprint,
        seek_point: SeekPoint,
    ) -> Arc<Self> {
        let findings = Mutex::new(Findings { fingerprint, seek_point, has_changed: false });
        Arc::new(Self { file, length, compression, findings })
    }

    pub fn findings(&self) -> MutexGuard<'_, Findings> {
        self.findings.lock()
    }

    /// Where to start decoding in order to come to `offset` in the text.
    pub fn seek_point_for(
        self: &Arc<Self>,
        offset: u64,
        encoding: &'static Encoding,
    ) -> io::Result<SeekPoint> {
        let last = self.findings().seek_point;
        if last.in_text > offset {
            return Ok(SeekPoint::default());
        }
        let next = last.advance(BufReader::new(self.bytes_from(last.in_file)), encoding, offset)?;
        self.findings().seek_point = next;
        Ok(next)
    }

    pub fn bytes_from(self: &Arc<Self>, position: u64) -> ViewReader {
        ViewReader { view: Arc::clone(self), position }
    }
}

impl Read for ViewReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (mut file, mut findings) = (&*self.view.file, self.view.findings());
        let rest = self.view.length.saturating_sub(self.position);
        let room = buffer.len().min(rest.try_into().unwrap_or(usize::MAX));
        if room == 0 {
            return Ok(0);
        }
        preemption_point();
        file.seek(SeekFrom::Start(self.position))?;
        let count = file.read(&mut buffer[..room])?;
        // Checked after the read, since the file may have been truncated and refilled just before it.
        let Some(tail) = findings.fingerprint.verified_tail(file)?.filter(|_| count > 0) else {
            findings.has_changed = true;
            return Err(io::Error::other("it has changed while it was read"));
        };
        let known = findings.fingerprint.end().checked_sub(self.position);
        if let Some(new) = known.and_then(|known| buffer[..count].get(known.try_into().ok()?..)) {
            findings.fingerprint.extend(tail, new);
        }
        self.position += count as u64;
        Ok(count)
    }
}
