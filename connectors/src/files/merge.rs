//! Reads files that have event time as one stream, in the order of their records' times.
//!
//! Read one after another, the unread files would hold event time back, and every window would stay in
//! memory until the last file's turn. So the first record of each file is looked at, a file is opened when
//! time reaches that, and the open files are merged record by record.
//!
//! The merged stream is a single split to the watermarks. A record is emitted only when the next record of
//! every other file is at least as new, so it is late there exactly if it is late within its own file. The
//! order follows from the positions in the files alone, and so is the same after a restore.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::path::Path;

use chainfuse_core::connector::{Progress, SourceOutput};
use chainfuse_core::time::TimeFormat;
use chainfuse_core::{Result, Timestamp};

use super::Files;
use super::cursor::{Cursor, Format, POLL_BYTES, Step, emit_step};
use super::options::Options;
use super::split::{FileSplit, Stamp};

/// The fewest files that a subtask may have open, however many subtasks share the limit.
const FEWEST_OPEN: usize = 4;

/// How many blank or bad lines are passed in search of a file's first record.
const LONGEST_PREAMBLE: usize = 100;

/// Where a split stands in the merge: the time of its next record, and then its place in the input.
type Turn = (Timestamp, usize);

/// The splits of one subtask, each of which is unseen, then waiting, then open.
pub struct Merge<T, F: Format<T>> {
    files: Files,
    options: Options,
    /// Those whose first record has not been looked at, from the last in the input to the first.
    unseen: Vec<FileSplit>,
    /// From the latest to the earliest, once none is unseen.
    waiting: Vec<(Turn, FileSplit)>,
    open: BinaryHeap<Box<OpenFile<T, F::Cursor>>>,
    most_open: usize,
    /// The number under which the records are handed over.
    split: usize,
    /// Present while more files overlap than may be open. It is the number of a split without records, which
    /// holds time back until the open files have ended, and then takes over.
    successor: Option<usize>,
}

struct OpenFile<T, C> {
    /// Its time is the least while there is no `next` record, so that one is read at once.
    turn: Turn,
    next: Option<T>,
    /// It starts at the `next` record, which a restore has to read again.
    split: FileSplit,
    cursor: C,
    time_format: TimeFormat,
    stamp: Stamp,
}

impl<T, F: Format<T>> Merge<T, F> {
    /// Takes over the numbered `splits`, which are in the order of the input, for one of so many `readers`.
    pub fn new(
        (files, options): (Files, Options),
        splits: impl DoubleEndedIterator<Item = (usize, FileSplit)>,
        readers: usize,
        out: &mut SourceOutput<T>,
    ) -> Self {
        let split = out.start_split();
        let unseen = splits.rev().map(|(number, split)| {
            out.finish_split(number);
            split
        });
        Self {
            files,
            options,
            unseen: unseen.collect(),
            waiting: Vec::new(),
            open: BinaryHeap::new(),
            most_open: (F::MOST_OPEN / readers).max(FEWEST_OPEN),
            split,
            successor: None,
        }
    }

    /// Hands over the next records, and adds the splits that end to those that are `done`.
    pub fn poll(
        &mut self,
        out: &mut SourceOutput<T>,
        done: &mut Vec<FileSplit>,
    ) -> Result<Progress> {
        if let Some(split) = self.unseen.pop() {
            self.waiting.push(((self.start_of(&split, out), self.waiting.len()), split));
            if self.unseen.is_empty() {
                self.waiting.sort_unstable_by_key(|(turn, _)| Reverse(*turn));
            }
            return Ok(Progress::More);
        }
        out.select_split(self.split);
        let mut bytes = 0;
        while out.room() > 0 && bytes < POLL_BYTES {
            if self.is_due() {
                return self.open_next(out).map(|()| Progress::More);
            }
            let Some(mut file) = self.open.peek_mut() else {
                let Some(successor) = self.successor.take() else { return Ok(Progress::End) };
                out.finish_split(std::mem::replace(&mut self.split, successor));
                break;
            };
            let offset = file.cursor.offset();
            if file.step(out)? {
                bytes += file.cursor.offset().saturating_sub(offset);
            } else {
                done.push(PeekMut::pop(file).finish());
            }
        }
        Ok(Progress::More)
    }

    /// The splits that have not ended.
    pub fn splits(&self) -> impl Iterator<Item = &FileSplit> {
        let waiting = self.waiting.iter().map(|(_, split)| split);
        self.open.iter().map(|file| &file.split).chain(waiting).chain(&self.unseen)
    }

    /// The file that the watermark of the split with this `number` waits for.
    pub fn path_of_split(&self, number: usize) -> Option<&Path> {
        let open = self.open.peek().filter(|_| number == self.split).map(|file| &file.split);
        let next = open.or(self.unseen.last()).or(self.waiting.last().map(|(_, split)| split));
        next.map(|split| &*split.path)
    }

    /// The time of the first record of `split`. Without one it is the least, so that the split is read first
    /// and any error comes up there.
    fn start_of(&self, split: &FileSplit, out: &mut SourceOutput<T>) -> Timestamp {
        let Ok(mut cursor) = F::open(&self.files.resolve(&split.path), split, &self.options) else {
            return Timestamp::MIN;
        };
        let format = cursor.time_format(&self.options.time);
        for _ in 0..LONGEST_PREAMBLE {
            match format.apply(|| cursor.step()) {
                Ok(Step::Record(record)) => return out.time_of(&record),
                Ok(Step::Skipped | Step::Bad(_)) => {}
                Ok(Step::End) | Err(_) => break,
            }
        }
        Timestamp::MIN
    }

    /// Whether a waiting split has to be opened before the next record is handed over.
    #[inline]
    fn is_due(&self) -> bool {
        let Some((turn, _)) = self.waiting.last() else { return false };
        self.successor.is_none() && self.open.peek().is_none_or(|file| *turn < file.turn)
    }

    fn open_next(&mut self, out: &mut SourceOutput<T>) -> Result<()> {
        if self.open.len() == self.most_open {
            self.successor = Some(out.start_split());
        } else if let Some(((_, place), split)) = self.waiting.pop() {
            let path = self.files.resolve(&split.path);
            let stamp = path.metadata().as_ref().map(Stamp::of).unwrap_or_default();
            let cursor = F::open(&path, &split, &self.options)?;
            let (turn, time_format) =
                ((Timestamp::MIN, place), cursor.time_format(&self.options.time));
            self.open.push(Box::new(OpenFile {
                turn,
                next: None,
                split,
                cursor,
                time_format,
                stamp,
            }));
        }
        Ok(())
    }
}

impl<T, C: Cursor<T>> OpenFile<T, C> {
    /// Hands over the next record and reads the one after it. It returns false at the end of the split.
    #[inline]
    fn step(&mut self, out: &mut SourceOutput<T>) -> Result<bool> {
        if let Some(record) = self.next.take() {
            out.emit(record);
        }
        self.cursor.advance(&mut self.split);
        // The user's function for the time runs outside the file's time format, as it does later.
        match self.time_format.apply(|| self.cursor.step())? {
            Step::Record(record) => {
                self.turn.0 = out.time_of(self.next.insert(record));
                Ok(true)
            }
            other => {
                self.turn.0 = Timestamp::MIN;
                self.cursor.advance(&mut self.split);
                emit_step(other, out)
            }
        }
    }

    fn finish(mut self) -> FileSplit {
        self.split.finish(self.stamp);
        self.split
    }
}

/// The file whose turn is first is the greatest, and so the top of the heap.
impl<T, C> Ord for OpenFile<T, C> {
    fn cmp(&self, other: &Self) -> Ordering {
        other.turn.cmp(&self.turn)
    }
}

impl<T, C> PartialOrd for OpenFile<T, C> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T, C> PartialEq for OpenFile<T, C> {
    fn eq(&self, other: &Self) -> bool {
        self.turn == other.turn
    }
}

impl<T, C> Eq for OpenFile<T, C> {}
