//! Gives records their timestamps, and finds where watermarks fall between them.

use std::ops::Range;
use std::time::Duration;

use super::{Chunk, Marks, Signal, SplitEvent, Valve, bulk, put};
use crate::time::{Timestamp, WatermarkGenerator, Watermarks, millis};

/// The event time of one subtask's splits. Each method adds the signals that it causes to `marks`.
pub trait Timekeeper<T> {
    /// Hears of `event`, which comes after `position` records.
    fn update(&mut self, event: SplitEvent, position: usize, marks: &mut Marks);

    /// Stamps the records at `range`, which are the next of `chunk` and of the selected split.
    ///
    /// It returns those that are too far ahead of the real time `today` to move a watermark.
    fn stamp(
        &mut self,
        chunk: &mut Chunk<T>,
        range: Range<usize>,
        today: Timestamp,
        marks: &mut Marks,
    ) -> Option<Outliers>;

    /// Hears that the time from `since` until `now` was spent downstream.
    fn excuse(&mut self, since: Timestamp, now: Timestamp);

    /// Marks the splits that have been silent too long, and returns when to look again.
    fn find_idle(&mut self, now: Timestamp, position: usize, marks: &mut Marks) -> Timestamp;

    /// The open split that holds time back, unless all are idle.
    fn slowest(&self) -> Option<usize>;

    /// The highest watermark that any split has had.
    fn peak(&self) -> Timestamp;

    /// Has the peak count the watermarks that complete no step, too. Which of those are passed on
    /// depends on where a restore has started.
    fn keep_exact_peak(&mut self);

    /// How far a watermark may trail the latest record of its split, if a bound says so.
    fn lag(&self) -> Option<Duration>;

    /// Whether silence makes a split idle.
    fn detects_idleness(&self) -> bool;
}

/// Records whose timestamps lie absurdly far in the future.
#[derive(Debug, Clone, Copy)]
pub struct Outliers {
    pub(crate) count: usize,
    pub(crate) first: Timestamp,
}

pub(crate) struct Stamper<F, G> {
    time_of: F,
    /// Each split gets a clone of its generator.
    watermarks: Watermarks<G>,
    /// By number. A closed split leaves a gap.
    splits: Vec<Option<SplitTime<G>>>,
    selected: Option<usize>,
    /// Its lanes are [`EXPECTED`], and then the splits.
    valve: Valve,
    /// All the time that was spent downstream.
    excused: i64,
    /// The highest watermark that was not passed on, if that is wanted.
    withheld: Option<Timestamp>,
}

/// The lane of the splits that are about to open.
const EXPECTED: usize = 0;

const fn lane(split: usize) -> usize {
    split + 1
}

struct SplitTime<G> {
    generator: G,
    /// The lowest watermark that completes another step.
    threshold: Timestamp,
    /// When its silence began, unless it has had a record since the clock was last read. That is
    /// measured without the time spent in later operators, so that backpressure is no silence.
    silent_since: Option<Timestamp>,
    /// When it was first [caught up](SplitEvent::CaughtUp) after its last record, by its reader's clock.
    caught_up_since: Option<i64>,
    /// Whether it may have unread records by now. If so, the passing of time does not make it idle.
    has_backlog: bool,
    is_idle: bool,
}

impl<F, G> Stamper<F, G> {
    pub fn new(time_of: F, watermarks: Watermarks<G>) -> Self {
        let (splits, valve) = (Vec::new(), Valve::new(1));
        Self { time_of, watermarks, splits, selected: None, valve, excused: 0, withheld: None }
    }

    /// Lets `split` hold time back again, if it was idle.
    fn wake(&mut self, split: usize, position: usize, marks: &mut Marks) {
        if let Some(Some(time)) = self.splits.get_mut(split)
            && std::mem::take(&mut time.is_idle)
        {
            mark(marks, position, self.valve.update(lane(split), Signal::Active));
        }
    }

    /// Makes `split` idle if its reader has found nothing in it for long enough.
    fn note_caught_up(&mut self, split: usize, at: i64, position: usize, marks: &mut Marks) {
        let Some(Some(time)) = self.splits.get_mut(split) else { return };
        // The report says nothing of the time after it.
        time.has_backlog = true;
        let silence = at - *time.caught_up_since.get_or_insert(at);
        if self.watermarks.idle_after.is_some_and(|idle_after| silence >= idle_after)
            && !std::mem::replace(&mut time.is_idle, true)
        {
            mark(marks, position, self.valve.update(lane(split), Signal::Idle));
        }
    }

    fn close(&mut self, lane: usize, position: usize, marks: &mut Marks) {
        mark(marks, position, self.valve.update(lane, Signal::Finish));
        mark(marks, position, self.valve.idle_if_finished());
    }
}

fn mark(marks: &mut Marks, position: usize, signals: impl Iterator<Item = Signal>) {
    marks.extend(signals.map(|signal| (position, signal)));
}

impl<T, F: FnMut(&T) -> Timestamp, G: WatermarkGenerator<T>> Timekeeper<T> for Stamper<F, G> {
    fn update(&mut self, event: SplitEvent, position: usize, marks: &mut Marks) {
        match event {
            SplitEvent::Expecting(true) => mark(marks, position, self.valve.start(EXPECTED)),
            SplitEvent::Expecting(false) => self.close(EXPECTED, position, marks),
            SplitEvent::Opened(split) => {
                let time = SplitTime {
                    generator: self.watermarks.generator.clone(),
                    threshold: Timestamp::MIN,
                    silent_since: None,
                    caught_up_since: None,
                    has_backlog: true,
                    is_idle: false,
                };
                put(&mut self.splits, split, Some(time));
                mark(marks, position, self.valve.start(lane(split)));
            }
            SplitEvent::Selected(split) => self.selected = split,
            SplitEvent::Backlog(split, has_backlog) => {
                if let Some(Some(time)) = self.splits.get_mut(split) {
                    time.has_backlog = has_backlog;
                }
                if has_backlog {
                    self.wake(split, position, marks);
                }
            }
            SplitEvent::CaughtUp(split, at) => self.note_caught_up(split, at, position, marks),
            SplitEvent::Closed(split) => {
                self.splits[split] = None;
                self.close(lane(split), position, marks);
            }
        }
    }

    fn stamp(
        &mut self,
        chunk: &mut Chunk<T>,
        range: Range<usize>,
        today: Timestamp,
        marks: &mut Marks,
    ) -> Option<Outliers> {
        bulk::extend(&mut chunk.times, chunk.records[range.clone()].iter().map(&mut self.time_of));
        let number = self.selected.filter(|_| !range.is_empty())?;
        self.wake(number, range.start, marks);
        let split = self.splits.get_mut(number)?.as_mut()?;
        (split.silent_since, split.caught_up_since) = (None, None);

        let Watermarks { step, max_ahead, .. } = self.watermarks;
        let (horizon, mut outliers) = (today.shifted(max_ahead), None);
        // Records that cannot complete a step need not be shown to the generator.
        let may_skip = split.threshold > Timestamp::MIN && self.withheld.is_none();
        let bound = split.generator.bound().filter(|_| may_skip);
        let cause = bound.map_or(Timestamp::MIN, |bound| split.threshold + bound);
        let quiet = bulk::leading(&chunk.times[range.clone()], Timestamp::MIN..cause.min(horizon));
        let range = range.start + quiet..range.end;
        let records = chunk.records[range.clone()].iter().zip(&chunk.times[range.clone()]);
        for (after, (record, &time)) in (range.start + 1..).zip(records) {
            if time > horizon {
                outliers.get_or_insert(Outliers { count: 0, first: time }).count += 1;
            } else if let Some(watermark) = split.generator.after(record, time) {
                if watermark < split.threshold {
                    self.withheld = self.withheld.map(|highest| highest.max(watermark));
                    continue;
                }
                split.threshold = watermark.shifted(1).floor(step, 0).shifted(step - 1);
                mark(marks, after, self.valve.update(lane(number), Signal::Watermark(watermark)));
            }
        }
        outliers
    }

    fn excuse(&mut self, since: Timestamp, now: Timestamp) {
        self.excused += millis(now - since);
    }

    fn find_idle(&mut self, now: Timestamp, position: usize, marks: &mut Marks) -> Timestamp {
        let Some(idle_after) = self.watermarks.idle_after else { return Timestamp::MAX };
        let (now, mut next) = (now.shifted(-self.excused), Timestamp::MAX);
        for (number, split) in self.splits.iter_mut().enumerate() {
            let Some(split) = split.as_mut().filter(|split| !split.is_idle) else { continue };
            let due = split.silent_since.get_or_insert(now).shifted(idle_after.max(1));
            if split.has_backlog {
                continue;
            }
            if due <= now {
                split.is_idle = true;
                mark(marks, position, self.valve.update(lane(number), Signal::Idle));
            } else {
                next = next.min(due);
            }
        }
        next.shifted(self.excused)
    }

    fn slowest(&self) -> Option<usize> {
        self.valve.slowest()?.checked_sub(lane(0))
    }

    fn peak(&self) -> Timestamp {
        self.valve.peak().max(self.withheld.unwrap_or(Timestamp::MIN))
    }

    fn keep_exact_peak(&mut self) {
        self.withheld = Some(Timestamp::MIN);
    }

    fn lag(&self) -> Option<Duration> {
        self.watermarks.lag()
    }

    fn detects_idleness(&self) -> bool {
        self.watermarks.idle_after.is_some()
    }
}
