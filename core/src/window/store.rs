//! What holds the open windows of a subtask, and what it may ask of their function.

use std::borrow::Cow;
use std::marker::PhantomData;

use super::slicing::Slicing;
use super::values::{add_at, merge_at};
use super::{Assigner, Window, WindowFunction};
use crate::fusion::{Chunk, Emit, Fanout, Output, Stage, Task};
use crate::key::{Selector, Table};
use crate::operator::LateRecords;
use crate::snapshot::{DeclaredState, Entries, Slot};
use crate::{Key, Record, Result, Timestamp};

/// The open windows of one subtask.
pub trait Store<T, K, F: WindowFunction<T, K>>: 'static {
    /// What places a stored entry within its key.
    type Index: Record;
    /// What is stored there.
    type Held: Record;

    /// Which windows these are. Stored entries mean nothing in any others.
    fn describe(&self) -> String;

    /// Describes its `slot` for the plan.
    fn declare(&self, slot: Slot<K, Self::Index, Self::Held>) -> DeclaredState
    where
        K: Key,
    {
        slot.declare_filling::<Self::Held>(F::value_places())
    }

    /// Writes all its entries.
    fn save(&self, entries: &mut Entries<K, Self::Index, Self::Held>) -> Result<()>;

    /// Takes one back.
    fn load(&mut self, key: K, index: Self::Index, held: Self::Held, lateness: i64);

    /// Its buckets, if they are the same for every key.
    fn slicing(&self) -> Option<Slicing> {
        None
    }

    /// The one of those that starts at `start`.
    fn bucket(&mut self, _start: Timestamp) -> Option<&mut Table<K, F::Value>> {
        None
    }

    /// Adds each record to its windows, and fires those that are due at once. The column of times is full.
    fn add<N: Stage<In = F::Out>>(
        &mut self,
        chunk: &mut Chunk<T>,
        selector: &impl Selector<T, Key = K>,
        work: &mut Work<'_, T, K, F, N>,
    ) -> Result<()>;

    /// Fires and drops what has come due since `work.watermark` was `previous`.
    fn advance<N: Stage<In = F::Out>>(
        &mut self,
        previous: Timestamp,
        work: &mut Work<'_, T, K, F, N>,
    ) -> Result<()>;

    /// The watermark at which it next has something to do.
    fn next_due(&self, _watermark: Timestamp) -> Timestamp {
        Timestamp::MAX
    }

    /// The number of values that it holds.
    fn size(&self) -> usize;
}

/// How long windows stay after they have fired, and how their records are copied.
pub struct Keeping<T> {
    pub(crate) lateness: i64,
    /// Set by whatever makes a copy necessary, since only that needs `T: Clone`.
    pub(crate) copy: fn(&T) -> T,
}

impl<T> Keeping<T> {
    pub(crate) fn of<W: Assigner<T>>() -> Self {
        Self {
            lateness: 0,
            copy: W::COPY.unwrap_or(|_| unreachable!("these windows copy no record")),
        }
    }
}

impl<T> Clone for Keeping<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Keeping<T> {}

/// What a store works with during one call.
pub struct Work<'a, T, K, F: WindowFunction<T, K>, N> {
    pub(super) function: &'a mut F::Instance,
    pub(super) keeping: Keeping<T>,
    /// In processing time, the millisecond before now.
    pub(super) watermark: Timestamp,
    pub(super) task: &'a Task,
    pub(super) out: &'a mut Output<F::Out, N>,
    pub(super) late: &'a mut Output<T, Fanout<T>>,
    pub(super) late_records: &'a mut LateRecords,
    /// Whether records that no firing has covered are dropped at the end of the input.
    pub(super) drops_pending: bool,
    /// Whether a record is late as soon as one of its windows is gone. A job that accepts late records
    /// has Flink's rule instead, by which all have to be.
    pub(super) is_strict: bool,
    pub(super) key: PhantomData<K>,
}

impl<T: 'static, K: Key, F: WindowFunction<T, K>, N: Stage<In = F::Out>> Work<'_, T, K, F, N> {
    pub(super) fn add_to(
        &mut self,
        values: &mut Table<K, F::Value>,
        selector: &impl Selector<T, Key = K>,
        record: T,
    ) -> Result<()> {
        add_at::<T, K, F>(self.function, values.place(selector.key(&record)), record)
    }

    /// Merges a copy of each of the `later` values into that of its key.
    pub(super) fn merge_copies(
        &mut self,
        values: &mut Table<K, F::Value>,
        later: &Table<K, F::Value>,
    ) -> Result<()> {
        values.reserve(later.len().saturating_sub(values.len()));
        later.iter().try_for_each(|(key, part)| {
            let part = self.copy(part);
            merge_at::<T, K, F>(self.function, values.place(Cow::Borrowed(key)), part)
        })
    }

    #[inline]
    pub(super) fn add_or_start(&mut self, value: &mut Option<F::Value>, record: T) -> Result<()> {
        if let Some(value) = value {
            return F::add(self.function, value, record);
        }
        *value = Some(F::start(self.function, record));
        Ok(())
    }

    pub(super) fn merge_or_take(
        &mut self,
        value: &mut Option<F::Value>,
        later: F::Value,
    ) -> Result<()> {
        if let Some(value) = value {
            return F::merge(self.function, value, later);
        }
        *value = Some(later);
        Ok(())
    }

    #[inline]
    pub(super) fn copy(&self, value: &F::Value) -> F::Value {
        F::copy(value, self.keeping.copy)
    }

    #[inline]
    pub(super) fn fire(&mut self, key: K, window: Window, value: F::Value) -> Result<()> {
        self.out.at(window.last());
        F::emit(self.function, key, window, value, self.out)
    }

    /// Whether the input has ended, and records that no firing has covered get one more.
    pub(super) fn is_last_call(&self) -> bool {
        self.watermark == Timestamp::MAX && !self.drops_pending
    }

    /// The watermark at which `window` is dropped.
    #[inline]
    pub(super) fn expiry(&self, window: Window) -> Timestamp {
        window.last().shifted(self.keeping.lateness)
    }

    /// For a record that some window takes, although another that it belongs in is gone.
    pub(super) fn reject_in_part(&mut self, time: Timestamp) {
        let deadline = time.shifted(self.keeping.lateness);
        if self.is_strict && deadline <= self.watermark {
            self.late_records.count(time, deadline, self.watermark);
        }
    }

    /// For a record that no window took. One that merely falls between windows is not late.
    pub(super) fn reject(&mut self, time: Timestamp, record: T) {
        let deadline = time.shifted(self.keeping.lateness);
        if deadline <= self.watermark {
            self.late_records.count(time, deadline, self.watermark);
            self.late.at(time);
            self.late.emit(record);
        }
    }
}
