//! What one subtask of any operator has, whatever its types.

use super::{Flow, Meter, Signal, Task};
use crate::operator::Setup;
use crate::plan::NodeId;
use crate::{Result, Timestamp};

/// An operator's place in its task.
#[derive(Clone)]
pub struct Site {
    node: NodeId,
    pub(super) setup: Setup,
}

impl Site {
    pub(super) fn new(node: NodeId, task: &Task) -> Self {
        Self { node, setup: Setup { task: task.clone(), meter: task.meter(node) } }
    }

    #[inline]
    pub(super) fn meter(&self) -> &Meter {
        &self.setup.meter
    }

    pub(super) fn task(&self) -> &Task {
        &self.setup.task
    }

    /// What `signal` means for the operator itself, which hears of the end of its input only once.
    pub(super) fn own_signal(&self, signal: Signal) -> Signal {
        match signal {
            Signal::Finish if self.task().had_finished() => Signal::Watermark(Timestamp::MAX),
            _ => signal,
        }
    }

    /// Takes the focus to work on `records`, and returns where it was.
    #[inline]
    pub(super) fn enter(&self, records: usize) -> NodeId {
        self.meter().count_in(records);
        self.task().enter(self.node)
    }

    /// Fails the job if the operator's own `outcome` is an error, and gives the focus back.
    #[inline]
    pub(super) fn leave(&self, outer: NodeId, outcome: Result<()>, downstream: Flow) -> Flow {
        let own = outcome.map_err(|error| self.task().fail(error));
        self.task().leave(outer);
        own.and(downstream)
    }
}
