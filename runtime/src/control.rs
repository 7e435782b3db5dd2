//! What all the tasks of one job share: whether to go on, and the first error.

use std::any::Any;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::task::Waker;
use std::time::Duration;

use chainfuse_core::fusion::{Flow, Halted};
use chainfuse_core::{Error, ErrorKind};

pub struct Control {
    stopping: AtomicBool,
    cancelled: AtomicBool,
    /// By task.
    wakers: Vec<Waker>,
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    error: Option<Error>,
    /// By task.
    ended: Vec<bool>,
}

impl Control {
    pub fn new(wakers: Vec<Waker>) -> Self {
        Self {
            stopping: AtomicBool::new(false),
            cancelled: AtomicBool::new(false),
            state: Mutex::new(State { error: None, ended: vec![false; wakers.len()] }),
            changed: Condvar::new(),
            wakers,
        }
    }

    /// Has the sources stop reading. What they have read still flows to the sinks.
    pub fn stop(&self) {
        self.raise(&self.stopping);
    }

    /// Has every task close as soon as it can.
    pub fn cancel(&self) {
        self.raise(&self.cancelled);
    }

    /// Cancels the job. Of several errors the first is kept, since the others tend to follow from it.
    pub fn fail(&self, error: Error) -> Halted {
        self.state().error.get_or_insert(error);
        self.cancel();
        Halted
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::Acquire)
    }

    pub fn flow(&self) -> Flow {
        if self.cancelled.load(Ordering::Acquire) { Err(Halted) } else { Ok(()) }
    }

    pub fn waker(&self, task: usize) -> Waker {
        self.wakers[task].clone()
    }

    pub fn task_ended(&self, task: usize) {
        self.state().ended[task] = true;
        self.changed.notify_all();
    }

    /// The tasks that have not ended, once there are none or `timeout` has passed.
    pub fn tasks_left_after(&self, timeout: Duration) -> Vec<usize> {
        let waited = self
            .changed
            .wait_timeout_while(self.state(), timeout, |state| state.ended.contains(&false));
        let (state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        (0..state.ended.len()).filter(|&task| !state.ended[task]).collect()
    }

    pub fn take_error(&self) -> Option<Error> {
        self.state().error.take()
    }

    fn raise(&self, flag: &AtomicBool) {
        if !flag.swap(true, Ordering::AcqRel) {
            self.wakers.iter().for_each(Waker::wake_by_ref);
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The error for a panic that was caught with `payload`.
pub fn panic_error(payload: &(dyn Any + Send)) -> Error {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    let text = text.or(payload.downcast_ref::<&str>().copied());
    Error::new(ErrorKind::Panicked, text.unwrap_or("with a value that is not text"))
}
