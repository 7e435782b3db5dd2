//! How windows that are the same for every key cut time into buckets.
//!
//! A bucket is a window, or, where values can be merged, a *pane*: a slice of time that overlapping
//! windows share, so that a record is added once however many windows it is in.

use std::iter;

use super::Window;
use crate::state::{Namespaces, Table};
use crate::time::count_leading;
use crate::{Key, Timestamp};

/// A table for each bucket, by its start.
pub type Buckets<K, V> = Namespaces<K, V>;

/// Windows of `size` milliseconds that start at `offset` plus each multiple of `slide`.
#[derive(Debug, Clone, Copy, derive_more::Display)]
#[display("windows of {size} ms every {slide} ms from {offset} ms")]
pub struct Grid {
    pub(super) size: i64,
    pub(super) slide: i64,
    pub(super) offset: i64,
}

impl Grid {
    /// The last window to start by `time`. If there are gaps between windows, it may have ended.
    #[inline]
    pub(super) fn newest_by(self, time: Timestamp) -> Window {
        Window::starting(time.floor(self.slide, self.offset), self.size)
    }

    pub(super) fn first_ending_after(self, time: Timestamp) -> Window {
        Window::starting(
            self.newest_by(time.shifted(-self.size)).start.shifted(self.slide),
            self.size,
        )
    }

    /// The windows that hold `time`, newest first.
    pub(super) fn windows_of(self, time: Timestamp) -> impl Iterator<Item = Window> {
        let earlier = move |window: &Window| {
            (window.start > Timestamp::MIN)
                .then(|| Window::starting(window.start.shifted(-self.slide), self.size))
        };
        iter::successors(Some(self.newest_by(time)), earlier)
            .take_while(move |window| time <= window.last())
    }

    /// The greatest common divisor of the size and the slide.
    pub(super) fn pane_length(self) -> i64 {
        let (mut a, mut b) = (self.size, self.slide);
        while b != 0 {
            (a, b) = (b, a % b);
        }
        a
    }
}

#[derive(Debug, Clone, Copy)]
pub enum Slicing {
    /// One bucket, which fires when the input ends.
    Whole,
    /// The windows of a grid, or its panes if they have a length.
    Grid(Grid, Option<i64>),
}

impl Slicing {
    /// The only bucket that records at `time` go to, unless they go to several or to none.
    pub(super) fn sole_bucket(self, time: Timestamp) -> Option<Window> {
        match self {
            Self::Whole => Some(Window::ALL_TIME),
            Self::Grid(..) if time == Timestamp::MIN => None,
            Self::Grid(grid, Some(pane)) => {
                Some(Window::starting(time.floor(pane, grid.offset), pane))
            }
            Self::Grid(grid, None) => Some(grid.newest_by(time))
                .filter(|window| grid.slide >= grid.size && window.contains(time)),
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
