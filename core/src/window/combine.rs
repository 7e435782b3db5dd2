//! Adding records up before they cross to their window.
//!
//! Where the user has vouched for a merge, each writer keeps a value for each key and bucket, and
//! sends those in place of the records. It sends them ahead of the watermark that fires them, and
//! passes on as it is any record that could be late. So the window gives what it would have given.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::mem::{swap, take};
use std::sync::Arc;

use super::WindowFunction;
use super::slicing::{self, Slicing};
use super::values::add_run;
use crate::fusion::{Chunk, Exit, Flow, Meter, Outlet, Route, Signal, Task, Writer};
use crate::key::{Selector, Table};
use crate::plan::NodeId;
use crate::{Key, Record, Result, Timestamp};

/// The most values that one writer holds back.
const MOST_VALUES: usize = 1 << 17;

/// After sending this many values, it judges whether they stood for enough records.
const TRIAL: u64 = 1024;

/// If not, it lets this many times as many records through before it tries again.
const PAUSE: u64 = 32;

/// What some records of one key and bucket have come to.
pub struct Partial<K, V> {
    pub bucket: Timestamp,
    pub key: K,
    pub value: V,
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

/// The end of a chain in front of the window function `F`.
pub struct Combiner<T, F: WindowFunction<T, S::Key>, S: Selector<T>> {
    function: F::Instance,
    selector: S,
    slicing: Slicing,
    /// By their start.
    buckets: BTreeMap<Timestamp, Table<S::Key, F::Value>>,
    values: usize,
    /// The records that it has taken and not yet credited to its `gain`.
    taken: u64,
    /// The window's own is no higher.
    watermark: Timestamp,
    gain: Gain,
    records: Writer<T>,
    partials: Writer<Partial<S::Key, F::Value>>,
    untouched: Chunk<T>,
    window: NodeId,
    /// For the part of the window's work that is done here.
    meter: Arc<Meter>,
    task: Task,
}

/// Whether keys repeat often enough for combining to pay.
#[derive(Default)]
struct Gain {
    records: u64,
    values: u64,
    /// The records that are still to go through as they are.
    pause: u64,
}

impl Gain {
    /// Returns whether a pause begins.
    fn judge(&mut self) -> bool {
        if self.values < TRIAL {
            return false;
        }
        let Self { records, values, .. } = take(self);
        self.pause = if 2 * records < 3 * values { PAUSE * records } else { 0 };
        self.pause > 0
    }
}

impl<T: Record, K: Key, F: WindowFunction<T, K>, S: Selector<T, Key = K>> Combiner<T, F, S> {
    pub fn new(
        function: F::Instance,
        selector: S,
        slicing: Slicing,
        watermark: Timestamp,
        Outlet { wire, route, reader, task }: Outlet<'_, T>,
    ) -> Self {
        let [for_records, for_partials] = wire.share();
        Self {
            function,
            selector,
            slicing,
            buckets: BTreeMap::new(),
            values: 0,
            taken: 0,
            watermark,
            gain: Gain::default(),
            records: Writer::new(for_records, route, task),
            partials: Writer::new(for_partials, &Route::by_key(PartialKey), task),
            untouched: Chunk::new(),
            window: reader,
            meter: task.meter(reader),
            task: task.clone(),
        }
    }

    /// Leaves in `chunk` the records that it cannot take.
    fn add(&mut self, chunk: &mut Chunk<T>) -> Result<()> {
        chunk.times.resize(chunk.len(), Timestamp::MIN);
        let mut records = chunk.records.drain(..);
        while let times @ [first, ..] = &chunk.times[chunk.times.len() - records.len()..] {
            let Some((bucket, count)) = self.slicing.run(times, self.watermark) else {
                self.untouched.times.push(*first);
                self.untouched.records.extend(records.next());
                continue;
            };
            let values = slicing::bucket(&mut self.buckets, bucket);
            let before = values.len();
            records =
                add_run::<T, K, F>(&mut self.function, values, &self.selector, records, count)?;
            self.values += values.len() - before;
            self.taken += count as u64;
            self.meter.count_in(count);
        }
        drop(records);
        chunk.times.clear();
        swap(chunk, &mut self.untouched);
        Ok(())
    }

    /// Sends the buckets that `watermark` fires, between the records before and those after.
    fn release(&mut self, watermark: Timestamp) -> Flow {
        let mut chunk = Chunk::new();
        while let Some(first) = self.buckets.first_entry()
            && self.slicing.first_firing(*first.key()) <= watermark
        {
            let (bucket, values) = first.remove_entry();
            self.gain.values += values.len() as u64;
            self.records.send_all()?;
            // An even share, since counting by bucket would cost more than it tells.
            let records = self.taken * values.len() as u64 / self.values.max(1) as u64;
            (self.taken, self.values) = (self.taken - records, self.values - values.len());
            self.gain.records += records;
            for (key, value) in values {
                chunk.records.push(Partial { bucket, key, value });
                if chunk.len() == self.partials.batch_size() {
                    self.partials.push(&mut chunk)?;
                }
            }
        }
        self.partials.push(&mut chunk)?;
        self.partials.send_all()?;
        if self.gain.judge() {
            let pause = self.gain.pause;
            self.release(Timestamp::MAX)?;
            self.gain = Gain { pause, ..Gain::default() };
        }
        Ok(())
    }
}

impl<T: Record, K: Key, F: WindowFunction<T, K>, S: Selector<T, Key = K>> Exit<T>
    for Combiner<T, F, S>
{
    fn push(&mut self, chunk: &mut Chunk<T>) -> Flow {
        if self.gain.pause > 0 {
            self.gain.pause = self.gain.pause.saturating_sub(chunk.len() as u64);
            return self.records.push(chunk);
        }
        let outer = self.task.enter(self.window);
        let added = self.add(chunk).map_err(|error| self.task.fail(error));
        self.task.leave(outer);
        added?;
        if chunk.len() > 0 {
            self.records.push(chunk)?;
        }
        if self.values >= MOST_VALUES { self.release(Timestamp::MAX) } else { Ok(()) }
    }

    fn signal(&mut self, signal: Signal) -> Flow {
        match signal {
            Signal::Watermark(time) => {
                self.watermark = self.watermark.max(time);
                self.release(time)?;
            }
            // The window may now run ahead of this writer by any amount, and stay there.
            Signal::Idle => {
                self.watermark = self.watermark.max(Timestamp::MAX.shifted(-1));
                self.release(self.watermark)?;
            }
            Signal::Barrier(_) | Signal::Finish | Signal::Stop => self.release(Timestamp::MAX)?,
            Signal::Census => self.meter.note_census((self.values, 0)),
            _ => {}
        }
        self.records.signal(signal)
    }
}
