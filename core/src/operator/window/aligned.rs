//! Tumbling and sliding windows, which are the same for every key.
//!
//! Such windows need no timer for each key. The store has one table for each
//! [bucket](super::slicing), and they fire a table at a time.

use std::borrow::Cow;
use std::vec::Drain;

use super::combiner::{Partial, merge_run};
use super::pane_cache::PaneCache;
use super::slicing::{Buckets, Grid, Slicing, bucket};
use super::values::add_run;
use super::windowing::window_state;
use super::{Window, WindowContext, WindowFunction, Windowing};
use crate::chain::Stage;
use crate::key::Selector;
use crate::record::Chunk;
use crate::state::{Binding, KeyedStore, Lookup, Retention, Table};
use crate::{Key, Record, Result, Timestamp};

pub struct AlignedWindows<T, K, F: WindowFunction<T, K>> {
    grid: Grid,
    /// Present if the buckets are panes.
    panes: Option<Grid>,
    cache: PaneCache<K, F::Value>,
}

impl<T: Record, K: Key, F: WindowFunction<T, K>> AlignedWindows<T, K, F> {
    pub(super) fn new(grid: Grid) -> Self {
        Self { grid, panes: grid.panes().filter(|_| F::MERGES), cache: PaneCache::default() }
    }

    fn slices(&self) -> Slicing {
        Slicing::Grid(self.grid, self.panes)
    }

    /// The start of the last bucket that `window` can have.
    fn last_bucket(&self, window: Window) -> Timestamp {
        if self.panes.is_some() { window.last() } else { window.start }
    }

    /// The first window that has records and fires at a watermark above `watermark`.
    fn next_window(&self, buckets: &Buckets<K, F::Value>, watermark: Timestamp) -> Option<Window> {
        let (&first, _) = buckets.first_key_value().filter(|_| watermark < Timestamp::MAX)?;
        let earliest = self.grid.first_ending_after(watermark.shifted(1).max(first));
        let (&start, _) = buckets.range(earliest.start..).next()?;
        Some(match self.panes {
            Some(_) => earliest.max(self.grid.first_ending_after(start)),
            None => self.grid.starting(start),
        })
    }

    /// The slow way to add a record: for one that is in several buckets, or behind the watermark.
    fn add_one<N: Stage<In = F::Out>>(
        &mut self,
        buckets: &mut Buckets<K, F::Value>,
        (time, record): (Timestamp, T),
        selector: &impl Selector<T, Key = K>,
        context: &mut WindowContext<'_, T, K, F, N>,
    ) -> Result<()> {
        let (grid, watermark, options) = (self.grid, context.watermark, context.options);
        let is_open = move |window: &Window| window.last().shifted(options.lateness) > watermark;
        let open = || grid.windows_of(time).take_while(is_open);
        let Some(newest) = open().next() else {
            context.reject(time, record);
            return Ok(());
        };
        if !is_open(&grid.first_ending_after(time)) {
            context.reject_in_part(time);
        }
        // These have fired already, and fire again with the record.
        let mut fired = open().skip_while(|window| window.last() > watermark).peekable();
        let key = fired.peek().map(|_| selector.key(&record).into_owned());
        let first = self.slices().sole_bucket(time).unwrap_or(newest);
        self.cache.forget(first.start);
        for window in open().skip(1).filter(|_| self.panes.is_none()) {
            let copy = (options.copy)(&record);
            context.add_to(buckets.entry(window.start).or_default(), selector, copy)?;
        }
        context.add_to(buckets.entry(first.start).or_default(), selector, record)?;

        let Some(key) = key else { return Ok(()) };
        for window in fired {
            let (mut whole, own) =
                (None, buckets.range_mut(window.start..=self.last_bucket(window)));
            for (_, table) in own {
                table.with(Cow::Borrowed(&key), |lookup| {
                    if let Lookup::Occupied(_, part) = lookup {
                        context.merge_or_take(&mut whole, context.copy(part))?;
                    }
                    Ok(Retention::Keep)
                })?;
            }
            whole.map_or(Ok(()), |value| context.fire(key.clone(), window, value))?;
        }
        Ok(())
    }

    /// Fires `window` for every key. If some of its values are on disk, all are merged from there a key at a time,
    /// since the whole may not fit in memory.
    fn fire<N: Stage<In = F::Out>>(
        &mut self,
        store: &mut KeyedStore<K, F::Value>,
        window: Window,
        context: &mut WindowContext<'_, T, K, F, N>,
    ) -> Result<()> {
        let (buckets, own) =
            (&mut store.rows.by_namespace, window.start..=self.last_bucket(window));
        if buckets.range(own.clone()).all(|(_, table)| table.evicted() == 0) {
            let mut values = self.contents(buckets, window, context)?.into_iter();
            return values.try_for_each(|(key, value)| context.fire(key, window, value));
        }
        self.cache = PaneCache::default();
        store.read_evicted(own, &mut |key, parts| {
            let mut whole = None;
            parts.into_iter().try_for_each(|part| context.merge_or_take(&mut whole, part))?;
            whole.map_or(Ok(()), |value| context.fire(key, window, value))
        })
    }

    /// The value of every key in `window`. A first bucket that no later firing needs is moved, not copied.
    fn contents<N: Stage<In = F::Out>>(
        &mut self,
        buckets: &mut Buckets<K, F::Value>,
        window: Window,
        context: &mut WindowContext<'_, T, K, F, N>,
    ) -> Result<Table<K, F::Value>> {
        let has_expired = context.expiry(window) <= context.watermark;
        let first = if has_expired { buckets.remove(&window.start) } else { None };
        let rest = (window.start.shifted(first.is_some().into()), self.last_bucket(window));
        let mut whole = first.map(|table| table.unbacked()).unwrap_or_default();
        self.cache.sum(buckets, rest, &mut whole, &mut |sum, it| context.merge_copies(sum, it))?;
        self.cache.forget_until(window.start);
        Ok(whole)
    }
}

impl<T: Record, K: Key, F: WindowFunction<T, K>> Windowing<T, K, F> for AlignedWindows<T, K, F> {
    type Row = F::Value;

    fn binding(&self, clock: &str, _: i64) -> Binding<K, F::Value> {
        let panes = if self.panes.is_some() { ", in panes" } else { "" };
        let state = window_state(format!("{clock}{}{panes}", self.grid));
        Binding::namespaced_rows(&state.with_user_values(F::value_paths()))
    }

    fn forget_rows(&mut self) {
        self.cache = PaneCache::default();
    }

    fn add<N: Stage<In = F::Out>>(
        &mut self,
        store: &mut KeyedStore<K, F::Value>,
        chunk: &mut Chunk<T>,
        selector: &impl Selector<T, Key = K>,
        context: &mut WindowContext<'_, T, K, F, N>,
    ) -> Result<()> {
        let (buckets, mut records) = (&mut store.rows.by_namespace, chunk.records.drain(..));
        while let times @ [first, ..] = &chunk.times[chunk.times.len() - records.len()..] {
            if let Some((start, count)) = self.slices().run(times, context.watermark) {
                let values = bucket(buckets, start);
                records = add_run::<T, K, F>(context.function, values, selector, records, count)?;
            } else if let Some(record) = records.next() {
                self.add_one(buckets, (first.required()?, record), selector, context)?;
            }
        }
        Ok(())
    }

    fn advance<N: Stage<In = F::Out>>(
        &mut self,
        store: &mut KeyedStore<K, F::Value>,
        mut fired: Timestamp,
        context: &mut WindowContext<'_, T, K, F, N>,
    ) -> Result<()> {
        let watermark = context.watermark;
        while let Some(window) =
            self.next_window(&store.rows.by_namespace, fired).filter(|it| it.last() <= watermark)
        {
            self.fire(store, window, context)?;
            store.note_copies(self.cache.len());
            fired = window.last();
        }
        while let Some(bucket) = store.rows.by_namespace.first_entry()
            && context.expiry(self.grid.newest_by(*bucket.key())) <= watermark
        {
            bucket.remove();
        }
        Ok(())
    }

    fn next_due(&self, store: &KeyedStore<K, F::Value>) -> Timestamp {
        let next = self.next_window(&store.rows.by_namespace, store.watermark());
        next.map_or(Timestamp::MAX, Window::last)
    }

    fn slicing(&self) -> Option<Slicing> {
        Some(self.slices())
    }

    fn merge(
        &mut self,
        store: &mut KeyedStore<K, F::Value>,
        mut partials: Drain<'_, Partial<K, F::Value>>,
        function: &mut F::Instance,
    ) -> Result<()> {
        while let Some(&Partial { bucket: start, .. }) = partials.as_slice().first() {
            let run = partials.as_slice().iter().take_while(|it| it.bucket == start).count();
            let values = bucket(&mut store.rows.by_namespace, start);
            partials = merge_run::<T, K, F>(function, values, partials, run)?;
        }
        Ok(())
    }
}
