//! Windows that a closure of the job's finds for each record.

use std::cmp::Reverse;
use std::time::Duration;

use smallvec::SmallVec;

use super::invalid::MOST_WINDOWS_PER_RECORD;
use super::key_windows::Layout;
use super::per_key::PerKeyWindows;
use super::trigger::OnTime;
use super::{
    Assigner, Domain, InvalidWindow, NotMerging, Session, TimeWindows, Window, WindowFunction,
};
use crate::plan::Sensitivity;
use crate::time::millis;
use crate::{Copied, Key, Parameter, Record, Result, Timestamp};

/// The windows of one record, newest first.
pub type Assigned = SmallVec<[Window; 1]>;

/// Fills in the windows of a record with that timestamp.
pub type Rule<T> = Box<dyn FnMut(&T, Timestamp, &mut Assigned) -> Result<()>>;

/// Windows of event time that a closure finds, given a record and its timestamp. Each has to hold that timestamp.
///
/// ```
/// # use chainfuse::{prelude::*, window::CustomWindows};
/// // The first hour of each day, its first two hours, and so on.
/// let so_far = CustomWindows::new(|_: &u64, time: Timestamp| {
///     let midnight = Timestamp::from_millis(time.as_millis().div_euclid(86_400_000) * 86_400_000);
///     let ends = (1..=24).map(move |hours| midnight + hours * HOUR).filter(move |end| *end > time);
///     ends.map(move |end| Window::new(midnight, end))
/// });
/// let mut totals = Harness::new(|sales| sales.window_all(so_far).reduce(|total, next| *total += next))?;
/// totals.push("2025-03-01T22:30:00Z".parse()?, 5)?;
/// totals.push("2025-03-01T23:30:00Z".parse()?, 2)?;
/// totals.finish()?;
/// assert_eq!(totals.take_output(), [5, 7]);
/// # Ok::<(), chainfuse::BoxError>(())
/// ```
#[derive(Clone, derive_more::Debug)]
#[debug("CustomWindows")]
#[must_use]
pub struct CustomWindows<F, Kind = Separate>(F, Kind);

/// Windows that stay as they are found.
#[derive(Clone)]
pub struct Separate;

/// Windows that merge where they touch.
#[derive(Clone)]
pub struct Merging;

/// The same, where each starts at its record.
#[derive(Clone)]
pub struct Gaps;

impl<F> CustomWindows<F> {
    /// Puts each record into all the windows that `assign` returns, which may be none.
    pub fn new<T, I: IntoIterator<Item = Window>>(assign: F) -> Self
    where
        F: FnMut(&T, Timestamp) -> I + Parameter,
    {
        Self(assign, Separate)
    }
}

impl<F> CustomWindows<F, Merging> {
    /// Gives each record the one window that `assign` returns. Those of a key merge where they overlap or touch.
    ///
    /// The bound of the watermarks also has to cover how far a window starts before its record.
    pub fn merging<T>(assign: F) -> Self
    where
        F: FnMut(&T, Timestamp) -> Window + Parameter,
    {
        Self(assign, Merging)
    }
}

impl Session {
    /// Sessions by event time, in which each record says how long its key may stay silent after it.
    ///
    /// ```
    /// # use chainfuse::prelude::*;
    /// let visits = Session::dynamic_gap(|page: &String| if page == "/film" { 3 * HOUR } else { 30 * MINUTE });
    /// ```
    pub fn dynamic_gap<T, F: FnMut(&T) -> Duration + Parameter>(gap: F) -> CustomWindows<F, Gaps> {
        CustomWindows(gap, Gaps)
    }
}

/// A closure's window that cannot be kept.
#[derive(Debug, thiserror::Error)]
enum Misassigned {
    #[error("a record at {0} is given the window from {1} to {2}, which does not hold that time")]
    Outside(Timestamp, Timestamp, Timestamp),
    #[error("a record at {0} is given more than {MOST_WINDOWS_PER_RECORD} windows")]
    TooMany(Timestamp),
}

fn checked<T, I: IntoIterator<Item = Window>>(
    mut assign: impl FnMut(&T, Timestamp) -> I + 'static,
) -> Rule<T> {
    Box::new(move |record, time, windows| {
        for (window, count) in assign(record, time).into_iter().zip(1..) {
            if window.start == window.end || !(window.start..=window.last()).contains(&time) {
                return Err(Misassigned::Outside(time, window.start, window.end).into());
            } else if count > MOST_WINDOWS_PER_RECORD {
                return Err(Misassigned::TooMany(time).into());
            }
            windows.push(window);
        }
        windows.sort_unstable_by_key(|window| Reverse((window.end, window.start)));
        windows.dedup();
        Ok(())
    })
}

/// The items of [`Assigner`] that all the kinds share.
macro_rules! per_key {
    () => {
        type Windowing<K: Key, Function: WindowFunction<T, K>> =
            PerKeyWindows<T, K, Function, OnTime>;

        fn domain(&self) -> Result<Domain, InvalidWindow> {
            Ok(Domain::Event)
        }

        fn windowing<K: Key, Function: WindowFunction<T, K>>(
            &self,
        ) -> Self::Windowing<K, Function> {
            PerKeyWindows::new(self, OnTime)
        }
    };
}

impl<T: Record + Copied, I: IntoIterator<Item = Window>, F> Assigner<T> for CustomWindows<F>
where
    F: FnMut(&T, Timestamp) -> I + Parameter,
{
    const COPY: Option<fn(&T) -> T> = Some(T::clone);

    per_key!();

    fn rule(&self) -> Option<Rule<T>> {
        Some(checked(self.0.clone()))
    }
}

impl<T: Record, F: FnMut(&T, Timestamp) -> Window + Parameter> Assigner<T>
    for CustomWindows<F, Merging>
{
    /// A window may reach back to one that a watermark before its record has fired.
    const SENSITIVITY: Sensitivity = Sensitivity::Watermarks;

    per_key!();

    fn rule(&self) -> Option<Rule<T>> {
        let mut assign = self.0.clone();
        Some(checked(move |record: &T, time| [assign(record, time)]))
    }
}

impl<T: Record, F: FnMut(&T) -> Duration + Parameter> Assigner<T> for CustomWindows<F, Gaps> {
    per_key!();

    fn rule(&self) -> Option<Rule<T>> {
        let mut gap = self.0.clone();
        Some(Box::new(move |record, time, windows| {
            // With no gap, the session still has to hold its record's millisecond.
            windows.push(Window::starting(time, millis(gap(record)).max(1)));
            Ok(())
        }))
    }
}

impl<F> TimeWindows for CustomWindows<F> {
    fn layout(&self) -> Layout {
        Layout::Separate
    }
}

impl<F> TimeWindows for CustomWindows<F, Merging> {
    fn layout(&self) -> Layout {
        Layout::Merging
    }
}

impl<F> TimeWindows for CustomWindows<F, Gaps> {
    fn layout(&self) -> Layout {
        Layout::Merging
    }
}

impl<F> NotMerging for CustomWindows<F> {}
