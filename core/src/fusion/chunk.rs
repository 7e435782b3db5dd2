//! Records in bulk: a chunk within a chain, and a parcel where signals lie between them.

use std::any::Any;
use std::collections::VecDeque;
use std::iter;
use std::mem::{replace, swap, take};

use super::Signal;
use crate::Timestamp;

/// Records that were at hand together, in order. A chunk never waits to be filled.
#[derive(Debug)]
pub struct Chunk<T> {
    /// The records.
    pub records: Vec<T>,
    /// The timestamp of each. It is empty if none has one, so such streams pay nothing.
    pub times: Vec<Timestamp>,
}

impl<T> Chunk<T> {
    pub(crate) const fn new() -> Self {
        Self { records: Vec::new(), times: Vec::new() }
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

    pub(super) fn append(&mut self, other: &mut Self) {
        self.extend_times(other);
        other.times.clear();
        self.records.append(&mut other.records);
    }

    pub(super) fn append_copy(&mut self, other: &Self)
    where
        T: Clone,
    {
        self.extend_times(other);
        self.records.extend_from_slice(&other.records);
    }

    /// After a union, only some records may have a timestamp.
    fn extend_times(&mut self, other: &Self) {
        if !self.times.is_empty() || !other.times.is_empty() {
            self.times.resize(self.len(), Timestamp::MIN);
            self.times.extend_from_slice(&other.times);
            self.times.resize(self.len() + other.len(), Timestamp::MIN);
        }
    }
}

/// Signals, each with the number of records that come before it.
pub type Marks = Vec<(usize, Signal)>;

/// Records with signals between them, on their way between tasks.
pub trait Batch: Any + Send {
    /// The number of records before the next signal or the end.
    fn ready(&self) -> usize;

    /// Takes the signal that comes next, if no record comes first.
    fn take_mark(&mut self) -> Option<Signal>;
}

/// A [`Batch`] of `T`. Frequent watermarks travel inside it, and so do not make batches small.
pub struct Parcel<T> {
    records: VecDeque<T>,
    times: VecDeque<Timestamp>,
    marks: VecDeque<(usize, Signal)>,
    taken: usize,
    /// What is being handed on.
    front: Chunk<T>,
}

impl<T> Parcel<T> {
    /// Fills an empty parcel, and leaves its allocations in place of what it takes.
    pub fn load(&mut self, chunk: &mut Chunk<T>, marks: &mut Marks) {
        exchange(&mut self.records, &mut chunk.records);
        exchange(&mut self.times, &mut chunk.times);
        exchange(&mut self.marks, marks);
        self.taken = 0;
    }

    /// The next `count` records, as a chunk to be emptied.
    pub fn take(&mut self, count: usize) -> &mut Chunk<T> {
        move_front(&mut self.records, count, &mut self.front.records);
        let timed = count.min(self.times.len());
        move_front(&mut self.times, timed, &mut self.front.times);
        self.taken += count;
        &mut self.front
    }
}

/// Moves the first `count` of `queue` to the empty `list`. If they are many, it moves the others instead.
fn move_front<T>(queue: &mut VecDeque<T>, count: usize, list: &mut Vec<T>) {
    if 8 * count < queue.len() {
        return list.extend(queue.drain(..count));
    }
    let mut all = Vec::from(take(queue));
    list.extend(all.drain(count..));
    *queue = replace(list, all).into();
}

/// Swaps their contents. Neither conversion copies, as long as nothing has left the queue's front.
fn exchange<T>(queue: &mut VecDeque<T>, list: &mut Vec<T>) {
    let mut from_queue = replace(queue, take(list).into()).into();
    swap(list, &mut from_queue);
}

impl<T> Default for Parcel<T> {
    fn default() -> Self {
        Self {
            records: VecDeque::new(),
            times: VecDeque::new(),
            marks: VecDeque::new(),
            taken: 0,
            front: Chunk::new(),
        }
    }
}

impl<T: Send + 'static> Batch for Parcel<T> {
    fn ready(&self) -> usize {
        self.marks.front().map_or(self.records.len(), |(position, _)| position - self.taken)
    }

    fn take_mark(&mut self) -> Option<Signal> {
        let &(_, signal) = self.marks.front().filter(|(position, _)| *position == self.taken)?;
        self.marks.pop_front();
        Some(signal)
    }
}
