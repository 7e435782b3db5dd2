//! How windows that are the same for every key cut time into buckets.
//!
//! A bucket is a window, or, where values can be merged, a *pane*: a slice of time that overlapping
//! windows share, so that a record is added once however many windows it is in.

use std::iter;

use super::Window;
use super::calendar::Periods;
use crate::state::{Namespaces, Table};
use crate::time::count_leading;
use crate::{Key, Timestamp};

/// A table for each bucket, by its start.
pub type Buckets<K, V> = Namespaces<K, V>;

/// Windows that follow from the time alone.
#[derive(Debug, Clone, Copy, derive_more::Display)]
pub enum Grid {
    /// They last `size` milliseconds, and start at `offset` plus each multiple of `slide`.
    #[display("windows of {size} ms every {slide} ms from {offset} ms")]
    Regular {
        size: i64,
        slide: i64,
        offset: i64,
    },
    Local(Periods),
}

impl Grid {
    /// The last window to start by `time`. If there are gaps between windows, it may have ended.
    #[inline]
    pub(super) fn newest_by(self, time: Timestamp) -> Window {
        match self {
            Self::Regular { size, slide, offset } => {
                Window::starting(time.floor(slide, offset), size)
            }
            Self::Local(periods) => periods.holding(time),
        }
    }

    pub(super) fn starting(self, start: Timestamp) -> Window {
        match self {
            Self::Regular { size, .. } => Window::starting(start, size),
            Self::Local(periods) => Window { start, ..periods.holding(start) },
        }
    }

    pub(super) fn first_ending_after(self, time: Timestamp) -> Window {
        let Self::Regular { size, slide, .. } = self else { return self.newest_by(time) };
        Window::starting(self.newest_by(time.shifted(-size)).start.shifted(slide), size)
    }

    /// The windows that hold `time`, newest first.
    pub(super) fn windows_of(self, time: Timestamp) -> impl Iterator<Item = Window> {
        let earlier = move |window: &Window| match self {
            Self::Regular { size, slide, .. } if window.start > Timestamp::MIN => {
                Some(Window::starting(window.start.shifted(-slide), size))
            }
            _ => None,
        };
        iter::successors(Some(self.newest_by(time)), earlier)
            .take_while(move |window| time <= window.last())
    }

    fn overlaps(self) -> bool {
        matches!(self, Self::Regular { size, slide, .. } if slide < size)
    }

    /// The panes of windows that overlap. Their length is the greatest common divisor of the size and the slide.
    pub(super) fn panes(self) -> Option<Self> {
        let Self::Regular { mut size, mut slide, offset } = self else { return None };
        while slide != 0 {
            (size, slide) = (slide, size % slide);
        }
        self.overlaps().then_some(Self::Regular { size, slide: size, offset })
    }
}

#[derive(Debug, Clone, Copy)]
pub enum Slicing {
    /// One bucket, which fires when the input ends.
    Whole,
    /// The windows of a grid, or its panes if it has any.
    Grid(Grid, Option<Grid>),
}

impl Slicing {
    /// The only bucket that records at `time` go to, unless they go to several or to none.
    pub(super) fn sole_bucket(self, time: Timestamp) -> Option<Window> {
        match self {
            Self::Whole => Some(Window::ALL_TIME),
            Self::Grid(..) if time == Timestamp::MIN => None,
            Self::Grid(_, Some(panes)) => Some(panes.newest_by(time)),
            Self::Grid(grid, None) => {
                Some(grid.newest_by(time)).filter(|it| !grid.overlaps() && it.contains(time))
            }
        }
    }

    /// The watermark at which the first window with records at `time` fires.
    pub(super) fn first_firing(self, time: Timestamp) -> Timestamp {
        match self {
            Self::Whole => Timestamp::MAX,
            Self::Grid(grid, _) => grid.first_ending_after(time).last(),
        }
    }

    /// The start of the bucket of the first of `times`, and how many in a row share that bucket.
    /// It is `None` if that record has no sole bucket, or is in a window that `watermark` has fired.
    pub(super) fn run(
        self,
        times: &[Timestamp],
        watermark: Timestamp,
    ) -> Option<(Timestamp, usize)> {
        let (&first, rest) = times.split_first()?;
        let bucket = self.sole_bucket(first).filter(|_| self.first_firing(first) > watermark)?;
        Some((bucket.start, 1 + count_leading(rest, bucket.start..bucket.end)))
    }
}

/// The table of the window or pane that starts at `start`. A new one at the end gets room for as many
/// keys as the one before has.
pub fn bucket<K: Key, V>(buckets: &mut Buckets<K, V>, start: Timestamp) -> &mut Table<K, V> {
    let before = buckets.last_key_value().filter(|(last, _)| **last < start);
    let new = before.map(|(_, table)| table.successor());
    buckets.entry(start).or_insert_with(|| new.unwrap_or_default().into())
}
