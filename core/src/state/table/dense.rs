//! The entries of a [`Table`](super::Table) whose keys are integers that lie close together, as ids do.
//!
//! Such a key is its own place in an array, so finding it takes no hashing and no probing.

use std::hash::{Hash, Hasher};
use std::mem;

use derive_where::derive_where;

/// Keys are dense if the range of their numbers is at most this many times their count.
const MOST_SPREAD: u64 = 3;

/// An array with a slot for each number from `first` on.
#[derive_where(Default)]
pub(super) struct Dense<K, V> {
    pub slots: Vec<Option<(K, V)>>,
    /// How many slots are filled.
    pub len: usize,
    first: u64,
}

impl<K, V> Dense<K, V> {
    /// Makes room for the numbers in `range` and some around it, or for none. It returns the old slots unless
    /// they stay where they are, as they do for rising ids.
    pub fn fit(&mut self, range: Option<(u64, usize)>) -> Vec<Option<(K, V)>> {
        let Some((lowest, length)) = range else { return mem::take(self).slots };
        let margin = length / 16 + 1;
        match usize::try_from(lowest.wrapping_sub(self.first)) {
            Ok(unused) if unused <= margin && self.slots.len() <= unused + length + margin => {
                self.slots.reserve_exact(unused + length + margin - self.slots.len());
                self.slots.resize_with(unused + length + margin, || None);
                Vec::new()
            }
            _ => {
                let new = Self::new(lowest.wrapping_sub(margin as u64), length + 2 * margin);
                mem::replace(self, new).slots
            }
        }
    }

    /// An empty array for the same numbers, if this one is well used.
    pub fn successor(&self) -> Option<Self> {
        let is_used = self.slots.len() as u64 <= (MOST_SPREAD + 1) * self.len as u64;
        (is_used && self.len > 0).then(|| Self::new(self.first, self.slots.len()))
    }

    fn new(first: u64, slots: usize) -> Self {
        Self { slots: std::iter::repeat_with(|| None).take(slots).collect(), len: 0, first }
    }

    /// The index of the slot for `key`, which may lie beyond the array.
    #[inline(always)]
    pub fn index_of(&self, key: &K) -> Option<usize>
    where
        K: Hash,
    {
        number_of(key)?.wrapping_sub(self.first).try_into().ok()
    }
}

/// The lowest number of so many `keys` and the length of their range, if they are dense.
pub(super) fn dense_range<'a, K: Hash + 'a>(
    keys: impl Iterator<Item = &'a K>,
    count: usize,
) -> Option<(u64, usize)> {
    let (mut lowest, mut highest) = (u64::MAX, 0);
    for key in keys {
        let number = number_of(key)?;
        (lowest, highest) = (lowest.min(number), highest.max(number));
        if highest - lowest >= MOST_SPREAD * count as u64 {
            return None;
        }
    }
    Some((lowest, (highest.checked_sub(lowest)? + 1).try_into().ok()?))
}

/// The integer that is all that `key` hashes, if there is one. The compiler decides that by the type.
///
/// Keys that differ may have the same, since a type need not hash all its fields.
#[inline(always)]
fn number_of(key: &impl Hash) -> Option<u64> {
    let mut hashed = Hashed::Nothing;
    key.hash(&mut hashed);
    if let Hashed::Integer(number) = hashed { Some(number) } else { None }
}

enum Hashed {
    Nothing,
    Integer(u64),
    More,
}

/// Signed integers come here as unsigned ones.
impl Hasher for Hashed {
    #[inline(always)]
    fn write_u64(&mut self, number: u64) {
        *self = if let Self::Nothing = self { Self::Integer(number) } else { Self::More };
    }

    #[inline(always)]
    fn write_u8(&mut self, number: u8) {
        self.write_u64(number.into());
    }

    #[inline(always)]
    fn write_u16(&mut self, number: u16) {
        self.write_u64(number.into());
    }

    #[inline(always)]
    fn write_u32(&mut self, number: u32) {
        self.write_u64(number.into());
    }

    #[inline(always)]
    fn write_usize(&mut self, number: usize) {
        self.write_u64(number as u64);
    }

    #[inline(always)]
    fn write(&mut self, _: &[u8]) {
        *self = Self::More;
    }

    fn finish(&self) -> u64 {
        0
    }
}
