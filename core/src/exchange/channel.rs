//! The ways to the readers of a cut edge, which the runtime provides.

use super::Batch;
use crate::Timestamp;
use crate::key::KeyGroups;
use crate::plan::Partitioner;
use crate::task::{Flow, Halted, Signal};

/// One subtask's end of a cut edge.
pub struct OutputEdge {
    /// How records are dealt out.
    pub partitioner: Partitioner,
    /// The key groups of the reading vertex.
    pub key_groups: KeyGroups,
    /// A batch is sent when it has this many records, if not [earlier](Channel::batch_limit) or at a flush.
    pub batch_size: usize,
    /// The reader's restored watermark, if the writer may combine records for it.
    pub combine_after: Option<Timestamp>,
    /// Whether the reader takes a key at a time, so that each batch has to have its [`keys`](Batch::keys).
    pub is_sorted: bool,
    /// One for each reader, in order.
    pub channels: Vec<Box<dyn Channel>>,
}

/// An ordered way to one reader.
pub trait Channel {
    /// Sends `batch`, and waits while the reader is behind. It returns an empty one to be filled next.
    fn send(&mut self, batch: Batch) -> Result<Batch, Halted>;

    /// How many records the next batch should have, so that those in flight are few enough to drain soon.
    fn batch_limit(&self) -> usize {
        usize::MAX
    }

    /// Whether marks without any record should wait for a later flush, which the channel then has to bring about.
    fn defers_bare_marks(&mut self) -> bool {
        false
    }

    /// Passes `signal` on behind the batches, if it concerns the reader. It is never a mark.
    fn signal(&mut self, signal: Signal) -> Flow;
}
