//! Timestamps and watermarks for a source.

use super::Source;
use crate::fusion::{Setup, Stamper, Timekeeper};
use crate::rules::Hints;
use crate::time::{WatermarkGenerator, Watermarks};
use crate::{Parameter, Result, Timestamp};

/// Gives a source event time. It is in the prelude.
pub trait SourceExt: Source {
    /// Reads each record's timestamp with `time_of`, and derives `watermarks` for each split.
    ///
    /// Prefer it to [`Stream::event_time`](crate::stream::Stream::event_time), which cannot tell one
    /// split from another.
    ///
    /// ```
    /// # use chainfuse::prelude::*;
    /// let seconds = iter([1_i64, 2, 61]);
    /// let timed = seconds.event_time(|s| Timestamp::from_millis(1000 * s), Watermarks::bounded(SECOND));
    /// ```
    fn event_time<F, G>(self, time_of: F, watermarks: Watermarks<G>) -> Timed<Self, F, G>
    where
        F: FnMut(&Self::Item) -> Timestamp + Parameter,
        G: WatermarkGenerator<Self::Item>,
    {
        Timed { source: self, time_of, watermarks }
    }
}

impl<S: Source> SourceExt for S {}

/// The source `S` with event time.
#[derive(Debug, Clone)]
#[must_use]
pub struct Timed<S, F, G> {
    source: S,
    time_of: F,
    watermarks: Watermarks<G>,
}

impl<S: Source, F, G> Source for Timed<S, F, G>
where
    F: FnMut(&S::Item) -> Timestamp + Parameter,
    G: WatermarkGenerator<S::Item>,
{
    type Item = S::Item;
    type Split = S::Split;
    type Reader = S::Reader;
    const NAME: &'static str = S::NAME;
    const PARALLEL: bool = S::PARALLEL;
    const REPLAYS: bool = S::REPLAYS;
    const HINTS: Hints<'static> = Hints { sets_time: true, ..S::HINTS };

    fn splits(&self, parallelism: usize) -> Result<Vec<S::Split>> {
        self.source.splits(parallelism)
    }

    fn owner(split: &S::Split) -> Option<usize> {
        S::owner(split)
    }

    fn open(self, setup: &Setup) -> Result<S::Reader> {
        self.source.open(setup)
    }

    fn timekeeper(&self) -> Option<Box<dyn Timekeeper<S::Item>>> {
        Some(Box::new(Stamper::new(self.time_of.clone(), self.watermarks.clone())))
    }
}
