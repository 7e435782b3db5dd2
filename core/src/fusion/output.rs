//! Where an operator puts what it emits.

use super::{Chunk, Flow, Halted, Signal, Site, Stage};
use crate::operator::Emit;

/// The chunk that an operator is filling, and the stage that gets it.
pub struct Output<T, N> {
    pub(super) chunk: Chunk<T>,
    /// The length at which `emit` passes the chunk on.
    limit: usize,
    closed: bool,
    site: Site,
    next: N,
}

impl<T, N: Stage<In = T>> Output<T, N> {
    pub(super) fn new(next: N, site: &Site) -> Self {
        Self { site: site.clone(), chunk: Chunk::new(), limit: 1, closed: false, next }
    }

    /// Pushes what has been emitted into the next stage.
    #[inline]
    pub(super) fn pass_on(&mut self) -> Flow {
        if !self.closed && !self.chunk.is_empty() {
            self.site.meter.count_out(self.chunk.len());
            self.closed = self.next.push(&mut self.chunk).is_err();
        }
        if self.closed { Err(Halted) } else { Ok(()) }
    }

    /// Passes `signal` on. What was emitted before it has to have been passed on.
    #[inline]
    pub(super) fn signal(&mut self, signal: Signal) -> Flow {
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
        self.closed = self.try_overflow().is_err();
        self.chunk.clear();
    }

    fn try_overflow(&mut self) -> Flow {
        let records = self.chunk.len();
        self.pass_on()?;
        let pace = self.site.task().pace(records)?;
        self.limit = pace.chunk_limit;
        if pace.flush { self.next.signal(Signal::Flush) } else { Ok(()) }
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
