//! Records in bulk, as one stage of a chain hands them to the next.

use std::iter;

use derive_where::derive_where;

use crate::time::Timestamp;

/// Records that were at hand together, in order. A chunk never waits to be filled.
#[derive(Debug)]
#[derive_where(Default)]
pub struct Chunk<T> {
    /// The records.
    pub records: Vec<T>,
    /// The timestamp of each. It is empty if none has one, so such streams pay nothing.
    pub times: Vec<Timestamp>,
}

impl<T> Chunk<T> {
    /// How many of `wanted` records may be made before the clock is looked at. Records that own memory
    /// may be of any size, and the time that they take is the only sign of it.
    #[inline(always)]
    pub(crate) fn stride(wanted: usize) -> usize {
        if std::mem::needs_drop::<T>() { wanted.min(64) } else { wanted }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.records.len()
    }

    #[inline]
    pub(crate) fn clear(&mut self) {
        self.records.clear();
        self.times.clear();
    }

    /// Takes each record out with its timestamp.
    #[inline]
    pub fn drain(&mut self) -> impl Iterator<Item = (Timestamp, T)> {
        self.times.resize(self.records.len(), Timestamp::MIN);
        iter::zip(self.times.drain(..), self.records.drain(..))
    }

    /// Takes all but the first `count` records out.
    pub(crate) fn split_off(&mut self, count: usize) -> Self {
        let times = self.times.split_off(count.min(self.times.len()));
        Self { records: self.records.split_off(count), times }
    }

    pub(crate) fn append(&mut self, other: &mut Self) {
        self.extend_times(other);
        other.times.clear();
        self.records.append(&mut other.records);
    }

    pub(crate) fn append_copy(&mut self, other: &Self)
    where
        T: Clone,
    {
        self.extend_times(other);
        self.records.extend_from_slice(&other.records);
    }

    /// Appends the timestamps of `other`. After a union only some records have one, so gaps are filled.
    fn extend_times(&mut self, other: &Self) {
        if !self.times.is_empty() || !other.times.is_empty() {
            self.times.resize(self.len(), Timestamp::MIN);
            self.times.extend_from_slice(&other.times);
            self.times.resize(self.len() + other.len(), Timestamp::MIN);
        }
    }
}

/// [`Chunk::append_copy`], for where the records are not known to be `Clone`.
pub(crate) type Copier<T> = fn(&mut Chunk<T>, &Chunk<T>);
