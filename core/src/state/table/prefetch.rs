//! Has memory brought into the cache ahead of its use.

use std::ptr;

use branches::prefetch_read_data;

const CACHE_LINE: usize = 64;

/// How much of a large entry is fetched.
const MOST_BYTES: usize = 4 * CACHE_LINE;

#[inline(always)]
pub(super) fn fetch<E>(entry: &E) {
    let (start, length) = (ptr::from_ref(entry).cast::<u8>(), size_of::<E>().clamp(1, MOST_BYTES));
    for offset in (0..length).step_by(CACHE_LINE) {
        prefetch_read_data::<_, 0>(start.wrapping_add(offset));
    }
    if !CACHE_LINE.is_multiple_of(length) {
        prefetch_read_data::<_, 0>(start.wrapping_add(length - 1));
    }
}
