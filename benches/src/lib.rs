//! Fixed workloads, written as ordinary jobs on the public API.
//!
//! Each makes its records from their index and ends in a checksum that depends on neither order
//! nor parallelism. workloads.md defines them.

pub mod chain;
mod checksum;
#[cfg(feature = "kafka")]
pub mod consumer;
pub mod keyed;
pub mod nexmark;
pub mod race;
pub mod sliding;
pub mod wide;
pub mod words;

use chainfuse::Subtask;
pub use checksum::Checksum;

/// Output `index` of splitmix64 with seed 0.
#[inline]
pub fn splitmix(index: u64) -> u64 {
    let mut z = index.wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    z = (z ^ (z >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    z = (z ^ (z >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    z ^ (z >> 31)
}

/// The indices below `records` that fall to `subtask`.
#[inline]
pub fn share(subtask: Subtask, records: u64) -> impl Iterator<Item = u64> {
    let (first, stride) = (subtask.index() as u64, subtask.count() as u64);
    (0..records.saturating_sub(first).div_ceil(stride)).map(move |nth| first + nth * stride)
}

/// A key below `keys`, and a value from 1 to 65536.
#[inline]
fn key_and_value(index: u64, keys: u64) -> (u64, u64) {
    let random = splitmix(index);
    (((random >> 32) * keys) >> 32, (random & 0xFFFF) + 1)
}
