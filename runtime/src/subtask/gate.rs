//! Where the channels and the chained sources of a task meet its first operator.

use std::cell::RefCell;
use std::rc::Rc;

use chainfuse_core::chain::OperatorHead;
use chainfuse_core::fusion::{Batch, Channel, Flow, Halted, Signal, Valve, Wire};
use chainfuse_core::key::KeyGroups;
use chainfuse_core::plan::Partitioner;

/// The head of a chain, whose event time is the lowest of its lanes'.
#[derive(Clone)]
pub struct Gate(Rc<RefCell<(Box<dyn OperatorHead>, Valve)>>);

impl Gate {
    pub fn new(head: Box<dyn OperatorHead>, lanes: usize) -> Self {
        Self(Rc::new(RefCell::new((head, Valve::new(lanes)))))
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
            self.0.borrow_mut().0.push(input, batch, count)?;
            records += count;
        }
    }

    /// Takes a signal that concerns one lane.
    pub fn mark(&self, lane: usize, signal: Signal) -> Flow {
        let (head, valve) = &mut *self.0.borrow_mut();
        valve.update(lane, signal).try_for_each(|signal| head.signal(signal))
    }

    /// Takes a signal that concerns the whole task.
    pub fn signal(&self, signal: Signal) -> Flow {
        self.0.borrow_mut().0.signal(signal)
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
