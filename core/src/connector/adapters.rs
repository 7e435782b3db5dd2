//! The adapters of a source: for event time, and for giving up its order.

use std::path::Path;

use super::{Restored, Source, SplitOrder};
use crate::rules::Hints;
use crate::time::{Timestamps, WatermarkGenerator, Watermarks};
use crate::{Parameter, Result, Setup, Timestamp};

/// Gives a source event time, or gives up its order. It is in the prelude.
pub trait SourceExt: Source {
    /// Reads each record's timestamp with `time_of`, and derives `watermarks` for each split.
    ///
    /// That makes the files of a folder concurrent, like partitions: each keeps its own order.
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

    /// Lets its records overtake each other, so that all subtasks share the work even where an
    /// operator might depend on their order. It suits a reduce that only adds up.
    ///
    /// ```
    /// # use chainfuse::prelude::*;
    /// #[job]
    /// fn tally(env: &Env) {
    ///     env.source(files("votes").lines().unordered())
    ///         .map(|name| (name, 1))
    ///         .key_by(|(name, _)| name)
    ///         .window(EndOfInput)
    ///         .reduce(|total, next| total.1 += next.1)
    ///         .sink(print());
    /// }
    /// ```
    fn unordered(self) -> Unordered<Self> {
        Unordered { source: self }
    }
}

impl<S: Source> SourceExt for S {}

/// The items of `Source` that a wrapper leaves as they are in its `source: S`.
macro_rules! as_inner_source {
    () => {
        type Item = S::Item;
        type Split = S::Split;
        type Reader = S::Reader;
        const NAME: &'static str = S::NAME;
        const PARALLEL: bool = S::PARALLEL;
        const REPLAYS: bool = S::REPLAYS;
        const HINTS: Hints<'static> = S::HINTS;

        fn splits(&self, parallelism: usize) -> Result<Vec<S::Split>> {
            self.source.splits(parallelism)
        }

        fn stripes(&self, parallelism: usize) -> Result<Vec<S::Split>> {
            self.source.stripes(parallelism)
        }

        fn split_order(&self) -> SplitOrder {
            self.source.split_order()
        }

        fn is_endless(&self) -> bool {
            self.source.is_endless()
        }

        fn owner(split: &S::Split) -> Option<usize> {
            S::owner(split)
        }

        fn settings(&self) -> Vec<(&'static str, String)> {
            self.source.settings()
        }

        fn resume(&self, restored: &mut Restored<'_, S::Split>) -> Result<()> {
            self.source.resume(restored)
        }

        fn open(self, setup: &Setup) -> Result<S::Reader> {
            self.source.open(setup)
        }

        fn path(&self) -> Option<&Path> {
            self.source.path()
        }
    };
}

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
    const ORDERED: bool = S::ORDERED;

    as_inner_source!();

    fn timestamps(&self) -> Option<Timestamps<S::Item>> {
        Some(Timestamps::new(self.time_of.clone(), self.watermarks.clone()))
    }
}

/// The source `S`, whose records may overtake each other. See [`unordered`](SourceExt::unordered).
#[derive(Debug, Clone)]
#[must_use]
pub struct Unordered<S> {
    source: S,
}

impl<S: Source> Source for Unordered<S> {
    const ORDERED: bool = false;

    as_inner_source!();

    fn timestamps(&self) -> Option<Timestamps<S::Item>> {
        self.source.timestamps()
    }
}
