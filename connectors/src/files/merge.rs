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
use chainfuse_core::{Result, Timestamp};

use super::Files;
use super::cursor::{Cursor, Format, POLL_BYTES, Step, emit_step};
use super::lane::{Lane, OpenLane, most_open};
use super::options::Options;
use super::split::FileSplit;

/// How many blank or bad lines are passed in search of a file's first record.
const LONGEST_PREAMBLE: usize = 100;

/// Where a lane stands in the merge: the time of its next record, and then its place in the input.
type Turn = (Timestamp, usize);

/// The lanes of one subtask, each of which is unseen, then waiting, then open.
pub struct Merge<T, F: Format<T>> {
    source: (Files, Options),
    /// Those whose first record has not been looked at, from the last in the input to the first.
    unseen: Vec<Lane>,
    /// From the latest to the earliest, once none is unseen.
    waiting: Vec<(Turn, Lane)>,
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
    /// Its split starts at the `next` record, which a restore has to read again.
    open: OpenLane<C>,
}

impl<T, F: Format<T>> Merge<T, F> {
    /// Takes over the numbered `lanes`, which go from the last to the first, for one of so many `readers`.
    pub fn new(
        source: (Files, Options),
        lanes: Vec<(usize, Lane)>,
        readers: usize,
        out: &mut SourceOutput<T>,
    ) -> Self {
        let split = out.start_split();
        let unseen = lanes.into_iter().map(|(number, lane)| {
            out.finish_split(number);
            lane
        });
        Self {
            source,
            unseen: unseen.collect(),
            waiting: Vec::new(),
            open: BinaryHeap::new(),
            most_open: most_open::<T, F>(readers),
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
        if let Some(lane) = self.unseen.pop() {
            self.waiting.push(((self.start_of(&lane.split, out), self.waiting.len()), lane));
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
            let offset = file.open.cursor.offset();
            if file.step(out)? {
                bytes += file.open.cursor.offset().saturating_sub(offset);
            } else {
                let OpenFile { turn: (_, place), open, .. } = *PeekMut::pop(file);
                return (open.finish_split(done))
                    .map_or(Ok(()), |lane| self.open(place, lane))
                    .map(|()| Progress::More);
            }
        }
        Ok(Progress::More)
    }

    /// The splits that have not ended.
    pub fn splits(&self) -> impl Iterator<Item = &FileSplit> {
        let waiting = self.waiting.iter().map(|(_, lane)| lane);
        let lanes = self.open.iter().map(|file| &file.open.lane).chain(waiting).chain(&self.unseen);
        lanes.flat_map(Lane::splits)
    }

    /// The file that the watermark of the split with this `number` waits for.
    pub fn path_of_split(&self, number: usize) -> Option<&Path> {
        let open = self.open.peek().filter(|_| number == self.split).map(|file| &file.open.lane);
        let next = open.or(self.unseen.last()).or(self.waiting.last().map(|(_, lane)| lane));
        next.map(|lane| &*lane.split.path)
    }

    /// The time of the first record of `split`. Without one it is the least, so that the split is read first
    /// and any error comes up there.
    ///
    /// A split at an unknown line goes by the first record of its file, which is found without a scan.
    fn start_of(&self, split: &FileSplit, out: &mut SourceOutput<T>) -> Timestamp {
        let whole = FileSplit::whole(split.path.clone(), true);
        let split = if split.line > 1 { split } else { &whole };
        let (files, options) = &self.source;
        let Ok(mut cursor) = F::open(&files.resolve(&split.path), split, options) else {
            return Timestamp::MIN;
        };
        let format = cursor.time_format(&options.time);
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
            tracing::warn!(
                "more than {} files overlap in time, so event time waits until those that are open have ended, and \
                 their windows stay in state until then",
                self.most_open
            );
            self.successor = Some(out.start_split());
        } else if let Some(((_, place), lane)) = self.waiting.pop() {
            self.open(place, lane)?;
        }
        Ok(())
    }

    /// Opens the first split of the `lane` that has this `place` in the input.
    fn open(&mut self, place: usize, lane: Lane) -> Result<()> {
        let (turn, open) = ((Timestamp::MIN, place), lane.open::<T, F>(&self.source)?);
        self.open.push(Box::new(OpenFile { turn, next: None, open }));
        Ok(())
    }
}

impl<T, C: Cursor<T>> OpenFile<T, C> {
    /// Hands over the next record and reads the one after it. It returns false at the end of the split.
    #[inline]
    fn step(&mut self, out: &mut SourceOutput<T>) -> Result<bool> {
        let OpenLane { lane, cursor, time_format, .. } = &mut self.open;
        if let Some(record) = self.next.take() {
            out.emit(record);
        }
        cursor.advance(&mut lane.split);
        // The user's function for the time runs outside the file's time format, as it does later.
        match time_format.lend(|| cursor.step())? {
            Step::Record(record) => {
                self.turn.0 = out.time_of(self.next.insert(record));
                Ok(true)
            }
            other => {
                self.turn.0 = Timestamp::MIN;
                cursor.advance(&mut lane.split);
                emit_step(other, out)
            }
        }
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
