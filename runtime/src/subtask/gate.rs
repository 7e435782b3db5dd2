//! Where the channels and the chained sources of a task meet its first operator.

use std::cell::RefCell;
use std::rc::Rc;

use chainfuse_core::chain::OperatorHead;
use chainfuse_core::fusion::{Batch, Channel, Flow, Halted, Signal, SplitMerger, Valve, Wire};
use chainfuse_core::key::KeyGroups;
use chainfuse_core::plan::{Partitioner, Policy};

/// The head of a chain, whose event time is the lowest of its lanes'.
#[derive(Clone)]
pub struct Gate(Rc<RefCell<Lanes>>);

struct Lanes {
    head: Box<dyn OperatorHead>,
    /// How many lanes take part in event time. They are the first.
    timed: usize,
    valve: Valve,
    splits: SplitMerger,
}

impl Gate {
    /// A gate with so many `lanes`, for an operator with that `policy`.
    pub fn new(head: Box<dyn OperatorHead>, lanes: usize, policy: &Policy) -> Self {
        let timed = if policy.has_one_writer { 1 } else { lanes };
        let (valve, splits) = (Valve::new(timed), SplitMerger::new(timed));
        Self(Rc::new(RefCell::new(Lanes { head, timed, valve, splits })))
    }

    /// Moves up to `limit` records of `batch` into the chain, with the signals between and straight
    /// after them, and returns how many they were.
    pub fn feed(
        &self,
        lane: usize,
        input: usize,
        batch: &mut dyn Batch,
        limit: usize,
    ) -> Result<usize, Halted> {
        let mut records = 0;
        loop {
            while let Some(signal) = batch.take_mark() {
                self.mark(lane, signal)?;
            }
            let count = batch.ready().min(limit - records);
            if count == 0 {
                return Ok(records);
            }
            let Lanes { head, splits, .. } = &mut *self.0.borrow_mut();
            splits.select(lane).map_or(Ok(()), |event| head.signal(Signal::Split(event)))?;
            head.push(input, batch, count)?;
            records += count;
        }
    }

    /// Takes a signal that concerns one lane.
    pub fn mark(&self, lane: usize, signal: Signal) -> Flow {
        let Lanes { head, timed, valve, splits } = &mut *self.0.borrow_mut();
        if lane >= *timed {
            return Ok(());
        }
        let mut pass = |event| head.signal(Signal::Split(event));
        match signal {
            Signal::Peak(_) => return head.signal(signal),
            Signal::Split(event) => return splits.translate(lane, event).map_or(Ok(()), pass),
            Signal::Finish => splits.finish(lane).into_iter().try_for_each(&mut pass)?,
            _ => {}
        }
        valve.update(lane, signal).try_for_each(|signal| head.signal(signal))
    }

    /// Takes a signal that concerns the whole task.
    pub fn signal(&self, signal: Signal) -> Flow {
        self.0.borrow_mut().head.signal(signal)
    }

    /// The edge from a chained source, which calls the head at once.
    pub fn handoff(&self, lane: usize, input: usize) -> Wire {
        let channels = vec![Box::new(Handoff { gate: self.clone(), lane, input }) as _];
        Wire {
            partitioner: Partitioner::Forward,
            key_groups: KeyGroups::new(1),
            batch_size: 1,
            combine_after: None,
            channels,
        }
    }
}

struct Handoff {
    gate: Gate,
    lane: usize,
    input: usize,
}

impl Channel for Handoff {
    fn send(&mut self, mut batch: Box<dyn Batch>) -> Result<Option<Box<dyn Batch>>, Halted> {
        self.gate.feed(self.lane, self.input, &mut *batch, usize::MAX)?;
        Ok(Some(batch))
    }

    /// The task signals the head itself, once for all its lanes.
    fn signal(&mut self, signal: Signal) -> Flow {
        self.gate.mark(self.lane, signal)
    }
}
