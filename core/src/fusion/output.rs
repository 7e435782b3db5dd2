//! Where an operator puts what it emits.

use std::sync::Arc;

use super::{Chunk, Flow, Halted, Meter, Signal, Stage, Task};
use crate::operator::Emit;

/// The chunk that an operator is filling, and the stage that gets it.
pub struct Output<T, N> {
    pub(super) chunk: Chunk<T>,
    /// The length at which `emit` passes the chunk on.
    limit: usize,
    closed: bool,
    next: N,
    meter: Arc<Meter>,
    task: Task,
}

impl<T, N: Stage<In = T>> Output<T, N> {
    pub(super) fn new(next: N, meter: &Arc<Meter>, task: &Task) -> Self {
        let (meter, task) = (Arc::clone(meter), task.clone());
        Self { chunk: Chunk::new(), limit: 1, closed: false, next, meter, task }
    }

    /// Pushes what has been emitted into the next stage.
    #[inline]
    pub(super) fn pass_on(&mut self) -> Flow {
        if !self.closed && !self.chunk.is_empty() {
            self.meter.count_out(self.chunk.len());
            self.closed = self.next.push(&mut self.chunk).is_err();
        }
        if self.closed { Err(Halted) } else { Ok(()) }
    }

    pub(super) fn signal(&mut self, signal: Signal) -> Flow {
        if signal != Signal::Close {
            self.pass_on()?;
        }
        self.next.signal(signal)
    }

    /// Passes a full chunk on in the middle of a callback, so that a record may expand to any number.
    #[inline(always)]
    pub(super) fn make_room(&mut self) {
        if self.chunk.len() >= self.limit {
            self.overflow();
        }
    }

    #[cold]
    #[inline(never)]
    fn overflow(&mut self) {
        let records = self.chunk.len();
        let flow = self.pass_on().and_then(|()| {
            let pace = self.task.pace(records)?;
            self.limit = pace.chunk_limit;
            if pace.flush { self.next.signal(Signal::Flush) } else { Ok(()) }
        });
        self.closed = flow.is_err();
        self.chunk.clear();
    }
}

impl<T, N: Stage<In = T>> Emit<T> for Output<T, N> {
    #[inline(always)]
    fn emit(&mut self, record: T) {
        self.chunk.push(record);
        self.make_room();
    }

    #[inline(always)]
    fn is_closed(&self) -> bool {
        self.closed
    }
}
