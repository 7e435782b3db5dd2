//! What a [`Windowing`](super::Windowing) may ask of the window function and of the operator.

use std::borrow::Cow;
use std::marker::PhantomData;

use derive_where::derive_where;

use super::values::{add_at, merge_at, merge_or_take};
use super::{Domain, Window, WindowFunction};
use crate::chain::{Output, SideOutput, Stage};
use crate::key::Selector;
use crate::operator::LateRecords;
use crate::record::Emit;
use crate::state::Table;
use crate::task::OperatorContext;
use crate::{Key, Result, Timestamp};

/// How long windows stay after they have fired, and how their records are copied.
#[derive_where(Clone, Copy)]
pub struct WindowOptions<T> {
    /// The allowed lateness, in milliseconds.
    pub(crate) lateness: i64,
    /// Set by whatever makes a copy necessary, since only that needs `T: Clone`.
    pub(crate) copy: fn(&T) -> T,
    /// The clock that the windows go by.
    pub(crate) domain: Domain,
}

impl<T> WindowOptions<T> {
    /// No lateness, for windows that `copy` their records like this if at all.
    pub(crate) fn new(copy: Option<fn(&T) -> T>) -> Self {
        let copy = copy.unwrap_or(|_| unreachable!("these windows copy no record"));
        Self { lateness: 0, copy, domain: Domain::Neither }
    }
}

/// The window function, the outputs and the watermark, for the length of one call.
pub struct WindowContext<'a, T, K, F: WindowFunction<T, K>, N> {
    pub(super) function: &'a mut F::Instance,
    pub(super) options: WindowOptions<T>,
    /// In processing time, the millisecond before now.
    pub(super) watermark: Timestamp,
    pub(super) operator: &'a OperatorContext,
    pub(super) out: &'a mut Output<F::Out, N>,
    pub(super) late: &'a mut SideOutput<T>,
    pub(super) late_records: &'a mut LateRecords,
    /// Whether a record is late as soon as one of its windows is gone. A job that accepts late records
    /// has Flink's rule instead, by which all have to be.
    pub(super) is_strict: bool,
    pub(super) key: PhantomData<K>,
}

impl<T: 'static, K: Key, F: WindowFunction<T, K>, N: Stage<In = F::Out>>
    WindowContext<'_, T, K, F, N>
{
    pub(super) fn add_to(
        &mut self,
        values: &mut Table<K, F::Value>,
        selector: &impl Selector<T, Key = K>,
        record: T,
    ) -> Result<()> {
        values.with_record(record, selector, |at, it| add_at::<T, K, F>(self.function, at, it))
    }

    /// Merges a copy of each of the `later` values into that of its key.
    pub(super) fn merge_copies(
        &mut self,
        values: &mut Table<K, F::Value>,
        later: &Table<K, F::Value>,
    ) -> Result<()> {
        values.reserve_for(later);
        later.iter().try_for_each(|(key, part)| {
            let part = self.copy(part);
            values.with(Cow::Borrowed(key), |at| merge_at::<T, K, F>(self.function, at, part))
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
        merge_or_take::<T, K, F>(self.function, value, later)
    }

    #[inline]
    pub(super) fn copy(&self, value: &F::Value) -> F::Value {
        F::copy(value, self.options.copy)
    }

    #[inline]
    pub(super) fn fire(&mut self, key: K, window: Window, value: F::Value) -> Result<()> {
        self.out.at(window.last());
        F::emit(self.function, key, window, value, self.out)
    }

    /// Whether the input has ended, and the records that no firing has covered are to fire now.
    pub(super) fn fires_pending(&self) -> bool {
        self.watermark == Timestamp::MAX && !self.operator.policy.semantics.drops_pending
    }

    /// The watermark at which `window` is dropped.
    #[inline]
    pub(super) fn expiry(&self, window: Window) -> Timestamp {
        window.last().shifted(self.options.lateness)
    }

    /// Counts a record as late that some window takes, although another that it belongs in is gone.
    pub(super) fn reject_in_part(&mut self, time: Timestamp) {
        let deadline = time.shifted(self.options.lateness);
        if self.is_strict && deadline <= self.watermark {
            self.late_records.count(time, deadline, self.watermark);
        }
    }

    /// Sends a record that no window took to the late output, unless it merely falls between windows.
    pub(super) fn reject(&mut self, time: Timestamp, record: T) {
        let deadline = time.shifted(self.options.lateness);
        if deadline <= self.watermark {
            self.late_records.count(time, deadline, self.watermark);
            self.late.at(time);
            self.late.emit(record);
        }
    }
}
