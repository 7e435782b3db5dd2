//! Sends the records of sessions across an exchange as a key and a value each.
//!
//! A writer cannot add a session up, since any record may join two that would otherwise fire at the next
//! watermark. But it can drop the rest of each record. Memory is freed much faster by the thread that allocated it.

use std::mem::swap;

use super::WindowFunction;
use super::combiner::{Partial, PartialOutbox};
use crate::exchange::{Channel, Combiner, OutputEdge, Trial};
use crate::key::Selector;
use crate::record::Chunk;
use crate::task::Flow;
use crate::{Key, Record, Result, Setup, Timestamp};

/// With fewer records for each channel between two watermarks that are due, the batches would cost more than they save.
const FEWEST_RECORDS: u64 = 24;

/// The window function `F`, at work in a subtask that writes to its sessions.
pub struct SessionCombiner<T, F: WindowFunction<T, S::Key>, S: Selector<T>> {
    function: F::Instance,
    selector: S,
    /// The bucket of each is its record's time.
    partials: Chunk<Partial<S::Key, F::Value>>,
    earliest: Timestamp,
    outbox: PartialOutbox<S::Key, F::Value>,
    channels: u64,
    /// Gathers the records of a chunk that could be late.
    untouched: Chunk<T>,
}

impl<T: Record, K: Key, F: WindowFunction<T, K>, S: Selector<T, Key = K>> SessionCombiner<T, F, S> {
    pub fn new(function: F::Instance, selector: S, setup: &Setup, edge: &OutputEdge) -> Self {
        Self {
            function,
            selector,
            partials: Chunk::default(),
            earliest: Timestamp::MAX,
            outbox: PartialOutbox::new(setup, edge),
            channels: edge.channels.len() as u64,
            untouched: Chunk::default(),
        }
    }
}

impl<T: Record, K: Key, F: WindowFunction<T, K>, S: Selector<T, Key = K>> Combiner<T>
    for SessionCombiner<T, F, S>
{
    fn add(&mut self, chunk: &mut Chunk<T>, watermark: Timestamp) -> Result<()> {
        for (time, record) in chunk.drain() {
            // A record just after the watermark touches a session that the watermark fires.
            if time <= watermark.shifted(1) {
                self.untouched.times.push(time);
                self.untouched.records.push(record);
                continue;
            }
            let key = self.selector.key(&record).into_owned();
            let value = F::start(&mut self.function, record);
            self.partials.records.push(Partial { bucket: time, key, value });
            self.earliest = self.earliest.min(time);
        }
        swap(chunk, &mut self.untouched);
        Ok(())
    }

    fn values(&self) -> usize {
        self.partials.len()
    }

    fn is_due(&self, watermark: Timestamp) -> bool {
        self.values() > 0 && self.earliest <= watermark.shifted(1)
    }

    fn send_due(&mut self, _: Timestamp, channels: &mut [Box<dyn Channel>]) -> Flow {
        self.earliest = Timestamp::MAX;
        self.outbox.push(&mut self.partials, channels)?;
        self.outbox.flush(channels)
    }

    fn is_full(&self) -> bool {
        self.values() >= self.outbox.batch_size()
    }

    fn has_paid(&self, trial: Trial) -> bool {
        trial.records >= FEWEST_RECORDS * self.channels * trial.sends
    }
}
