//! The store of windows that are the same for every key.
//!
//! Such windows need no timer for each key. They are kept as one table for each *bucket*, and fire a
//! table at a time. A bucket is a window, or, where values can be merged, a *pane*: a slice of time
//! that overlapping windows share, so that a record is added once however many windows it is in.

use std::collections::BTreeMap;
use std::{fmt, iter};

use super::{Store, Window, WindowFunction, Work};
use crate::fusion::Stage;
use crate::key::Selector;
use crate::operator::Table;
use crate::snapshot::Entries;
use crate::{Key, Record, Result, Timestamp};

/// Windows of `size` milliseconds that start at `offset` plus each multiple of `slide`.
#[derive(Debug, Clone, Copy)]
pub struct Grid {
    pub(super) size: i64,
    pub(super) slide: i64,
    pub(super) offset: i64,
}

impl Grid {
    /// The last window to start by `time`. If there are gaps between windows, it may have ended.
    #[inline]
    fn newest_by(self, time: Timestamp) -> Window {
        Window::starting(time.floor(self.slide, self.offset), self.size)
    }

    fn first_ending_after(self, time: Timestamp) -> Window {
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
}

impl fmt::Display for Grid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { size, slide, offset } = self;
        write!(f, "windows of {size} ms every {slide} ms from {offset} ms")
    }
}

pub struct Aligned<K, V> {
    grid: Grid,
    /// The length of a pane, if the buckets are panes.
    pane: Option<i64>,
    /// By their start.
    buckets: BTreeMap<Timestamp, Table<K, V>>,
}

impl<K, V> Aligned<K, V> {
    pub(super) fn new(grid: Grid, in_panes: bool) -> Self {
        Self {
            grid,
            pane: in_panes.then(|| common_divisor(grid.size, grid.slide)),
            buckets: BTreeMap::new(),
        }
    }

    /// The only bucket that records at `time` go to, unless they go to several or to none.
    #[inline]
    fn sole_bucket(&self, time: Timestamp) -> Option<Window> {
        match self.pane {
            Some(pane) => Some(Window::starting(time.floor(pane, self.grid.offset), pane)),
            None => Some(self.grid.newest_by(time))
                .filter(|window| self.grid.slide >= self.grid.size && window.contains(time)),
        }
    }

    fn buckets_of(&self, window: Window) -> impl Iterator<Item = &Table<K, V>> {
        let last = if self.pane.is_some() { window.last() } else { window.start };
        self.buckets.range(window.start..=last).map(|(_, table)| table)
    }

    /// The first window that has records and fires at a watermark above `watermark`.
    fn next_window(&self, watermark: Timestamp) -> Option<Window> {
        let (&first, _) = self.buckets.first_key_value().filter(|_| watermark < Timestamp::MAX)?;
        let earliest = self.grid.first_ending_after(watermark.shifted(1).max(first));
        let (&start, _) = self.buckets.range(earliest.start..).next()?;
        Some(match self.pane {
            Some(_) => earliest.max(self.grid.first_ending_after(start)),
            None => Window::starting(start, self.grid.size),
        })
    }
}

impl<K: Key, V> Aligned<K, V> {
    /// The slow way, for a record that is in several buckets or behind the watermark.
    fn add_one<T: Record, F, N>(
        &mut self,
        time: Timestamp,
        record: T,
        selector: &impl Selector<T, Key = K>,
        work: &mut Work<'_, T, K, F, N>,
    ) -> Result<()>
    where
        F: WindowFunction<T, K, Value = V>,
        N: Stage<In = F::Out>,
    {
        let (grid, watermark, lateness) = (self.grid, work.watermark, work.keeping.lateness);
        let open = || {
            grid.windows_of(time)
                .take_while(move |window| window.last().shifted(lateness) > watermark)
        };
        let Some(newest) = open().next() else {
            work.reject(time, record);
            return Ok(());
        };
        let mut due = open().skip_while(|window| window.last() > watermark).peekable();
        let key = due.peek().map(|_| selector.key(&record).into_owned());
        let first = self.sole_bucket(time).unwrap_or(newest);
        for window in open().skip(1).filter(|_| self.pane.is_none()) {
            work.add_to(
                self.buckets.entry(window.start).or_default(),
                selector,
                (work.keeping.copy)(&record),
            )?;
        }
        work.add_to(self.buckets.entry(first.start).or_default(), selector, record)?;

        let Some(key) = key else { return Ok(()) };
        for window in due {
            let mut whole = None;
            for part in self.buckets_of(window).filter_map(|table| table.get(&key)) {
                work.merge_or_take(&mut whole, work.copy(part))?;
            }
            whole.map_or(Ok(()), |value| work.fire(key.clone(), window, value))?;
        }
        Ok(())
    }

    /// The value of every key in `window`. A bucket that is needed no more gives its own.
    fn contents<T: Record, F, N>(
        &mut self,
        window: Window,
        work: &mut Work<'_, T, K, F, N>,
    ) -> Result<Table<K, V>>
    where
        F: WindowFunction<T, K, Value = V>,
        N: Stage<In = F::Out>,
    {
        let is_spent = work.expiry(window) <= work.watermark;
        let mut whole =
            if is_spent { self.buckets.remove(&window.start) } else { None }.unwrap_or_default();
        for (key, part) in self.buckets_of(window).flatten() {
            match whole.get_mut(key) {
                Some(value) => {
                    let part = work.copy(part);
                    F::merge(work.function, value, part)?;
                }
                None => _ = whole.insert(key.clone(), work.copy(part)),
            }
        }
        Ok(whole)
    }
}

impl<T: Record, K: Key, F: WindowFunction<T, K>> Store<T, K, F> for Aligned<K, F::Value> {
    /// The start of a bucket.
    type Index = i64;
    type Held = F::Value;

    fn describe(&self) -> String {
        format!("{}{}", self.grid, if self.pane.is_some() { ", in panes" } else { "" })
    }

    fn save(&self, entries: &mut Entries<K>) -> Result<()> {
        self.buckets.iter().try_for_each(|(start, values)| {
            values.iter().try_for_each(|(key, value)| entries.put(key, &start.as_millis(), value))
        })
    }

    fn load(&mut self, key: K, start: i64, value: F::Value, _: i64) {
        self.buckets.entry(Timestamp::from_millis(start)).or_default().insert(key, value);
    }

    #[inline]
    fn add<N: Stage<In = F::Out>>(
        &mut self,
        mut records: impl Iterator<Item = (Timestamp, T)>,
        selector: &impl Selector<T, Key = K>,
        work: &mut Work<'_, T, K, F, N>,
    ) -> Result<()> {
        let mut next = records.next();
        while let Some((time, record)) = next {
            let on_time = |_: &Window| self.grid.first_ending_after(time).last() > work.watermark;
            let Some(bucket) = self.sole_bucket(time).filter(on_time) else {
                self.add_one(time, record, selector, work)?;
                next = records.next();
                continue;
            };
            // Neighbours tend to share a bucket, which is then looked up once.
            let values = self.buckets.entry(bucket.start).or_default();
            work.add_to(values, selector, record)?;
            next = loop {
                match records.next() {
                    Some((time, record)) if bucket.contains(time) => {
                        work.add_to(values, selector, record)?;
                    }
                    other => break other,
                }
            };
        }
        Ok(())
    }

    fn advance<N: Stage<In = F::Out>>(
        &mut self,
        mut fired: Timestamp,
        work: &mut Work<'_, T, K, F, N>,
    ) -> Result<()> {
        while let Some(window) =
            self.next_window(fired).filter(|window| window.last() <= work.watermark)
        {
            for (key, value) in self.contents(window, work)? {
                work.fire(key, window, value)?;
            }
            fired = window.last();
        }
        while let Some(bucket) = self.buckets.first_entry()
            && work.expiry(self.grid.newest_by(*bucket.key())) <= work.watermark
        {
            bucket.remove();
        }
        Ok(())
    }

    fn next_due(&self, watermark: Timestamp) -> Timestamp {
        self.next_window(watermark).map_or(Timestamp::MAX, Window::last)
    }

    fn size(&self) -> usize {
        self.buckets.values().map(Table::len).sum()
    }
}

fn common_divisor(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { common_divisor(b, a % b) }
}
