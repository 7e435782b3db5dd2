//! Where an operator puts what it emits.

use std::rc::Rc;

use super::Stage;
use crate::BoxError;
use crate::exchange::Batch;
use crate::record::{Chunk, Emit, Failed};
use crate::task::{Flow, Halted, OperatorContext, Signal};
use crate::time::{Mark, Timestamp};

/// The chunk that an operator is filling, and the stage that gets it.
pub struct Output<T, N> {
    pub(crate) chunk: Chunk<T>,
    /// The length at which the chunk is full.
    limit: usize,
    /// The length at which `emit` next considers passing it on. See [`Chunk::stride`].
    pub(super) next_check: usize,
    /// Whether a later stage has halted, so that all that is emitted is dropped.
    closed: bool,
    /// The timestamp of the records at the end of the chunk that have not been given one yet.
    time: Timestamp,
    context: Rc<OperatorContext>,
    /// 0 for the main output, and from 1 for the side outputs.
    port: usize,
    next: N,
}

impl<T, N> Output<T, N> {
    /// Gives the records that are emitted from now on the timestamp `time`.
    #[inline(always)]
    pub fn at(&mut self, time: Timestamp) {
        if time != self.time {
            self.chunk.times.resize(self.chunk.len(), self.time);
            self.time = time;
        }
    }
}

impl<T, N: Stage<In = T>> Output<T, N> {
    pub(crate) fn new(next: N, context: &Rc<OperatorContext>, port: usize) -> Self {
        Self {
            context: Rc::clone(context),
            port,
            chunk: Chunk::default(),
            limit: 1,
            next_check: 1,
            closed: false,
            time: Timestamp::MIN,
            next,
        }
    }

    /// Pushes what has been emitted into the next stage.
    #[inline]
    pub(crate) fn pass_on(&mut self) -> Flow {
        if !self.closed && self.chunk.len() > 0 {
            complete(&mut self.chunk, self.time, &self.context, self.port);
            self.closed = self.next.push(&mut self.chunk).is_err();
            self.next_check = Chunk::<T>::stride(self.limit);
        }
        if self.closed { Err(Halted) } else { Ok(()) }
    }

    /// Empties `batch` into the next stage. What was emitted before has to have been passed on.
    pub(crate) fn deliver(&mut self, batch: &mut Batch) -> Flow
    where
        T: 'static,
    {
        while !self.closed {
            if let Some(mark) = batch.take_mark() {
                self.closed = self.signal(Signal::Mark(mark)).is_err();
            } else if let count @ 1.. = batch.ready() {
                self.context.meter.records_out[self.port].add(count);
                self.closed = self.next.push(batch.take(count)).is_err();
            } else {
                return Ok(());
            }
        }
        Err(Halted)
    }

    /// Passes `signal` on in the middle of a callback, behind what has been emitted.
    pub fn send_signal(&mut self, signal: Signal) {
        self.closed = self.pass_on().is_err() || self.signal(signal).is_err();
    }

    /// Passes `signal` on. What was emitted before it has to have been passed on.
    #[inline]
    pub(crate) fn signal(&mut self, signal: Signal) -> Flow {
        if let Signal::Mark(Mark::Watermark(time)) = signal {
            self.context.meter.note_watermark(time);
        }
        self.next.signal(signal)
    }

    /// Passes a full chunk on in the middle of a callback, so that a record may expand to any number.
    #[inline(always)]
    pub(crate) fn make_room(&mut self) {
        if self.chunk.len() >= self.next_check {
            self.overflow();
        }
    }

    #[cold]
    #[inline(never)]
    fn overflow(&mut self) {
        let room = self.limit.saturating_sub(self.chunk.len());
        if room > 0 && !self.context.host.is_overdue() {
            self.next_check = self.chunk.len() + Chunk::<T>::stride(room);
            return;
        }
        self.closed = self.try_overflow().is_err();
        self.chunk.clear();
    }

    fn try_overflow(&mut self) -> Flow {
        let records = self.chunk.len();
        self.pass_on()?;
        let pace = self.context.host.pace(records)?;
        (self.limit, self.next_check) = (pace.chunk_limit, Chunk::<T>::stride(pace.chunk_limit));
        if pace.flush { self.next.signal(Signal::Flush) } else { Ok(()) }
    }
}

/// Gives the last records of `chunk` their `time`, and counts the chunk. It is no method, so that it is
/// compiled once for each type of record rather than for each operator.
#[inline(never)]
fn complete<T>(chunk: &mut Chunk<T>, time: Timestamp, context: &OperatorContext, port: usize) {
    if time != Timestamp::MIN || !chunk.times.is_empty() {
        chunk.times.resize(chunk.len(), time);
    }
    context.meter.records_out[port].add(chunk.len());
}

impl<T, N: Stage<In = Failed<T>>> Output<Failed<T>, N> {
    /// Emits `input` with its `error`, and counts it as failed.
    #[cold]
    pub fn emit_failed(&mut self, input: T, error: BoxError) {
        self.context.meter.failed_records.add(1);
        self.emit(Failed::new(input, error));
    }
}

impl<T, N: Stage<In = T>> Emit<T> for Output<T, N> {
    #[inline(always)]
    fn emit(&mut self, record: T) {
        self.chunk.records.push(record);
        self.make_room();
    }

    #[inline(always)]
    fn is_closed(&self) -> bool {
        self.closed
    }
}
