//! Where the channels and the chained sources of a task meet its first operator.

use std::cell::RefCell;
use std::rc::Rc;

use chainfuse_core::chain::OperatorHead;
use chainfuse_core::exchange::{Batch, Channel, OutputEdge};
use chainfuse_core::key::KeyGroups;
use chainfuse_core::plan::{Partitioner, Policy};
use chainfuse_core::task::{Ending, Flow, Halted, Signal};
use chainfuse_core::time::{Mark, SplitMerger, WatermarkMerger};

/// The head of a chain, whose event time is the lowest of its *lanes*': first its channels, and then the
/// chains of the same task that call it directly.
#[derive(Clone)]
pub struct InputGate(Rc<RefCell<Lanes>>);

struct Lanes {
    head: Box<dyn OperatorHead>,
    /// How many lanes take part in event time. They are the first.
    timed: usize,
    watermarks: WatermarkMerger,
    splits: SplitMerger,
}

impl InputGate {
    /// A gate with so many `lanes`, for an operator with that `policy`.
    pub fn new(head: Box<dyn OperatorHead>, lanes: usize, policy: &Policy) -> Self {
        let timed = if policy.has_one_writer { 1 } else { lanes };
        let (watermarks, splits) = (WatermarkMerger::new(timed), SplitMerger::new(timed));
        Self(Rc::new(RefCell::new(Lanes { head, timed, watermarks, splits })))
    }

    /// Moves up to `limit` records of `batch` into the chain, with the marks between and straight after
    /// them, and returns how many they were.
    pub fn feed(
        &self,
        lane: usize,
        input: usize,
        batch: &mut Batch,
        limit: usize,
    ) -> Result<usize, Halted> {
        let Lanes { head, timed, watermarks, splits } = &mut *self.0.borrow_mut();
        let mut records = 0;
        loop {
            while let Some(mark) = batch.take_mark() {
                match mark {
                    _ if lane >= *timed => {}
                    Mark::Peak(_) => send(head, [mark])?,
                    Mark::Split(event) => {
                        send(head, splits.translate(lane, event).map(Mark::Split))?;
                    }
                    _ => send(head, watermarks.update(lane, mark))?,
                }
            }
            let count = batch.ready().min(limit - records);
            if count == 0 {
                return Ok(records);
            }
            send(head, splits.select(lane).map(Mark::Split))?;
            head.push(input, batch, count)?;
            records += count;
        }
    }

    /// Hears that `lane` has no more records. One that has only stopped still holds time back.
    pub fn end(&self, lane: usize, ending: Ending) -> Flow {
        let Lanes { head, timed, watermarks, splits } = &mut *self.0.borrow_mut();
        if lane >= *timed || ending == Ending::Stop {
            return Ok(());
        }
        send(head, splits.finish(lane).into_iter().map(Mark::Split).chain(watermarks.finish(lane)))
    }

    /// Takes a signal that concerns the whole task.
    pub fn signal(&self, signal: Signal) -> Flow {
        self.0.borrow_mut().head.signal(signal)
    }

    /// The edge on which a chain of the same task calls the `input` of the head at once.
    pub fn handoff(&self, lane: usize, input: usize) -> OutputEdge {
        OutputEdge {
            partitioner: Partitioner::Forward,
            key_groups: KeyGroups::new(1),
            batch_size: 1,
            combine_after: None,
            is_sorted: false,
            channels: vec![Box::new(Handoff { gate: self.clone(), lane, input })],
        }
    }
}

fn send(head: &mut Box<dyn OperatorHead>, marks: impl IntoIterator<Item = Mark>) -> Flow {
    marks.into_iter().try_for_each(|mark| head.signal(Signal::Mark(mark)))
}

struct Handoff {
    gate: InputGate,
    lane: usize,
    input: usize,
}

impl Channel for Handoff {
    fn send(&mut self, mut batch: Batch) -> Result<Batch, Halted> {
        self.gate.feed(self.lane, self.input, &mut batch, usize::MAX).map(|_| batch)
    }

    /// The task itself sends every other signal to the head, once for all its lanes.
    fn signal(&mut self, signal: Signal) -> Flow {
        if let Signal::End(ending) = signal { self.gate.end(self.lane, ending) } else { Ok(()) }
    }
}
