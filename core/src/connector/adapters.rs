//! The adapters of a source.

use std::marker::PhantomData;

use super::{Sequence, Source, TryMap};
use crate::time::{Timestamps, WatermarkGenerator, Watermarks};
use crate::{Parameter, Record, Result, Setup, Timestamp};

/// Gives a source event time, gives up its order, or puts another after it. It is in the prelude.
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

    /// Reads this source to its end, and then `next`, in one subtask. Call [`event_time`](Self::event_time) on the result:
    /// the two then share one watermark, and a window that has records of both fires once.
    ///
    /// ```
    /// # use chainfuse::prelude::*;
    /// let all = collect();
    /// Job::build("both", |env| {
    ///     let live = iter(["3".to_owned()]).try_map(|text| Ok(text.parse()?));
    ///     env.source(iter([1, 2]).followed_by(live)).sink(all.clone()).parallelism(1);
    /// })?
    /// .run(Config::new())?;
    /// assert_eq!(all.take(), [1, 2, 3]);
    /// # Ok::<(), chainfuse::Error>(())
    /// ```
    fn followed_by<S: Source<Item = Self::Item>>(self, next: S) -> Sequence<Self, S> {
        Sequence(self, next)
    }

    /// Converts each record within the source, so that it can [follow](Self::followed_by) one of another type. An error
    /// fails the job.
    fn try_map<U: Record, F>(self, convert: F) -> TryMap<Self, F, U>
    where
        F: FnMut(Self::Item) -> Result<U> + Parameter,
    {
        TryMap { source: self, convert, records: PhantomData }
    }
}

impl<S: Source> SourceExt for S {}

/// The items of `Source` that a wrapper leaves as they are in its `source: S`.
macro_rules! as_inner_source {
    () => {
        type Split = S::Split;
        const NAME: &'static str = S::NAME;
        const PARALLEL: bool = S::PARALLEL;
        const REPLAYS: bool = S::REPLAYS;
        const HINTS: $crate::rules::Hints<'static> = S::HINTS;

        fn splits(&self, parallelism: usize) -> Result<Vec<S::Split>> {
            self.source.splits(parallelism)
        }

        fn stripes(&self, parallelism: usize) -> Result<Vec<S::Split>> {
            self.source.stripes(parallelism)
        }

        fn split_order(&self) -> $crate::connector::SplitOrder {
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

        fn resume(&self, restored: &mut $crate::connector::Restored<'_, S::Split>) -> Result<()> {
            self.source.resume(restored)
        }

        fn path(&self) -> Option<&std::path::Path> {
            self.source.path()
        }
    };
}

pub(super) use as_inner_source;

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
    type Reader = S::Reader;
    const ORDERED: bool = S::ORDERED;

    as_inner_source!();

    fn open(self, setup: &Setup) -> Result<S::Reader> {
        self.source.open(setup)
    }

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
    type Item = S::Item;
    type Reader = S::Reader;
    const ORDERED: bool = false;

    as_inner_source!();

    fn open(self, setup: &Setup) -> Result<S::Reader> {
        self.source.open(setup)
    }

    fn timestamps(&self) -> Option<Timestamps<S::Item>> {
        self.source.timestamps()
    }
}
