//! A window function at work on a table of its values.

use std::vec::Drain;

use super::WindowFunction;
use crate::key::Selector;
use crate::state::{Lookup, Retention, Table};
use crate::{Key, Result};

/// Adds each of the next `count` of `records` to the value of its key, and returns the rest.
#[inline(never)]
pub fn add_run<'r, T, K: Key, F: WindowFunction<T, K>>(
    function: &mut F::Instance,
    values: &mut Table<K, F::Value>,
    selector: &impl Selector<T, Key = K>,
    records: Drain<'r, T>,
    count: usize,
) -> Result<Drain<'r, T>> {
    values.visit(
        records,
        count,
        selector,
        #[inline(always)]
        |lookup, record| add_at::<T, K, F>(function, lookup, record),
    )
}

#[inline(always)]
pub fn add_at<T, K: Key, F: WindowFunction<T, K>>(
    function: &mut F::Instance,
    lookup: Lookup<'_, K, F::Value>,
    record: T,
) -> Result<Retention> {
    match lookup {
        Lookup::Occupied(_, value) => F::add(function, value, record)?,
        Lookup::Vacant(entry) => _ = entry.insert(F::start(function, record)),
    }
    Ok(Retention::Keep)
}

#[inline(always)]
pub fn merge_at<T, K: Key, F: WindowFunction<T, K>>(
    function: &mut F::Instance,
    lookup: Lookup<'_, K, F::Value>,
    later: F::Value,
) -> Result<Retention> {
    match lookup {
        Lookup::Occupied(_, value) => F::merge(function, value, later)?,
        Lookup::Vacant(entry) => _ = entry.insert(later),
    }
    Ok(Retention::Keep)
}

#[inline]
pub fn merge_or_take<T, K: Key, F: WindowFunction<T, K>>(
    function: &mut F::Instance,
    value: &mut Option<F::Value>,
    later: F::Value,
) -> Result<()> {
    if let Some(value) = value {
        return F::merge(function, value, later);
    }
    *value = Some(later);
    Ok(())
}
