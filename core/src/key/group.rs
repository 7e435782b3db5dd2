//! Flink's key groups, the units in which keyed state moves between subtasks.

use std::ops::Range;

use crate::simd::for_each_vector_set;

/// A fixed number of key groups.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct KeyGroups(u32);

impl KeyGroups {
    /// `count` groups, which planning keeps between 1 and 32768.
    pub fn new(count: usize) -> Self {
        Self(u32::try_from(count).unwrap_or(u32::MAX).max(1))
    }

    /// How many there are.
    pub fn count(self) -> usize {
        self.0 as usize
    }

    /// The group of a key with this [hash](super::key_hash).
    #[inline]
    pub fn group_of(self, hash: u32) -> usize {
        let scrambled = scramble(hash);
        // The default count is a power of two, which needs no division.
        let group =
            if self.0.is_power_of_two() { scrambled & (self.0 - 1) } else { scrambled % self.0 };
        group as usize
    }

    /// The subtask that owns `group`.
    pub fn owner_of(self, group: usize, parallelism: usize) -> usize {
        group * parallelism / self.count()
    }

    /// The groups that `subtask` owns.
    pub fn owned_by(self, subtask: usize, parallelism: usize) -> Range<usize> {
        let first = |subtask: usize| (subtask * self.count()).div_ceil(parallelism);
        first(subtask)..first(subtask + 1)
    }

    /// Appends the subtask that owns each of `hashes`.
    pub(crate) fn find_owners(self, hashes: &[u32], parallelism: usize, owners: &mut Vec<usize>) {
        match u32::try_from(parallelism) {
            Ok(parallelism) if self.0.is_power_of_two() && parallelism <= self.0 => {
                find_owners_by_shifts(self.0.ilog2(), hashes, parallelism, owners);
            }
            _ => owners
                .extend(hashes.iter().map(|&hash| self.owner_of(self.group_of(hash), parallelism))),
        }
    }
}

for_each_vector_set! {
    fn find_owners_by_shifts(bits: u32, hashes: &[u32], parallelism: u32, owners: &mut Vec<usize>) {
        let owner = |&hash| ((scramble(hash) & ((1 << bits) - 1)) * parallelism) >> bits;
        owners.extend(hashes.iter().map(|hash| owner(hash) as usize));
    }
}

/// Flink's `MathUtils.murmurHash`, which it applies to a key's hash before it picks the group.
#[inline(always)]
fn scramble(hash: u32) -> u32 {
    murmur3_of_word(hash).cast_signed().checked_abs().unwrap_or(0).cast_unsigned()
}

/// 32-bit MurmurHash3 with seed 0, written out for exactly four bytes since it runs per record.
#[inline]
fn murmur3_of_word(word: u32) -> u32 {
    let block = word.wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593);
    let mut hash = block.rotate_left(13).wrapping_mul(5).wrapping_add(0xe654_6b64) ^ 4;
    hash = (hash ^ (hash >> 16)).wrapping_mul(0x85eb_ca6b);
    hash = (hash ^ (hash >> 13)).wrapping_mul(0xc2b2_ae35);
    hash ^ (hash >> 16)
}
