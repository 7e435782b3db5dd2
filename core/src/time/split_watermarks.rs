//! A watermark for each split of a source, and where their merged watermark falls between records.

use super::timestamps::{FutureRecords, Generator, Scan, Timestamps, count_leading};
use super::{Mark, Marks, SplitEvent, Timestamp, WatermarkMerger, millis, set_or_push};

/// The event time of the splits that reach one subtask.
///
/// Each method adds the marks that it causes to [`marks`](Self::marks). Its `position` is the number
/// of the current chunk's records that come before them.
pub(crate) struct SplitWatermarks<T> {
    pub marks: Marks,
    timestamps: Timestamps<T>,
    /// By number. A closed split leaves a gap.
    splits: Vec<Option<Split<T>>>,
    selected: Option<usize>,
    /// Its inputs are [`EXPECTED`], and then the splits.
    merger: WatermarkMerger,
    scan: Scan,
    /// Whether the [peak](Self::peak) counts the watermarks that complete no step. Which ones do
    /// depends on where a restore has started, so only then is it the same in every run.
    has_exact_peak: bool,
    /// All the milliseconds that were spent in later operators.
    downstream_millis: i64,
}

/// The merger's input that stands for the splits which are about to open.
const EXPECTED: usize = 0;

const fn input_of(split: usize) -> usize {
    split + 1
}

struct Split<T> {
    generator: Generator<T>,
    /// See [`Scan::threshold`].
    threshold: Timestamp,
    /// When its silence began, unless it has had a record since the clock was last read. Measured
    /// without the time spent in later operators, so that backpressure never makes a split idle.
    silent_since: Option<Timestamp>,
    /// When it was first [caught up](SplitEvent::CaughtUp) after its last record, by its reader's clock.
    caught_up_since: Option<i64>,
    /// Whether it may have unread records by now. If so, the passing of time does not make it idle.
    has_backlog: bool,
    is_idle: bool,
}

impl<T> SplitWatermarks<T> {
    pub fn new(timestamps: Timestamps<T>, has_exact_peak: bool) -> Self {
        let scan = Scan {
            step: timestamps.settings.step,
            threshold: Timestamp::MIN,
            horizon: Timestamp::MAX,
            watermarks: Vec::new(),
            withheld: Timestamp::MIN,
            future: None,
        };
        Self {
            marks: Marks::new(),
            timestamps,
            splits: Vec::new(),
            selected: None,
            merger: WatermarkMerger::new(1),
            scan,
            has_exact_peak,
            downstream_millis: 0,
        }
    }

    pub fn update(&mut self, event: SplitEvent, position: usize) {
        match event {
            SplitEvent::Expecting(true) => {
                add(&mut self.marks, position, self.merger.start(EXPECTED));
            }
            SplitEvent::Expecting(false) => self.close(EXPECTED, position),
            SplitEvent::Opened(number) => {
                let split = Split {
                    generator: (self.timestamps.new_generator)(),
                    threshold: Timestamp::MIN,
                    silent_since: None,
                    caught_up_since: None,
                    has_backlog: true,
                    is_idle: false,
                };
                set_or_push(&mut self.splits, number, Some(split));
                add(&mut self.marks, position, self.merger.start(input_of(number)));
            }
            SplitEvent::Selected(number) => self.selected = number,
            SplitEvent::Backlog(number, has_backlog) => {
                let Some(Some(split)) = self.splits.get_mut(number) else { return };
                split.has_backlog = has_backlog;
                if has_backlog {
                    self.set_idle(number, false, position);
                }
            }
            SplitEvent::CaughtUp(number, at) => {
                let Some(Some(split)) = self.splits.get_mut(number) else { return };
                // Records may have arrived since the report, so only further reports can make it idle.
                split.has_backlog = true;
                let silence = at - *split.caught_up_since.get_or_insert(at);
                if self.timestamps.settings.idle_after.is_some_and(|limit| silence >= limit) {
                    self.set_idle(number, true, position);
                }
            }
            SplitEvent::Closed(number) => {
                self.splits[number] = None;
                self.close(input_of(number), position);
            }
        }
    }

    /// Appends to `times` the timestamps that the last of `records` still lack. Those records are of
    /// the selected split. It returns the ones that are too far ahead of the real time `today`.
    pub fn stamp(
        &mut self,
        records: &[T],
        times: &mut Vec<Timestamp>,
        today: Timestamp,
    ) -> Option<FutureRecords> {
        let first = times.len();
        (self.timestamps.stamp)(&records[first..], times);
        let number = self.selected.filter(|_| first < records.len())?;
        self.set_idle(number, false, first);
        let (split, scan) = (self.splits.get_mut(number)?.as_mut()?, &mut self.scan);
        (split.silent_since, split.caught_up_since) = (None, None);

        let settings = &self.timestamps.settings;
        (scan.threshold, scan.horizon) = (split.threshold, today.shifted(settings.max_ahead));
        // With a bound, the generator need not see the records that cannot complete a step.
        let may_skip = split.threshold > Timestamp::MIN && !self.has_exact_peak;
        let bound = settings.generator.filter(|_| may_skip);
        let earliest_cause = bound.map_or(Timestamp::MIN, |bound| split.threshold + bound);
        let skipped = Timestamp::MIN..earliest_cause.min(scan.horizon);
        let start = first + count_leading(&times[first..], skipped);
        (split.generator)(&records[start..], &times[start..], scan);
        split.threshold = scan.threshold;
        for (seen, watermark) in scan.watermarks.drain(..) {
            let merged = self.merger.update(input_of(number), Mark::Watermark(watermark));
            add(&mut self.marks, start + seen, merged);
        }
        scan.future.take()
    }

    /// Hears that the time from `since` until `now` was spent in later operators.
    pub fn exclude_time(&mut self, since: Timestamp, now: Timestamp) {
        self.downstream_millis += millis(now - since);
    }

    /// Marks the splits that have been silent too long as idle, and returns when to look again.
    pub fn find_idle(&mut self, now: Timestamp, position: usize) -> Timestamp {
        let Some(idle_after) = self.timestamps.settings.idle_after else { return Timestamp::MAX };
        let (now, mut next) = (now.shifted(-self.downstream_millis), Timestamp::MAX);
        for number in 0..self.splits.len() {
            let Some(split) = self.splits[number].as_mut().filter(|it| !it.is_idle) else {
                continue;
            };
            let due = split.silent_since.get_or_insert(now).shifted(idle_after.max(1));
            match split.has_backlog {
                true => {}
                false if due <= now => self.set_idle(number, true, position),
                false => next = next.min(due),
            }
        }
        next.shifted(self.downstream_millis)
    }

    /// The open split that holds time back, unless all are idle.
    pub fn slowest(&self) -> Option<usize> {
        self.merger.slowest()?.checked_sub(input_of(0))
    }

    /// About the event time that the selected split has reached, once it has had a watermark.
    pub fn reached(&self) -> Option<Timestamp> {
        let threshold = self.splits.get(self.selected?)?.as_ref()?.threshold;
        let bound = self.timestamps.settings.generator.unwrap_or_default();
        (threshold > Timestamp::MIN).then(|| threshold + bound)
    }

    /// The lowest watermark of the open splits, idle or not. One that has none yet counts only if it cannot become idle.
    pub fn lowest(&self) -> Option<Timestamp> {
        let all = (0..self.splits.len()).filter_map(|it| self.merger.watermark_of(input_of(it)));
        all.filter(|&it| it > Timestamp::MIN || !self.timestamps.detects_idleness()).min()
    }

    /// See [`Mark::Peak`].
    pub fn peak(&self) -> Timestamp {
        self.merger.peak().max(if self.has_exact_peak {
            self.scan.withheld
        } else {
            Timestamp::MIN
        })
    }

    fn set_idle(&mut self, number: usize, is_idle: bool, position: usize) {
        if let Some(Some(split)) = self.splits.get_mut(number)
            && std::mem::replace(&mut split.is_idle, is_idle) != is_idle
        {
            let status = if is_idle { Mark::Idle } else { Mark::Active };
            add(&mut self.marks, position, self.merger.update(input_of(number), status));
        }
    }

    fn close(&mut self, input: usize, position: usize) {
        add(&mut self.marks, position, self.merger.finish(input));
        add(&mut self.marks, position, self.merger.idle_if_finished());
    }
}

fn add(marks: &mut Marks, position: usize, new: impl Iterator<Item = Mark>) {
    marks.extend(new.map(|mark| (position, mark)));
}
