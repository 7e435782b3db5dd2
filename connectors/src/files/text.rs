//! Text files, a line to a record.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::task::Waker;

use chainfuse_core::connector::{Progress, Source, SourceOutput};
use chainfuse_core::operator::Setup;
use chainfuse_core::{Record, Result};

use super::Files;
use super::discover::{Found, cannot_read};
use super::reader::{Cursor, FileReader};
use super::split::{FileSplit, Seen, WatchedFile};
use crate::lines::{Decode, LineReader, MAX_LINE_BYTES};
use crate::pump::Pump;

/// A file is cut into no more splits than it has of these.
const SMALLEST_SPLIT: u64 = 1 << 20;

/// The size of a read, and about the most text in one chunk.
const BUFFER_BYTES: usize = 64 << 10;

/// The source that [`Files::lines`] and [`Files::json_lines`] return.
#[derive(Debug)]
#[must_use]
pub struct FileLines<T = String> {
    files: Files,
    decode: Decode<T>,
    max_line_bytes: usize,
}

impl<T> Clone for FileLines<T> {
    fn clone(&self) -> Self {
        Self { files: self.files.clone(), ..*self }
    }
}

impl<T> FileLines<T> {
    pub(super) fn new(files: Files, decode: Decode<T>) -> Self {
        Self { files, decode, max_line_bytes: MAX_LINE_BYTES }
    }

    /// Sets the length beyond which a line fails the job, 16 MiB by default.
    pub fn max_line_bytes(self, bytes: usize) -> Self {
        Self { max_line_bytes: bytes, ..self }
    }
}

impl<T: Record> Source for FileLines<T> {
    type Item = T;
    type Split = FileSplit;
    type Reader = FileReader<T>;
    const NAME: &'static str = "files";

    fn splits(&self, parallelism: usize) -> Result<Vec<FileSplit>> {
        let mut splits = Vec::new();
        for Found { path, length } in self.files.discover()? {
            let (file, whole) =
                (self.files.resolve(&path), FileSplit::whole(path, length.is_some()));
            let length = length.unwrap_or(0);
            let parts = (length / SMALLEST_SPLIT).clamp(1, parallelism as u64);
            // The last part is open-ended, since some files are longer than they say.
            let boundary = |part| if part == parts { u64::MAX } else { length / parts * part };
            for (start, end) in (0..parts).map(|part| (boundary(part), boundary(part + 1))) {
                let seen = whole.seen.map(|_| Seen::leading_up_to(&file, start)).transpose();
                let seen = seen.map_err(|error| cannot_read(&file, error))?;
                splits.push(FileSplit { start, end, seen, ..whole.clone() });
            }
        }
        Ok(splits)
    }

    fn open(self, setup: &Setup) -> Result<FileReader<T>> {
        let waker = setup.waker();
        Ok(FileReader::new(self.files.clone(), setup, move |path, split| {
            self.begin(path, split, &waker)
        }))
    }
}

impl<T: Record> FileLines<T> {
    fn begin(&self, path: PathBuf, split: &FileSplit, waker: &Waker) -> Result<Box<dyn Cursor<T>>> {
        let Self { max_line_bytes, decode, .. } = *self;
        if let Some(seen) = split.seen {
            let (input, offset) = WatchedFile::open(&path, seen)
                .and_then(|file| seek_line(file, split.start, split.end))
                .map_err(|error| cannot_read(&path, error))?;
            let lines = LineReader::new(input, offset, max_line_bytes);
            return Ok(Box::new(Range { lines, decode, path, end: split.end }));
        }
        let lines = move || -> Box<dyn Iterator<Item = Result<T>>> {
            match File::open(&path).map(BufReader::new) {
                Ok(input) => Box::new(
                    LineReader::new(input, 0, max_line_bytes)
                        .into_records(path.display().to_string(), decode),
                ),
                Err(error) => Box::new(std::iter::once(Err(cannot_read(&path, error)))),
            }
        };
        Ok(Box::new(Pump::start(waker.clone(), lines)?))
    }
}

impl<T: Send + 'static> Cursor<T> for Pump<T> {
    fn poll(&mut self, out: &mut SourceOutput<T>) -> Result<Progress> {
        self.poll(out)
    }

    fn advance(&self, _: &mut FileSplit) {}
}

struct Range<T> {
    lines: LineReader<BufReader<WatchedFile>>,
    decode: Decode<T>,
    path: PathBuf,
    end: u64,
}

impl<T> Cursor<T> for Range<T> {
    fn poll(&mut self, out: &mut SourceOutput<T>) -> Result<Progress> {
        let enough = self.lines.offset() + BUFFER_BYTES as u64;
        while self.lines.offset() < self.end {
            let start = self.lines.offset();
            if out.room() == 0 || start >= enough {
                return Ok(Progress::More);
            }
            match self.lines.next_line().and_then(|line| line.map(self.decode).transpose()) {
                Ok(Some(Some(record))) => out.emit(record),
                Ok(Some(None)) => {}
                Ok(None) => break,
                Err(error) => {
                    let line = line_at(&self.path, start)
                        .map_err(|error| cannot_read(&self.path, error))?;
                    return Err(error.at(self.path.display(), line).into());
                }
            }
        }
        Ok(Progress::End)
    }

    fn advance(&self, split: &mut FileSplit) {
        (split.start, split.seen) = (self.lines.offset(), Some(self.lines.input().get_ref().seen));
    }
}

/// Goes to the first line that starts at or after `start`, looking no further than `end`.
fn seek_line(file: WatchedFile, start: u64, end: u64) -> io::Result<(BufReader<WatchedFile>, u64)> {
    let mut input = BufReader::with_capacity(BUFFER_BYTES, file);
    let Some(before) = start.checked_sub(1) else { return Ok((input, 0)) };
    input.seek(SeekFrom::Start(before))?;
    let skipped = input.by_ref().take(end.saturating_sub(before)).skip_until(b'\n')?;
    Ok((input, before + skipped as u64))
}

/// The number of the line that starts at `offset`. A split does not know it, so an error counts.
fn line_at(path: &Path, offset: u64) -> io::Result<u64> {
    let (mut before, mut line) = (BufReader::new(File::open(path)?.take(offset)), 1);
    while before.skip_until(b'\n')? > 0 {
        line += 1;
    }
    Ok(line)
}
