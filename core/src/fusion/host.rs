//! What a chain asks of whatever runs it.

use std::cell::RefCell;
use std::ops::Deref;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

use tracing::Span;

use super::{Batch, Flow, Halted, Meter, Signal};
use crate::key::KeyGroups;
use crate::plan::{EdgeId, NodeId, Partitioner, Policies, Policy, Subtask};
use crate::snapshot::{Barrier, RestorePoint, Snapshot, StoredOperator, SubtaskState};
use crate::{BoxError, Result, Timestamp};

/// The job of one task. No method is called per record.
pub trait Host {
    /// Which subtask of its vertex this is.
    fn subtask(&self) -> Subtask;

    /// The channels of `edge`, or nothing if the plan fuses it. Each edge asks once.
    fn wire(&self, edge: EdgeId) -> Option<Wire>;

    /// Where this subtask of `node` counts its records.
    fn meter(&self, node: NodeId) -> Arc<Meter>;

    /// What this subtask of `node` has to enter, for its log lines to name it.
    fn span(&self, _node: NodeId) -> Span {
        Span::none()
    }

    /// Fails the job, blaming the operator in [`Focus`].
    fn fail(&self, error: BoxError) -> Halted;

    /// Hears that a chunk of `records` has been through the chain. An operator that keeps emitting
    /// calls it too, since that may go on for a long time.
    fn pace(&self, records: usize) -> Result<Pace, Halted>;

    /// The processing time, which never goes back.
    fn now(&self) -> Timestamp;

    /// The time in the world when the processing time is `now`. They differ only under test.
    fn real_time(&self, now: Timestamp) -> Timestamp {
        now
    }

    /// [`Signal::Finish`] once the job is drained, and [`Signal::Stop`] once it is cancelled or has
    /// been asked to stop where it is.
    fn stopping(&self) -> Option<Signal>;

    /// Asks for a [`Signal::Tick`] no later than `time`. Every tick cancels all requests.
    fn tick_at(&self, time: Timestamp);

    /// Has the task poll its sources again.
    fn waker(&self) -> Waker;

    /// The file that the job declared under `name`.
    fn user_file(&self, name: &str) -> Option<&Path>;

    /// The groups that the keys of this task's vertex fall into.
    fn key_groups(&self) -> KeyGroups;

    /// What `node` continues from. It is asked before that operator takes its state.
    fn restore_point(&self, _node: NodeId) -> Option<RestorePoint> {
        None
    }

    /// Takes this subtask's share of the stored state of the operator in [`Focus`].
    fn restored(&self) -> Option<StoredOperator>;

    /// Keeps the state of the operator in [`Focus`] for the checkpoint that is being taken.
    fn save(&self, saved: SubtaskState);

    /// Whether all the input of this task had ended before the checkpoint that it restores.
    fn had_finished(&self) -> bool;

    /// A number for the operator in [`Focus`], shared by the runs that continue each other.
    fn identity(&self) -> u64;

    /// When the first of those runs began, unless that is this one.
    fn earlier_start(&self) -> Option<Timestamp>;

    /// Whether a later run may continue from a barrier of this one.
    fn is_checkpointed(&self) -> bool;

    /// Whether the task runs in another process than the one that its user started.
    fn is_remote(&self) -> bool {
        false
    }
}

/// How to go on after a chunk.
#[derive(Debug, Clone, Copy)]
pub struct Pace {
    /// The most records to put in the next chunk. It is small while operators are slow.
    pub chunk_limit: usize,
    /// Whether records have been held back for as long as they may be.
    pub flush: bool,
}

/// One subtask's end of a cut edge.
pub struct Wire {
    /// How records are dealt out.
    pub partitioner: Partitioner,
    /// The key groups of the reading vertex.
    pub key_groups: KeyGroups,
    /// A batch is sent when it has this many records, or at a flush.
    pub batch_size: usize,
    /// If the writer may combine records for its reader, the watermark at which that starts.
    pub combine_after: Option<Timestamp>,
    /// One for each reader, in order.
    pub channels: Vec<Box<dyn Channel>>,
}

impl Wire {
    /// Two ends of the same channels.
    pub(crate) fn share(self) -> [Self; 2] {
        let shared: Vec<_> = self.channels.into_iter().map(RefCell::new).map(Rc::new).collect();
        let channels = || shared.iter().map(|channel| Box::new(Rc::clone(channel)) as _).collect();
        [(); 2].map(|()| Self { channels: channels(), ..self })
    }
}

/// An ordered way to one reader.
pub trait Channel {
    /// Sends `batch`, waiting while the reader is behind. It may give back an emptied one.
    fn send(&mut self, batch: Box<dyn Batch>) -> Result<Option<Box<dyn Batch>>, Halted>;

    /// Passes `signal` on behind the batches, if it concerns the reader.
    fn signal(&mut self, signal: Signal) -> Flow;
}

impl Channel for Rc<RefCell<Box<dyn Channel>>> {
    fn send(&mut self, batch: Box<dyn Batch>) -> Result<Option<Box<dyn Batch>>, Halted> {
        self.borrow_mut().send(batch)
    }

    fn signal(&mut self, signal: Signal) -> Flow {
        self.borrow_mut().signal(signal)
    }
}

/// A [`Host`], as the stages of its task share it.
#[derive(Clone)]
pub struct Task {
    host: Rc<dyn Host>,
    focus: Arc<Focus>,
    policies: Arc<Policies>,
}

impl Task {
    /// A task that keeps `focus` up to date, and whose operators follow `policies`.
    pub fn new(host: Rc<dyn Host>, focus: Arc<Focus>, policies: Arc<Policies>) -> Self {
        Self { host, focus, policies }
    }

    /// What `node` has to do about order and time.
    pub fn policy(&self, node: NodeId) -> Policy {
        self.policies[node]
    }

    /// The channels of `edge`, or nothing if the plan fuses it. Each edge asks once.
    pub(crate) fn wire(&self, edge: EdgeId) -> Option<Wire> {
        let mut wire = self.host.wire(edge)?;
        if wire.partitioner == Partitioner::Rebalance && self.policies.pinned(edge).is_some() {
            // All this writer's records take one channel, which `Global` expects to be the first.
            let own = self.subtask().index() % wire.channels.len();
            wire.channels.swap(0, own);
            wire.partitioner = Partitioner::Global;
        }
        Some(wire)
    }

    /// Lets `fill` save the state of the operator in focus, if `barrier` is one that stores any.
    pub fn snapshot(
        &self,
        barrier: Barrier,
        fill: impl FnOnce(&mut Snapshot) -> Result<()>,
    ) -> Result<()> {
        if barrier.stores {
            self.save(Snapshot::take(self.key_groups(), fill)?);
        }
        Ok(())
    }

    /// Moves the focus to `node`, and returns where it was.
    #[inline]
    pub(crate) fn enter(&self, node: NodeId) -> NodeId {
        let outer = self.focus.get();
        self.focus.0.store(node.0, Relaxed);
        outer
    }

    /// Moves the focus back. A panic skips this, and so leaves the focus on the culprit.
    #[inline]
    pub(crate) fn leave(&self, outer: NodeId) {
        self.focus.0.store(outer.0, Relaxed);
    }
}

impl Deref for Task {
    type Target = dyn Host;

    fn deref(&self) -> &Self::Target {
        &*self.host
    }
}

/// The operator whose code a task is running. Other threads may look.
#[derive(Debug)]
#[repr(align(128))] // Written per chunk, so it shares no cache line with another task's.
pub struct Focus(AtomicUsize);

impl Focus {
    /// A focus that rests on `node`.
    pub fn new(node: NodeId) -> Self {
        Self(AtomicUsize::new(node.0))
    }

    /// The operator in focus.
    #[inline]
    pub fn get(&self) -> NodeId {
        NodeId(self.0.load(Relaxed))
    }
}
