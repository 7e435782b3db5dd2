//! Text files, a line to a record.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::task::Waker;

use chainfuse_core::Result;
use chainfuse_core::connector::{Progress, Source, SourceOutput, SourceReader};
use chainfuse_core::operator::Setup;
use serde::{Deserialize, Serialize};

use super::Files;
use super::discover::{Found, cannot_read};
use crate::lines::{LineReader, MAX_LINE_BYTES};
use crate::pump::Pump;

/// A file is cut into no more splits than it has of these.
const SMALLEST_SPLIT: u64 = 1 << 20;

/// The size of a read, and about the most text in one chunk.
const BUFFER_BYTES: usize = 64 << 10;

/// The source that [`Files::lines`] returns.
#[derive(Debug, Clone)]
#[must_use]
pub struct FileLines {
    files: Files,
    max_line_bytes: usize,
}

impl FileLines {
    pub(super) fn new(files: Files) -> Self {
        Self { files, max_line_bytes: MAX_LINE_BYTES }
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

impl Source for FileLines {
    type Item = String;
    type Split = FileSplit;
    type Reader = FileLinesReader;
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

    fn open(self, setup: &Setup) -> Result<FileLinesReader> {
        let (max_line_bytes, waker) = (self.max_line_bytes, setup.waker());
        Ok(FileLinesReader { waiting: VecDeque::new(), current: None, max_line_bytes, waker })
    }
}

pub struct FileLinesReader {
    waiting: VecDeque<FileSplit>,
    current: Option<Reading>,
    max_line_bytes: usize,
    waker: Waker,
}

enum Reading {
    Range(Range),
    Stream(Pump<String>),
}

impl FileLinesReader {
    fn begin(&self, split: FileSplit) -> Result<Reading> {
        let max_line_bytes = self.max_line_bytes;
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
                let lines = move || -> Box<dyn Iterator<Item = Result<String>>> {
                    match File::open(&path).map(BufReader::new) {
                        Ok(input) => Box::new(
                            LineReader::new(input, 0, max_line_bytes)
                                .into_lines(path.display().to_string()),
                        ),
                        Err(error) => Box::new(std::iter::once(Err(cannot_read(&path, error)))),
                    }
                };
                Pump::start(self.waker.clone(), lines).map(Reading::Stream)
            }
        }
    }
}

impl SourceReader for FileLinesReader {
    type Item = String;
    type Split = FileSplit;

    fn add_split(&mut self, split: FileSplit) -> Result<()> {
        self.waiting.push_back(split);
        Ok(())
    }

    fn poll(&mut self, out: &mut SourceOutput<String>) -> Result<Progress> {
        let progress = match &mut self.current {
            Some(Reading::Range(range)) => range.poll(out)?,
            Some(Reading::Stream(pump)) => pump.poll(out)?,
            None => Progress::End,
        };
        if progress != Progress::End {
            return Ok(progress);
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
    fn poll(&mut self, out: &mut SourceOutput<String>) -> Result<Progress> {
        let enough = self.lines.offset() + BUFFER_BYTES as u64;
        while self.lines.offset() < self.end {
            if out.room() == 0 || self.lines.offset() >= enough {
                return Ok(Progress::More);
            }
            match self.lines.next_line() {
                Ok(Some(line)) => out.emit(line.to_owned()),
                Ok(None) => break,
                Err(error) => {
                    let line = line_at(&self.path, self.lines.offset())
                        .map_err(|error| cannot_read(&self.path, error))?;
                    return Err(format!("{}, line {line}: {error}", self.path.display()).into());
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
