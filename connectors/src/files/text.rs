//! Text files, a line to a record.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::task::Waker;

use chainfuse_core::connector::{Progress, Source, SourceOutput, SourceReader};
use chainfuse_core::operator::Setup;
use chainfuse_core::{Record, Result};
use serde::{Deserialize, Serialize};

use super::Files;
use super::discover::{Found, cannot_read};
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

/// A part of a file.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum FileSplit {
    /// The lines that start at or after `start` and before `end`.
    Range { path: PathBuf, start: u64, end: u64 },
    /// All of a pipe or a device, which may block.
    Stream { path: PathBuf },
}

impl<T: Record> Source for FileLines<T> {
    type Item = T;
    type Split = FileSplit;
    type Reader = FileLinesReader<T>;
    const NAME: &'static str = "files";

    fn splits(&self, parallelism: usize) -> Result<Vec<FileSplit>> {
        let mut splits = Vec::new();
        for Found { path, length } in self.files.discover()? {
            let Some(length) = length else {
                splits.push(FileSplit::Stream { path });
                continue;
            };
            let parts = (length / SMALLEST_SPLIT).clamp(1, parallelism as u64);
            // The last part is open-ended, since some files are longer than they say.
            let boundary = |part| if part == parts { u64::MAX } else { length / parts * part };
            let range = |part| FileSplit::Range {
                path: path.clone(),
                start: boundary(part),
                end: boundary(part + 1),
            };
            splits.extend((0..parts).map(range));
        }
        Ok(splits)
    }

    fn open(self, setup: &Setup) -> Result<FileLinesReader<T>> {
        let (max_line_bytes, waker) = (self.max_line_bytes, setup.waker());
        Ok(FileLinesReader {
            decode: self.decode,
            waiting: VecDeque::new(),
            current: None,
            splits_read: 0,
            max_line_bytes,
            waker,
        })
    }
}

pub struct FileLinesReader<T> {
    decode: Decode<T>,
    waiting: VecDeque<FileSplit>,
    current: Option<Reading<T>>,
    splits_read: usize,
    max_line_bytes: usize,
    waker: Waker,
}

enum Reading<T> {
    Range(Range),
    Stream(Pump<T>),
}

impl<T: Record> FileLinesReader<T> {
    fn begin(&self, split: FileSplit) -> Result<Reading<T>> {
        let Self { max_line_bytes, decode, .. } = *self;
        match split {
            FileSplit::Range { path, start, end } => {
                let (input, offset) =
                    seek_line(&path, start, end).map_err(|error| cannot_read(&path, error))?;
                Ok(Reading::Range(Range {
                    lines: LineReader::new(input, offset, max_line_bytes),
                    path,
                    end,
                }))
            }
            FileSplit::Stream { path } => {
                let lines = move || -> Box<dyn Iterator<Item = Result<T>>> {
                    match File::open(&path).map(BufReader::new) {
                        Ok(input) => Box::new(
                            LineReader::new(input, 0, max_line_bytes)
                                .into_records(path.display().to_string(), decode),
                        ),
                        Err(error) => Box::new(std::iter::once(Err(cannot_read(&path, error)))),
                    }
                };
                Pump::start(self.waker.clone(), lines).map(Reading::Stream)
            }
        }
    }
}

impl<T: Record> SourceReader for FileLinesReader<T> {
    type Item = T;
    type Split = FileSplit;

    fn add_split(&mut self, split: FileSplit) -> Result<()> {
        self.waiting.push_back(split);
        Ok(())
    }

    fn poll(&mut self, out: &mut SourceOutput<T>) -> Result<Progress> {
        let progress = match &mut self.current {
            Some(Reading::Range(range)) => range.poll(self.decode, out)?,
            Some(Reading::Stream(pump)) => pump.poll(out)?,
            None => Progress::End,
        };
        if progress != Progress::End {
            return Ok(progress);
        }
        if self.current.is_some() {
            out.finish_split(self.splits_read);
            self.splits_read += 1;
            out.select_split(self.splits_read);
        }
        self.current = self.waiting.pop_front().map(|split| self.begin(split)).transpose()?;
        Ok(if self.current.is_some() { Progress::More } else { Progress::End })
    }
}

struct Range {
    lines: LineReader<BufReader<File>>,
    path: PathBuf,
    end: u64,
}

impl Range {
    fn poll<T>(&mut self, decode: Decode<T>, out: &mut SourceOutput<T>) -> Result<Progress> {
        let enough = self.lines.offset() + BUFFER_BYTES as u64;
        while self.lines.offset() < self.end {
            let start = self.lines.offset();
            if out.room() == 0 || start >= enough {
                return Ok(Progress::More);
            }
            match self.lines.next_line().and_then(|line| line.map(decode).transpose()) {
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
}

/// Opens `path` at the first line that starts at or after `start`, looking no further than `end`.
fn seek_line(path: &Path, start: u64, end: u64) -> io::Result<(BufReader<File>, u64)> {
    let mut input = BufReader::with_capacity(BUFFER_BYTES, File::open(path)?);
    let Some(before) = start.checked_sub(1) else { return Ok((input, 0)) };
    input.seek(SeekFrom::Start(before))?;
    let skipped = input.by_ref().take(end - before).skip_until(b'\n')?;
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
