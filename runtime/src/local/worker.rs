//! One thread, and the tasks that take turns on it.
//!
//! Most threads have one task. But behind a `key_by` that is the only cause of its cut, a subtask
//! joins the producer with its own index. Such a job has one thread for each slot, and the records
//! that stay in their slot stay in one core's cache.
//!
//! A task that waits for a reader runs the tasks after it meanwhile. Readers come after their
//! writers, so the last of all the waiting tasks waits for one that can run.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use chainfuse_core::fusion::Halted;
use parking::Parker;

use super::task::{Task, TaskSpec, Turn};
use crate::subtask::control::Control;
use crate::subtask::view::TaskView;

/// How long a writer looks for room before it sleeps. Waking takes longer than most such waits, and
/// two slots that feed each other would put each other to sleep in turns.
const SPIN: Duration = Duration::from_micros(100);

struct Worker {
    /// Producers come first.
    seats: Vec<Seat>,
    /// How often any of them has passed a barrier.
    passes: Cell<u64>,
    parker: Parker,
    control: Arc<Control>,
}

struct Seat {
    view: Arc<TaskView>,
    /// Present from its start until it is closed.
    task: RefCell<Option<Task>>,
}

impl Seat {
    fn close(&self) {
        if let Some(task) = self.task.take() {
            task.chain.close();
        }
    }
}

/// Runs `tasks` to their end, whatever that is, and closes their operators.
pub fn run(tasks: Vec<TaskSpec>, parker: Parker, control: &Arc<Control>) {
    let seat =
        |task: &TaskSpec| Seat { view: Arc::clone(&task.chain.view), task: RefCell::new(None) };
    let (seats, control) = (tasks.iter().map(seat).collect(), Arc::clone(control));
    let worker = Rc::new(Worker { seats, passes: Cell::new(0), parker, control });
    // Readers first, since a restore may emit.
    for (index, task) in tasks.into_iter().enumerate().rev() {
        let (seat, place) = (&worker.seats[index], Place { worker: Rc::clone(&worker), index });
        let started = seat.view.guarded(&worker.control, || {
            seat.task.borrow_mut().insert(task.build(&worker.control, &place)).chain.start()
        });
        if started.is_err() {
            seat.close();
        }
    }
    let all = 0..worker.seats.len();
    while worker.seats.iter().any(|seat| seat.task.borrow().is_some()) {
        if !worker.round(all.clone()) {
            worker.rest(all.clone());
        }
    }
}

impl Worker {
    /// Gives each of `seats` a turn, and returns whether any had work.
    fn round(&self, seats: Range<usize>) -> bool {
        self.seats[seats].iter().fold(false, |busy, seat| self.turn(seat) | busy)
    }

    fn turn(&self, seat: &Seat) -> bool {
        match self.with(seat, Task::turn) {
            None | Some(Turn::Idle) => false,
            Some(Turn::Busy) => true,
            Some(Turn::Done) => {
                seat.close();
                true
            }
        }
    }

    /// Flushes `seats`, and sleeps until something arrives or one of their ticks is due.
    fn rest(&self, seats: Range<usize>) {
        let mut timeout = Duration::MAX;
        for seat in &self.seats[seats] {
            let until_tick = self.with(seat, |task| task.flush().map(|()| task.until_tick()));
            timeout = timeout.min(until_tick.unwrap_or(Duration::MAX));
        }
        if self.control.flow().is_ok() {
            self.parker.park_timeout(timeout);
        }
    }

    /// Calls the task of `seat` unless it has ended, and closes it if it cannot go on.
    fn with<R>(&self, seat: &Seat, call: impl FnOnce(&mut Task) -> Result<R, Halted>) -> Option<R> {
        let call = || seat.task.borrow_mut().as_mut().map(call).transpose();
        seat.view.guarded(&self.control, call).inspect_err(|Halted| seat.close()).ok()?
    }
}

/// What a task asks of its thread.
#[derive(Clone)]
pub struct Place {
    worker: Rc<Worker>,
    index: usize,
}

impl Place {
    /// The place of the task with this number, if it is on the same thread.
    pub fn neighbour(&self, number: usize) -> Option<Self> {
        let index = self.worker.seats.iter().position(|seat| seat.view.number == number)?;
        Some(Self { worker: Rc::clone(&self.worker), index })
    }

    /// Runs the later tasks of the thread until `poll` finds something.
    pub fn wait_for<R>(&self, mut poll: impl FnMut() -> Option<R>) -> Result<R, Halted> {
        let (worker, mut idle_since) = (&*self.worker, None);
        let later = self.index + 1..worker.seats.len();
        loop {
            worker.control.flow()?;
            if let Some(found) = poll() {
                // This wait may have used up a wake-up that was meant for an earlier task.
                worker.parker.unpark();
                return Ok(found);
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
        let seat = &self.worker.seats[self.index];
        while is_behind() && self.worker.turn(seat) {}
        self.worker.with(seat, Task::flush);
    }

    pub fn note_barrier(&self) {
        self.worker.passes.update(|passes| passes + 1);
    }

    /// Whether all the tasks of the thread have passed `count` barriers. One that is ahead has to
    /// pause: it could come to wait for a reader that holds it back until the others have passed.
    pub fn have_all_passed(&self, count: u64) -> bool {
        self.worker.passes.get() >= count * self.worker.seats.len() as u64
    }
}
