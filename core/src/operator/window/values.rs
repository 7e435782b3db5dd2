//! A window function at work on a table of its values.

use std::vec::Drain;

use super::WindowFunction;
use crate::key::Selector;
use crate::state::{Lookup, Table};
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
) -> Result<()> {
    match lookup {
        Lookup::Occupied(entry) => F::add(function, &mut entry.into_mut().1, record)?,
        Lookup::Vacant(entry) => _ = entry.insert(F::start(function, record)),
    }
    Ok(())
}

#[inline(always)]
pub fn merge_at<T, K: Key, F: WindowFunction<T, K>>(
    function: &mut F::Instance,
    lookup: Lookup<'_, K, F::Value>,
    later: F::Value,
) -> Result<()> {
    match lookup {
        Lookup::Occupied(entry) => F::merge(function, &mut entry.into_mut().1, later)?,
        Lookup::Vacant(entry) => _ = entry.insert(later),
    }
    Ok(())
}
