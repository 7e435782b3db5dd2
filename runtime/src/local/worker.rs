//! One thread, and the tasks that take turns on it.
//!
//! Most threads have one task. But behind a `key_by` that is the only cause of its cut, a subtask
//! joins the producer with its own index. Such a job has one thread for each slot, and the records
//! that stay in their slot stay in one core's cache.
//!
//! A task that waits for a reader runs the tasks after it meanwhile. Readers come after their
//! writers, so the last of all the waiting tasks waits for one that can run, and there is no deadlock.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use chainfuse_core::task::{Flow, Halted};
use parking::Parker;

use super::inbox::Inbox;
use super::task::{BarrierCount, LocalTask, Turn};
use crate::task::control::Control;
use crate::task::driver::Task;
use crate::task::view::TaskView;

/// How long a writer spins for room before it sleeps. Waking takes longer than most such waits, and
/// two slots that feed each other would put each other to sleep in turns.
const SPIN: Duration = Duration::from_micros(100);

struct Worker {
    /// Producers come first.
    members: Vec<Member>,
    parker: Parker,
    control: Arc<Control>,
}

struct Member {
    view: Arc<TaskView>,
    /// Present from its start until it is closed.
    task: RefCell<Option<LocalTask>>,
}

impl Member {
    fn close(&self) {
        if let Some(local) = self.task.take() {
            local.task.close();
        }
    }
}

/// Runs `tasks` to their end, whatever that is, and closes their operators.
///
/// Each is a view, and a function that builds the task and its inbox on this thread.
pub fn run(
    tasks: Vec<(Arc<TaskView>, impl FnOnce(&WorkerHandle) -> (Task, Inbox))>,
    parker: Parker,
    control: &Arc<Control>,
) {
    let members =
        tasks.iter().map(|(view, _)| Member { view: Arc::clone(view), task: RefCell::new(None) });
    let worker =
        Rc::new(Worker { members: members.collect(), parker, control: Arc::clone(control) });
    let barriers = Rc::new(BarrierCount { tasks: tasks.len() as u64, passed: Cell::new(0) });
    // Readers first, since a restore may emit.
    for (index, (view, build)) in tasks.into_iter().enumerate().rev() {
        let (member, handle) =
            (&worker.members[index], WorkerHandle { worker: Rc::clone(&worker), index });
        let started = view.guarded(control, || {
            let (task, inbox) = build(&handle);
            let local = LocalTask::new(task, inbox, Rc::clone(&barriers));
            member.task.borrow_mut().insert(local).task.start()
        });
        if started.is_err() {
            member.close();
        }
    }
    let all = 0..worker.members.len();
    while worker.members.iter().any(|member| member.task.borrow().is_some()) {
        if !worker.round(all.clone()) {
            worker.rest(all.clone());
        }
    }
}

impl Worker {
    /// Gives each of `members` a turn, and returns whether any had work.
    fn round(&self, members: Range<usize>) -> bool {
        self.members[members].iter().fold(false, |busy, member| self.turn(member) | busy)
    }

    fn turn(&self, member: &Member) -> bool {
        match self.with(member, LocalTask::turn) {
            None | Some(Turn::Idle) => false,
            Some(Turn::Busy) => true,
            Some(Turn::Done) => {
                member.close();
                true
            }
        }
    }

    /// Flushes `members`, and sleeps until something arrives or one of their ticks is due.
    fn rest(&self, members: Range<usize>) {
        let mut timeout = Duration::MAX;
        for member in &self.members[members] {
            let until_tick = self.with(member, LocalTask::rest);
            timeout = timeout.min(until_tick.unwrap_or(Duration::MAX));
        }
        if self.control.flow().is_ok() {
            self.parker.park_timeout(timeout);
        }
    }

    /// Calls the task of `member` unless it has ended, and closes it if it cannot go on.
    fn with<R>(
        &self,
        member: &Member,
        call: impl FnOnce(&mut LocalTask) -> Result<R, Halted>,
    ) -> Option<R> {
        let call = || member.task.borrow_mut().as_mut().map(call).transpose();
        member.view.guarded(&self.control, call).inspect_err(|Halted| member.close()).ok()?
    }
}

/// One task's hold on its thread, by which its channels run the other tasks there.
#[derive(Clone)]
pub struct WorkerHandle {
    worker: Rc<Worker>,
    index: usize,
}

impl WorkerHandle {
    /// The handle of the task with this number, if it is on the same thread.
    pub fn neighbour(&self, number: usize) -> Option<Self> {
        let index = self.worker.members.iter().position(|member| member.view.number == number)?;
        Some(Self { worker: Rc::clone(&self.worker), index })
    }

    /// Runs the later tasks of the thread until `is_ready`.
    pub fn wait_until(&self, mut is_ready: impl FnMut() -> bool) -> Flow {
        let (worker, mut idle_since) = (&*self.worker, None);
        let later = self.index + 1..worker.members.len();
        loop {
            worker.control.flow()?;
            if is_ready() {
                // This wait may have used up a wake-up that was meant for an earlier task.
                worker.parker.unpark();
                return Ok(());
            }
            if worker.round(later.clone()) {
                idle_since = None;
            } else if idle_since.get_or_insert_with(Instant::now).elapsed() < SPIN {
                thread::yield_now();
            } else {
                worker.rest(later.clone());
            }
        }
    }

    /// Runs this task while it has work and `is_behind`, and then flushes it.
    pub fn catch_up(&self, mut is_behind: impl FnMut() -> bool) {
        let member = &self.worker.members[self.index];
        while is_behind() && self.worker.turn(member) {}
        self.worker.with(member, LocalTask::rest);
    }
}
