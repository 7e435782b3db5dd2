//! Records with marks between them, on their way between tasks.

use std::any::Any;
use std::collections::VecDeque;
use std::mem::{replace, swap, take};

use derive_where::derive_where;

use crate::record::Chunk;
use crate::time::{Mark, Marks, Timestamp};

/// A queue of records and marks, whose record type only the writer and the reader know.
///
/// Watermarks travel inside it, so frequent ones do not make batches small. An emptied batch keeps its
/// allocations for the next [`load`](Self::load).
#[derive(Default)]
pub struct Batch {
    /// A [`Queue`], once it has been loaded.
    records: Option<Box<dyn Any + Send>>,
    marks: VecDeque<(usize, Mark)>,
    loaded: usize,
    taken: usize,
    /// Whether it holds the values of a [`Combiner`](super::Combiner) in place of the edge's records.
    pub is_combined: bool,
    /// On a [sorted](super::OutputEdge::is_sorted) edge, a hash of the key of each record.
    pub keys: Vec<u64>,
}

#[derive_where(Default)]
struct Queue<T> {
    records: VecDeque<T>,
    times: VecDeque<Timestamp>,
    /// The records that are being handed on.
    front: Chunk<T>,
}

impl Batch {
    /// Fills an empty batch, and leaves its allocations in place of what it takes.
    pub fn load<T: Send + 'static>(&mut self, chunk: &mut Chunk<T>, marks: &mut Marks) {
        if !self.records.as_ref().is_some_and(|queue| queue.is::<Queue<T>>()) {
            self.records = Some(Box::<Queue<T>>::default());
        }
        (self.loaded, self.taken) = (chunk.len(), 0);
        self.keys.clear();
        let queue = self.queue();
        swap_contents(&mut queue.records, &mut chunk.records);
        swap_contents(&mut queue.times, &mut chunk.times);
        swap_contents(&mut self.marks, marks);
    }

    /// Adds one record to a batch that has had none of another type. [`Timestamp::MIN`] stands for no `time`.
    #[inline]
    pub(super) fn push<T: Send + 'static>(&mut self, time: Timestamp, record: T) {
        self.records.get_or_insert_with(|| Box::<Queue<T>>::default());
        self.loaded += 1;
        let Queue { records, times, .. } = self.queue();
        if time != Timestamp::MIN || !times.is_empty() {
            times.resize(records.len(), Timestamp::MIN);
            times.push_back(time);
        }
        records.push_back(record);
    }

    /// The number of records that it was last loaded with.
    pub fn loaded(&self) -> usize {
        self.loaded
    }

    /// The highest [`Mark::Peak`] in it.
    pub fn peak(&self) -> Option<Timestamp> {
        let peak = |&(_, mark)| if let Mark::Peak(time) = mark { Some(time) } else { None };
        self.marks.iter().filter_map(peak).max()
    }

    /// The number of records before the next mark or the end.
    #[inline]
    pub fn ready(&self) -> usize {
        self.marks.front().map_or(self.loaded, |&(position, _)| position) - self.taken
    }

    /// Takes the mark that comes next, unless a record comes first.
    #[inline]
    pub fn take_mark(&mut self) -> Option<Mark> {
        let &(_, mark) = self.marks.front().filter(|(position, _)| *position == self.taken)?;
        self.marks.pop_front();
        Some(mark)
    }

    /// The next `count` of the [ready](Self::ready) records, as a chunk for the caller to empty.
    pub fn take<T: 'static>(&mut self, count: usize) -> &mut Chunk<T> {
        self.taken += count;
        let Queue { records, times, front } = self.queue();
        move_front(records, count, &mut front.records);
        move_front(times, count.min(times.len()), &mut front.times);
        front
    }

    fn queue<T: 'static>(&mut self) -> &mut Queue<T> {
        let queue = self.records.as_mut().and_then(|queue| queue.downcast_mut());
        queue.expect("an edge has the record type of the input that it feeds")
    }
}

/// Moves the first `count` of `queue` to the empty `list`. If they are many, it swaps the two and moves
/// the others back instead.
fn move_front<T>(queue: &mut VecDeque<T>, count: usize, list: &mut Vec<T>) {
    if 8 * count < queue.len() {
        return list.extend(queue.drain(..count));
    }
    let mut all = Vec::from(take(queue));
    list.extend(all.drain(count..));
    *queue = replace(list, all).into();
}

/// Neither conversion copies, as long as nothing has left the front of `queue`.
fn swap_contents<T>(queue: &mut VecDeque<T>, list: &mut Vec<T>) {
    let mut from_queue = replace(queue, take(list).into()).into();
    swap(list, &mut from_queue);
}
