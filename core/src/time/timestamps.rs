//! A job's timestamp function and watermark generator, without their types.
//!
//! Both are called for a run of records at a time, so erasing them costs one indirect call a chunk.

use std::ops::Range;
use std::time::Duration;

use derive_where::derive_where;

use super::{Timestamp, WatermarkGenerator, Watermarks};
use crate::simd::{self, for_each_vector_set};

/// How records of type `T` get their timestamps and watermarks.
///
/// [`event_time`](crate::connector::SourceExt::event_time) makes one. A source that wraps another
/// passes it on in [`Source::timestamps`](crate::connector::Source::timestamps).
#[derive_where(Debug)]
#[derive_where(skip_inner)]
pub struct Timestamps<T> {
    /// Appends the timestamp of each record.
    pub(super) stamp: Stamp<T>,
    /// The same for one record.
    time_of: Box<dyn FnMut(&T) -> Timestamp>,
    /// Makes the generator of one split.
    pub(super) new_generator: Box<dyn Fn() -> Generator<T>>,
    /// The settings, with the generator's [bound](WatermarkGenerator::bound) in its place.
    pub(super) settings: Watermarks<Option<Duration>>,
}

type Stamp<T> = Box<dyn FnMut(&[T], &mut Vec<Timestamp>)>;

/// Shows records and their timestamps to the generator of one split.
pub(super) type Generator<T> = Box<dyn FnMut(&[T], &[Timestamp], &mut Scan)>;

impl<T: 'static> Timestamps<T> {
    pub(crate) fn new<G: WatermarkGenerator<T>>(
        mut time_of: impl FnMut(&T) -> Timestamp + Clone + 'static,
        Watermarks { generator, step, idle_after, max_ahead }: Watermarks<G>,
    ) -> Self {
        let settings = Watermarks { generator: generator.bound(), step, idle_after, max_ahead };
        let new_generator = move || -> Generator<T> {
            let mut generator = generator.clone();
            Box::new(move |records, times, scan| scan.run(&mut generator, records, times))
        };
        Self {
            time_of: Box::new(time_of.clone()),
            stamp: Box::new(move |all, times| simd::extend(times, all.iter().map(&mut time_of))),
            new_generator: Box::new(new_generator),
            settings,
        }
    }

    /// What tells the times of single records ahead of their turn, if the watermarks are bounded. `today`
    /// gives the real time.
    pub(crate) fn into_preview(
        self,
        today: impl Fn() -> Timestamp + 'static,
    ) -> Option<Preview<T>> {
        let max_ahead = self.settings.generator.and(Some(self.settings.max_ahead))?;
        let find_horizon = Box::new(move || today().shifted(max_ahead));
        Some(Preview { time_of: self.time_of, horizon: Timestamp::MIN, find_horizon })
    }
}

/// See [`SourceOutput::time_of`](crate::connector::SourceOutput::time_of).
pub(crate) struct Preview<T> {
    time_of: Box<dyn FnMut(&T) -> Timestamp>,
    /// See [`Scan::horizon`]. It is found anew only for a time that seems to lie beyond it.
    horizon: Timestamp,
    find_horizon: Box<dyn Fn() -> Timestamp>,
}

impl<T> Preview<T> {
    #[inline]
    pub fn time_of(&mut self, record: &T) -> Timestamp {
        let time = (self.time_of)(record);
        if time > self.horizon {
            self.horizon = (self.find_horizon)();
        }
        if time > self.horizon { Timestamp::MIN } else { time }
    }
}

impl<T> Timestamps<T> {
    /// How far the last watermark that was passed on may trail the latest record, if a bound says so.
    pub(crate) fn lag(&self) -> Option<Duration> {
        let unfinished_step = Duration::from_millis(self.settings.step.unsigned_abs() - 1);
        Some(self.settings.generator?.saturating_add(unfinished_step))
    }

    /// Whether silence makes a split idle.
    pub(crate) fn detects_idleness(&self) -> bool {
        self.settings.idle_after.is_some()
    }
}

/// One pass of a split's generator over a run of its records.
pub(super) struct Scan {
    /// A watermark is passed on only if it completes a multiple of this many milliseconds.
    pub step: i64,
    /// The lowest watermark that completes another step.
    pub threshold: Timestamp,
    /// A later timestamp is too far in the future to move the watermark.
    pub horizon: Timestamp,
    /// The watermarks to pass on, each with the number of the run's records before it.
    pub watermarks: Vec<(usize, Timestamp)>,
    /// The highest watermark that completed no step.
    pub withheld: Timestamp,
    pub future: Option<FutureRecords>,
}

/// Records whose timestamps lie absurdly far in the future.
#[derive(Debug, Clone, Copy)]
pub(crate) struct FutureRecords {
    pub count: usize,
    pub first: Timestamp,
}

impl Scan {
    #[inline]
    fn run<T>(
        &mut self,
        generator: &mut impl WatermarkGenerator<T>,
        all: &[T],
        times: &[Timestamp],
    ) {
        for (seen, (record, &time)) in (1..).zip(all.iter().zip(times)) {
            if time > self.horizon {
                self.future.get_or_insert(FutureRecords { count: 0, first: time }).count += 1;
            } else if let Some(watermark) = generator.after(record, time) {
                if watermark < self.threshold {
                    self.withheld = self.withheld.max(watermark);
                    continue;
                }
                self.threshold = watermark.shifted(1).floor(self.step, 0).shifted(self.step - 1);
                self.watermarks.push((seen, watermark));
            }
        }
    }
}

for_each_vector_set! {
    /// How many of the first `times` in a row lie within `span`.
    pub(crate) fn count_leading(times: &[Timestamp], span: Range<Timestamp>) -> usize {
        let (start, end) = (span.start.as_millis(), span.end.max(span.start).as_millis());
        // A time before the start wraps around, so one comparison checks both ends.
        let is_inside = |time: &Timestamp| time.as_millis().wrapping_sub(start).cast_unsigned() < end.abs_diff(start);
        let blocks = times.as_chunks::<32>().0.iter();
        let whole = 32 * blocks.take_while(|block| block.iter().fold(true, |all, time| all & is_inside(time))).count();
        whole + times[whole..].iter().take_while(|time| is_inside(time)).count()
    }
}
