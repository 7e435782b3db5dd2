//! The splits of one file that a subtask has. It reads them one after another, while it takes turns between files.

use std::iter;

use chainfuse_core::Result;
use chainfuse_core::connector::SourceOutput;
use chainfuse_core::time::TimeFormat;

use super::Files;
use super::cursor::{Cursor, Format};
use super::landmark::Landmarks;
use super::options::Options;
use super::split::{FileSplit, Stamp};

/// The fewest files that a subtask may have open, however many subtasks share the limit.
const FEWEST_OPEN: usize = 8;

pub struct Lane {
    /// The first split that has not ended.
    pub split: FileSplit,
    /// From the last to the second.
    later: Vec<FileSplit>,
    landmarks: Landmarks,
}

/// A lane with a cursor over its first split.
pub struct OpenLane<C> {
    pub lane: Lane,
    pub cursor: C,
    pub time_format: TimeFormat,
    stamp: Stamp,
}

/// How many lanes one of so many `readers` may have open.
pub fn most_open<T, F: Format<T>>(readers: usize) -> usize {
    (F::MOST_OPEN / readers).max(FEWEST_OPEN)
}

impl Lane {
    /// Groups the numbered `splits`, which are in the order of the input, and returns the lanes from the last to
    /// the first. Each keeps the number of its first split, and `out` is told that the others have finished.
    pub fn group<T>(
        splits: impl DoubleEndedIterator<Item = (usize, FileSplit)>,
        out: &mut SourceOutput<T>,
    ) -> Vec<(usize, Self)> {
        let mut lanes: Vec<(usize, Self)> = Vec::new();
        for (number, split) in splits.rev() {
            match lanes.last_mut().filter(|(_, lane)| lane.split.path == split.path) {
                Some((own, lane)) => {
                    out.finish_split(std::mem::replace(own, number));
                    lane.later.push(std::mem::replace(&mut lane.split, split));
                }
                None => {
                    lanes.push((
                        number,
                        Self { split, later: Vec::new(), landmarks: Landmarks::default() },
                    ));
                }
            }
        }
        lanes
    }

    pub fn splits(&self) -> impl Iterator<Item = &FileSplit> {
        iter::once(&self.split).chain(self.later.iter().rev())
    }

    pub fn open<T, F: Format<T>>(
        self,
        (files, options): &(Files, Options),
    ) -> Result<OpenLane<F::Cursor>> {
        let path = files.resolve(&self.split.path);
        let stamp = Stamp::at(&path);
        let options = Options { landmark: self.landmarks.before(&self.split), ..options.clone() };
        let cursor = F::open(&path, &self.split, &options)?;
        Ok(OpenLane { lane: self, time_format: cursor.time_format(&options.time), cursor, stamp })
    }
}

impl<C> OpenLane<C> {
    /// Adds the split that has been read to those that are `done`, and returns the rest of the lane, if any.
    pub fn finish_split(self, done: &mut Vec<FileSplit>) -> Option<Lane> {
        let Lane { mut split, mut later, mut landmarks } = self.lane;
        landmarks.note(&split);
        split.finish(self.stamp);
        done.push(split);
        Some(Lane { split: later.pop()?, later, landmarks })
    }
}
