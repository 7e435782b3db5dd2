//! One deployment of a job, from its first record to its last checkpoint or its failure.

use std::collections::HashMap;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use chainfuse_core::Error;
use chainfuse_core::plan::{JobGraph, NodeKind};
use chainfuse_core::snapshot::{StoredOperator, SubtaskState};

use crate::checkpoint::Checkpoint;
use crate::task::control::{Ack, Control};
use crate::task::view::TaskView;

/// How long a failed job waits for a task that is blocked inside its source.
const BLOCKED_SOURCE_GRACE: Duration = Duration::from_secs(1);

pub struct Attempt {
    pub graph: JobGraph,
    pub control: Arc<Control>,
    pub threads: Vec<Thread>,
}

pub struct Thread {
    /// Producers come first.
    pub tasks: Vec<Arc<TaskView>>,
    /// `None` if the thread could not be started.
    pub handle: Option<JoinHandle<()>>,
}

impl Thread {
    fn is_in_source(&self) -> bool {
        self.tasks.iter().rfind(|task| task.is_running()).is_some_and(|task| task.is_in_source())
    }
}

impl Attempt {
    /// Puts together what the tasks have saved. `acks` has one for each task, so subtasks come in order.
    pub fn checkpoint(&self, acks: Vec<Ack>) -> Checkpoint {
        let mut saved: HashMap<_, Vec<SubtaskState>> = HashMap::new();
        for (node, subtask) in acks.into_iter().flat_map(|ack| ack.saved) {
            saved.entry(node).or_default().push(subtask);
        }
        let (mut operators, mut finished) = (Vec::new(), true);
        for (vertex, operator) in self.graph.operators() {
            let subtasks = saved.remove(&operator.node).unwrap_or_default();
            let is_source = operator.kind == NodeKind::Source;
            finished &= !is_source || subtasks.iter().all(|subtask| subtask.finished);
            if is_source || !operator.states.is_empty() {
                operators
                    .push(StoredOperator { subtasks, ..StoredOperator::planned(vertex, operator) });
            }
        }
        Checkpoint { finished, ..Checkpoint::new(&self.graph.name, operators) }
    }

    /// Waits for the tasks, and returns the first error.
    pub fn join(mut self) -> Result<(), Error> {
        let blocked = loop {
            let cancelled = self.control.flow().is_err();
            let left = self.control.threads_left_after(BLOCKED_SOURCE_GRACE);
            if left.iter().all(|&thread| cancelled && self.threads[thread].is_in_source()) {
                break left;
            }
        };
        for thread in blocked {
            self.threads[thread].handle = None;
        }
        for thread in self.threads.into_iter().filter_map(|thread| thread.handle) {
            // There is no panic to pass on, since a task catches those of its operators.
            _ = thread.join();
        }
        self.control.take_error().map_or(Ok(()), Err)
    }
}
