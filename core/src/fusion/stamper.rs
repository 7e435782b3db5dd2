//! Gives records their timestamps, and finds where watermarks fall between them.

use std::ops::Range;

use super::{Chunk, Marks, Signal, Valve, bulk};
use crate::time::{Timestamp, WatermarkGenerator, Watermarks};

/// The event time of one subtask's splits. Each method adds the signals that it causes to `marks`.
pub trait Timekeeper<T> {
    /// Hears of a split, whose number is the next or that of a finished one.
    fn start(&mut self, split: usize, position: usize, marks: &mut Marks);

    /// Stamps the records at `range`, which are the next of `split` and the next of `chunk`.
    fn stamp(&mut self, split: usize, chunk: &mut Chunk<T>, range: Range<usize>, marks: &mut Marks);

    /// Hears that `split` has no records after `position`.
    fn finish(&mut self, split: usize, position: usize, marks: &mut Marks);

    /// Hears that the time from `since` until `now` was spent downstream.
    fn excuse(&mut self, since: Timestamp, now: Timestamp);

    /// Marks the splits that have been silent too long, and returns when to look again.
    fn find_idle(&mut self, now: Timestamp, position: usize, marks: &mut Marks) -> Timestamp;

    /// The split that holds time back, unless all are idle or finished.
    fn slowest(&self) -> Option<usize>;
}

pub(crate) struct Stamper<F, G> {
    time_of: F,
    /// The one that each split gets a clone of.
    generator: G,
    step: i64,
    idle_after: Option<i64>,
    splits: Vec<SplitTime<G>>,
    valve: Valve,
    /// All the time that was spent downstream.
    excused: i64,
}

struct SplitTime<G> {
    generator: G,
    /// The lowest watermark that completes another step.
    threshold: Timestamp,
    silence: Silence,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Silence {
    /// It has had a record since the clock was last read.
    Broken,
    /// By a clock that stands still while time is spent downstream.
    Since(Timestamp),
    Idle,
}

impl<F, G> Stamper<F, G> {
    pub fn new(time_of: F, watermarks: Watermarks<G>) -> Self {
        let Watermarks { generator, step, idle_after } = watermarks;
        let (splits, valve) = (Vec::new(), Valve::new(0));
        Self { time_of, generator, step, idle_after, splits, valve, excused: 0 }
    }
}

impl<T, F: FnMut(&T) -> Timestamp, G: WatermarkGenerator<T>> Timekeeper<T> for Stamper<F, G> {
    fn start(&mut self, lane: usize, position: usize, marks: &mut Marks) {
        let generator = self.generator.clone();
        let new = SplitTime { generator, threshold: Timestamp::MIN, silence: Silence::Broken };
        match self.splits.get_mut(lane) {
            Some(old) => *old = new,
            None => self.splits.push(new),
        }
        marks.extend(self.valve.start(lane).map(|signal| (position, signal)));
    }

    fn stamp(&mut self, lane: usize, chunk: &mut Chunk<T>, range: Range<usize>, marks: &mut Marks) {
        let Some(split) = self.splits.get_mut(lane).filter(|_| !range.is_empty()) else {
            return chunk.times.extend(chunk.records[range].iter().map(&mut self.time_of));
        };
        if std::mem::replace(&mut split.silence, Silence::Broken) == Silence::Idle {
            marks.extend(
                self.valve.update(lane, Signal::Active).map(|signal| (range.start, signal)),
            );
        }
        bulk::extend(&mut chunk.times, chunk.records[range.clone()].iter().map(&mut self.time_of));
        let quiet = Timestamp::MIN..split.generator.earliest_cause(split.threshold);
        let range = range.start + bulk::leading(&chunk.times[range.clone()], quiet)..range.end;
        let records = &chunk.records[range.clone()];
        for (after, (record, &time)) in
            (range.start + 1..).zip(records.iter().zip(&chunk.times[range]))
        {
            if let Some(watermark) =
                split.generator.after(record, time).filter(|&new| new >= split.threshold)
            {
                split.threshold = watermark.shifted(1).floor(self.step, 0).shifted(self.step - 1);
                marks.extend(
                    self.valve
                        .update(lane, Signal::Watermark(watermark))
                        .map(|signal| (after, signal)),
                );
            }
        }
    }

    fn finish(&mut self, lane: usize, position: usize, marks: &mut Marks) {
        if let Some(split) = self.splits.get_mut(lane) {
            split.silence = Silence::Idle;
            marks.extend(self.valve.update(lane, Signal::Finish).map(|signal| (position, signal)));
        }
    }

    fn excuse(&mut self, since: Timestamp, now: Timestamp) {
        self.excused += now.as_millis() - since.as_millis();
    }

    fn find_idle(&mut self, now: Timestamp, position: usize, marks: &mut Marks) -> Timestamp {
        marks.extend(self.valve.idle_if_empty().map(|signal| (position, signal)));
        let Some(idle_after) = self.idle_after else { return Timestamp::MAX };
        let (now, mut next) = (now.shifted(-self.excused), Timestamp::MAX);
        for (lane, split) in self.splits.iter_mut().enumerate() {
            let since = match split.silence {
                Silence::Idle => continue,
                Silence::Broken => now,
                Silence::Since(since) => since,
            };
            if since < now && since.shifted(idle_after) <= now {
                split.silence = Silence::Idle;
                marks
                    .extend(self.valve.update(lane, Signal::Idle).map(|signal| (position, signal)));
            } else {
                split.silence = Silence::Since(since);
                next = next.min(since.shifted(idle_after.max(1)));
            }
        }
        next.shifted(self.excused)
    }

    fn slowest(&self) -> Option<usize> {
        self.valve.slowest()
    }
}
