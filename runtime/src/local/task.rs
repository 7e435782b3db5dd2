//! A task between the channels of this process: its inbox, and its part in checkpoints.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use chainfuse_core::snapshot::Barrier;
use chainfuse_core::task::{Flow, Halted};

use super::inbox::{Event, Inbox};
use crate::task::driver::{Task, TaskEvent};

pub struct LocalTask {
    pub task: Task,
    inbox: Inbox,
    /// The number of the last barrier that it has passed.
    passed: u64,
    uncommitted: Option<Barrier>,
    thread: Rc<BarrierCount>,
}

/// How many tasks a thread has, and how many barriers they have passed in all.
pub struct BarrierCount {
    pub tasks: u64,
    pub passed: Cell<u64>,
}

/// What is left after a turn.
pub enum Turn {
    /// There may be more to do at once.
    Busy,
    /// There is nothing until its thread is woken, or a tick is due.
    Idle,
    /// It has committed the last barrier.
    Done,
}

impl LocalTask {
    pub fn new(task: Task, inbox: Inbox, thread: Rc<BarrierCount>) -> Self {
        Self { task, inbox, passed: 0, uncommitted: None, thread }
    }

    /// Commits a checkpoint, passes a barrier, or else takes one step.
    pub fn turn(&mut self) -> Result<Turn, Halted> {
        let control = &*self.task.host().control;
        control.flow()?;
        // The barrier is read first, so that a checkpoint is always committed before the next one passes.
        let barrier = control.barrier_after(self.passed);
        if let Some(complete) = self.uncommitted.take_if(|last| control.is_complete(*last)) {
            self.task.commit(complete.number)?;
            self.task.host().control.acknowledge_commit();
            return Ok(if complete.last { Turn::Done } else { Turn::Busy });
        }
        if let Some(barrier) = barrier.filter(|_| self.inbox.is_aligned()) {
            return self.pass(barrier).map(|()| Turn::Busy);
        }
        self.task.report_metrics_if_asked()?;
        Ok(if self.may_emit() && self.step()? { Turn::Busy } else { Turn::Idle })
    }

    /// See [`Task::rest`].
    pub fn rest(&mut self) -> Result<Duration, Halted> {
        if self.may_emit() { self.task.rest() } else { Ok(Duration::MAX) }
    }

    /// A task pauses after a barrier until all those on its thread have passed it. Otherwise it could
    /// come to wait for a reader that blocks its channel until they have.
    fn may_emit(&self) -> bool {
        self.thread.passed.get() >= self.passed * self.thread.tasks
    }

    fn pass(&mut self, barrier: Barrier) -> Flow {
        let (ack, host) = (self.task.checkpoint(barrier)?, self.task.host());
        host.control.acknowledge(host.view.number, ack);
        self.inbox.release();
        self.thread.passed.update(|passed| passed + 1);
        (self.passed, self.uncommitted) = (barrier.number, Some(barrier));
        Ok(())
    }

    fn step(&mut self) -> Result<bool, Halted> {
        match self.inbox.next() {
            Some(Event::Batch { channel, mut batch }) => {
                let (input, began) = (self.inbox.input_of(channel), Instant::now());
                self.task.step(Some(TaskEvent::Batch { channel, input, batch: &mut batch }))?;
                // An operator that has given way has only stored the records, and has no room for more.
                let has_drained = !self.task.host().has_given_way.get();
                let took = if has_drained { began.elapsed() } else { Duration::MAX };
                self.inbox.give_back(channel, batch, took);
                Ok(true)
            }
            Some(Event::End { channel, ending }) => {
                self.task.step(Some(TaskEvent::End { channel, ending }))
            }
            Some(Event::Barrier { .. } | Event::Wake) => self.task.step(Some(TaskEvent::Wake)),
            None => self.task.step(None),
        }
    }
}
