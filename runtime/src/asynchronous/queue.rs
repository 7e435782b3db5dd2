//! The records that an `async` operator has taken and not emitted, and the order in which they leave.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use chainfuse_core::Timestamp;
use chainfuse_core::time::Mark;

/// Records `T` with their answers `A`. They are numbered as they arrive, and requested in that order.
pub struct Queue<T, A> {
    /// Each is shared with its request, so that a checkpoint can store it.
    records: BTreeMap<u64, (Timestamp, Rc<T>)>,
    answers: BTreeMap<u64, A>,
    /// Each with the number of the first record behind it.
    marks: VecDeque<(u64, Mark)>,
    arrived: u64,
    requested: u64,
    /// How many records have been requested and have not left.
    in_flight: usize,
    is_ordered: bool,
}

pub enum Leaving<T, A> {
    Answer(Timestamp, Rc<T>, A),
    Mark(Mark),
}

impl<T, A> Queue<T, A> {
    pub fn new(is_ordered: bool) -> Self {
        let (records, answers, marks) = Default::default();
        Self { records, answers, marks, arrived: 0, requested: 0, in_flight: 0, is_ordered }
    }

    pub fn push(&mut self, time: Timestamp, record: T) {
        self.records.insert(self.arrived, (time, Rc::new(record)));
        self.arrived += 1;
    }

    /// Holds `mark` back until all the records before it have left. Of two watermarks in a row, the later is kept.
    pub fn push_mark(&mut self, mark: Mark) {
        if let (Some((at, Mark::Watermark(_))), Mark::Watermark(_)) = (self.marks.back(), mark)
            && *at == self.arrived
        {
            self.marks.pop_back();
        }
        self.marks.push_back((self.arrived, mark));
    }

    /// The next record to be requested, and its number, if fewer than `most` are in flight.
    pub fn next_request(&mut self, most: usize) -> Option<(u64, Rc<T>)> {
        let (_, record) = self.records.get(&self.requested).filter(|_| self.in_flight < most)?;
        (self.requested, self.in_flight) = (self.requested + 1, self.in_flight + 1);
        Some((self.requested - 1, Rc::clone(record)))
    }

    pub fn has_unrequested(&self) -> bool {
        self.requested < self.arrived
    }

    pub fn answer(&mut self, number: u64, answer: A) {
        self.answers.insert(number, answer);
    }

    /// An answer that need wait for no earlier one, or a mark that nothing comes before.
    pub fn pop(&mut self) -> Option<Leaving<T, A>> {
        let oldest = self.records.keys().next().copied().unwrap_or(u64::MAX);
        let next_mark = self.marks.front().map(|(at, _)| *at);
        if next_mark.is_some_and(|at| at <= oldest) {
            return self.marks.pop_front().map(|(_, mark)| Leaving::Mark(mark));
        }
        let may_leave = |number: u64| {
            number == oldest || !self.is_ordered && next_mark.is_none_or(|at| number < at)
        };
        let (number, answer) =
            self.answers.first_entry().filter(|it| may_leave(*it.key()))?.remove_entry();
        let (time, record) = self.records.remove(&number)?;
        self.in_flight -= 1;
        Some(Leaving::Answer(time, record, answer))
    }

    /// The records that have not left, in order.
    pub fn records(&self) -> impl ExactSizeIterator<Item = (Timestamp, &T)> {
        self.records.values().map(|(time, record)| (*time, &**record))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_has_overtaken_a_straggler_leaves_nothing_behind() {
        let (mut queue, time) = (Queue::new(false), Timestamp::from_millis(0));
        queue.push(time, ());
        drop(queue.next_request(2));
        for _ in 0..1000 {
            queue.push(time, ());
            let (number, _) = queue.next_request(2).unwrap();
            queue.answer(number, number);
            assert!(matches!(queue.pop(), Some(Leaving::Answer(_, _, it)) if it == number));
        }
        (0..1000).for_each(|n| queue.push_mark(Mark::Watermark(Timestamp::from_millis(n))));
        assert!(queue.pop().is_none());
        assert_eq!((queue.records.len(), queue.answers.len(), queue.marks.len()), (1, 0, 1));
    }
}
