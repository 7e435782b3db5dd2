//! The store of windows that are the same for every key.
//!
//! Such windows need no timer for each key. They are kept as one table for each
//! [bucket](super::slicing), and fire a table at a time.

use std::collections::BTreeMap;

use super::blocks::Blocks;
use super::slicing::{Grid, Slicing, bucket};
use super::values::add_run;
use super::{Store, Window, WindowFunction, Work};
use crate::fusion::{Chunk, Stage};
use crate::key::{Selector, Table};
use crate::snapshot::Entries;
use crate::{Key, Record, Result, Timestamp};

pub struct Aligned<K, V> {
    grid: Grid,
    /// The length of a pane, if the buckets are panes.
    pane: Option<i64>,
    /// By their start.
    buckets: BTreeMap<Timestamp, Table<K, V>>,
    blocks: Blocks<K, V>,
}

impl<K, V> Aligned<K, V> {
    pub(super) fn new(grid: Grid, in_panes: bool) -> Self {
        Self {
            grid,
            pane: in_panes.then(|| grid.pane_length()),
            buckets: BTreeMap::new(),
            blocks: Blocks::new(),
        }
    }

    fn slices(&self) -> Slicing {
        Slicing::Grid(self.grid, self.pane)
    }

    /// The start of the last bucket that `window` can have.
    fn last_bucket(&self, window: Window) -> Timestamp {
        if self.pane.is_some() { window.last() } else { window.start }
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
        if work.expiry(grid.first_ending_after(time)) <= watermark {
            work.reject_in_part(time);
        }
        let mut due = open().skip_while(|window| window.last() > watermark).peekable();
        let key = due.peek().map(|_| selector.key(&record).into_owned());
        let first = self.slices().sole_bucket(time).unwrap_or(newest);
        self.blocks.forget(first.start);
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
            let buckets = self.buckets.range(window.start..=self.last_bucket(window));
            for part in buckets.filter_map(|(_, table)| table.get(&key)) {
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
        let first = if is_spent { self.buckets.remove(&window.start) } else { None };
        let rest = (window.start.shifted(first.is_some().into()), self.last_bucket(window));
        let mut whole = first.unwrap_or_default();
        self.blocks
            .sum(&self.buckets, rest, &mut whole, &mut |sum, part| work.merge_copies(sum, part))?;
        self.blocks.forget_until(window.start);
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

    fn save(&self, entries: &mut Entries<K, Self::Index, Self::Held>) -> Result<()> {
        self.buckets.iter().try_for_each(|(start, values)| {
            values.iter().try_for_each(|(key, value)| entries.put(key, &start.as_millis(), value))
        })
    }

    fn load(&mut self, key: K, start: i64, value: F::Value, _: i64) {
        let start = Timestamp::from_millis(start);
        self.blocks.forget(start);
        self.buckets.entry(start).or_default().insert_new(key, value);
    }

    fn slicing(&self) -> Option<Slicing> {
        Some(self.slices())
    }

    fn bucket(&mut self, start: Timestamp) -> Option<&mut Table<K, F::Value>> {
        Some(bucket(&mut self.buckets, start))
    }

    fn add<N: Stage<In = F::Out>>(
        &mut self,
        chunk: &mut Chunk<T>,
        selector: &impl Selector<T, Key = K>,
        work: &mut Work<'_, T, K, F, N>,
    ) -> Result<()> {
        let mut records = chunk.records.drain(..);
        while let times @ [first, ..] = &chunk.times[chunk.times.len() - records.len()..] {
            if let Some((start, count)) = self.slices().run(times, work.watermark) {
                let values = bucket(&mut self.buckets, start);
                records = add_run::<T, K, F>(work.function, values, selector, records, count)?;
            } else if let Some(record) = records.next() {
                self.add_one(first.required()?, record, selector, work)?;
            }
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
