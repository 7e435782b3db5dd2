//! The partial values that a writer keeps for a window, one for each key and bucket.

use std::borrow::Cow;
use std::mem::swap;
use std::vec::Drain;

use serde::{Deserialize, Serialize};

use super::WindowFunction;
use super::slicing::{Buckets, Slicing, bucket};
use super::values::{add_run, merge_at};
use crate::exchange::{Channel, Combiner, Outbox, OutputEdge, Route, Trial};
use crate::key::Selector;
use crate::record::Chunk;
use crate::state::Table;
use crate::task::Flow;
use crate::{Key, Record, Result, Setup, Timestamp};

/// The most partial values that one writer holds back.
const MOST_VALUES: usize = 1 << 17;

/// What some records of one key and bucket have come to.
#[derive(Serialize, Deserialize)]
pub struct Partial<K, V> {
    pub bucket: Timestamp,
    pub key: K,
    pub value: V,
}

/// Takes partial values to the owners of their keys.
pub struct PartialOutbox<K, V> {
    outbox: Outbox<Partial<K, V>>,
    is_sorted: bool,
    setup: Setup,
}

impl<K: Key, V: Record> PartialOutbox<K, V> {
    pub fn new(setup: &Setup, edge: &OutputEdge) -> Self {
        let outbox = Outbox::new(&Route::by_key(PartialKey), edge, true, &*setup.context.host);
        Self { outbox, is_sorted: edge.is_sorted, setup: setup.clone() }
    }

    pub fn batch_size(&self) -> usize {
        self.outbox.batch_size()
    }

    /// Takes all the `partials`. A data set sorts them by their buckets.
    pub fn push(
        &mut self,
        partials: &mut Chunk<Partial<K, V>>,
        to: &mut [Box<dyn Channel>],
    ) -> Flow {
        if self.is_sorted {
            partials.times.extend(partials.records.iter().map(|it| it.bucket));
        }
        self.outbox.push(partials, to, &*self.setup.context.host)
    }

    pub fn flush(&mut self, to: &mut [Box<dyn Channel>]) -> Flow {
        self.outbox.flush(to)
    }
}

#[derive(Clone)]
pub struct PartialKey;

impl<K: Key, V> Selector<Partial<K, V>> for PartialKey {
    type Key = K;

    #[inline(always)]
    fn key<'r>(&self, partial: &'r Partial<K, V>) -> Cow<'r, K> {
        Cow::Borrowed(&partial.key)
    }
}

/// Merges each of the next `count` of `partials` into the value of its key, and returns the rest.
pub fn merge_run<'p, T, K: Key, F: WindowFunction<T, K>>(
    function: &mut F::Instance,
    values: &mut Table<K, F::Value>,
    partials: Drain<'p, Partial<K, F::Value>>,
    count: usize,
) -> Result<Drain<'p, Partial<K, F::Value>>> {
    values.visit(partials, count, &PartialKey, |at, it| merge_at::<T, K, F>(function, at, it.value))
}

/// The window function `F`, at work in a subtask that writes to its window.
pub struct WindowCombiner<T, F: WindowFunction<T, S::Key>, S: Selector<T>> {
    function: F::Instance,
    selector: S,
    slicing: Slicing,
    buckets: Buckets<S::Key, F::Value>,
    /// The number of values in all the buckets.
    values: usize,
    outbox: PartialOutbox<S::Key, F::Value>,
    /// Gathers the records of a chunk that cannot be combined.
    untouched: Chunk<T>,
}

impl<T: Record, K: Key, F: WindowFunction<T, K>, S: Selector<T, Key = K>> WindowCombiner<T, F, S> {
    pub fn new(
        function: F::Instance,
        selector: S,
        slicing: Slicing,
        setup: &Setup,
        edge: &OutputEdge,
    ) -> Self {
        let outbox = PartialOutbox::new(setup, edge);
        let (buckets, untouched) = Default::default();
        Self { function, selector, slicing, buckets, values: 0, outbox, untouched }
    }
}

impl<T: Record, K: Key, F: WindowFunction<T, K>, S: Selector<T, Key = K>> Combiner<T>
    for WindowCombiner<T, F, S>
{
    fn add(&mut self, chunk: &mut Chunk<T>, watermark: Timestamp) -> Result<()> {
        let Self { function, selector, slicing, buckets, untouched, .. } = self;
        chunk.times.resize(chunk.len(), Timestamp::MIN);
        let mut records = chunk.records.drain(..);
        while let times @ [first, ..] = &chunk.times[chunk.times.len() - records.len()..] {
            let Some((start, count)) = slicing.run(times, watermark) else {
                untouched.times.push(*first);
                untouched.records.extend(records.next());
                continue;
            };
            let table = bucket(buckets, start);
            let before = table.len();
            records = add_run::<T, K, F>(function, table, selector, records, count)?;
            self.values += table.len() - before;
        }
        drop(records);
        chunk.times.clear();
        swap(chunk, untouched);
        Ok(())
    }

    fn values(&self) -> usize {
        self.values
    }

    fn is_full(&self) -> bool {
        self.values >= MOST_VALUES
    }

    fn has_paid(&self, Trial { values, records, .. }: Trial) -> bool {
        2 * records >= 3 * values
    }

    fn is_due(&self, watermark: Timestamp) -> bool {
        self.buckets.keys().next().is_some_and(|&it| self.slicing.first_firing(it) <= watermark)
    }

    fn send_due(&mut self, watermark: Timestamp, channels: &mut [Box<dyn Channel>]) -> Flow {
        let mut chunk = Chunk::default();
        while self.is_due(watermark)
            && let Some((bucket, table)) = self.buckets.pop_first()
        {
            self.values -= table.len();
            for (key, value) in *table {
                chunk.records.push(Partial { bucket, key, value });
                if chunk.len() == self.outbox.batch_size() {
                    self.outbox.push(&mut chunk, channels)?;
                }
            }
        }
        self.outbox.push(&mut chunk, channels)?;
        self.outbox.flush(channels)
    }
}
