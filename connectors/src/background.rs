//! Reads an iterator that may block on a thread of its own, so that the task stays free for
//! barriers and timers.

use std::panic::resume_unwind;
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::task::{Poll, Waker};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use chainfuse_core::Result;
use chainfuse_core::connector::{Progress, SourceOutput};

/// How many records the thread may read ahead.
const READ_AHEAD: usize = 1024;

/// How long a drop waits for the thread before it leaves it behind as blocked.
const JOIN_TIMEOUT: Duration = Duration::from_millis(50);

pub struct BackgroundReader<T> {
    /// Dropping the receiver ends the thread at its next record.
    records: Option<Receiver<Result<T>>>,
    thread: Option<JoinHandle<()>>,
}

impl<T: Send + 'static> BackgroundReader<T> {
    /// Runs `open` on a new thread, and reads its iterator up to the first error.
    pub fn start<I>(waker: Waker, open: impl FnOnce() -> I + Send + 'static) -> Result<Self>
    where
        I: Iterator<Item = Result<T>>,
    {
        Self::with_capacity(READ_AHEAD, waker, open)
    }

    /// Like [`start`](Self::start), with room for `count` records.
    pub fn with_capacity<I>(
        count: usize,
        waker: Waker,
        open: impl FnOnce() -> I + Send + 'static,
    ) -> Result<Self>
    where
        I: Iterator<Item = Result<T>>,
    {
        let (sender, records) = mpsc::sync_channel(count);
        let thread = thread::Builder::new().name("source reader".to_owned()).spawn(move || {
            // Locals drop in reverse order, so the channel closes before the last wake-up, even in
            // a panic.
            let waker = WakeOnDrop(waker);
            let sender = sender;
            for record in open() {
                let failed = record.is_err();
                if sender.send(record).is_err() || failed {
                    break;
                }
                waker.0.wake_by_ref();
            }
        })?;
        Ok(Self { records: Some(records), thread: Some(thread) })
    }

    /// The next record, without blocking. A panic of the thread is resumed here.
    pub fn take(&mut self) -> Result<Poll<Option<T>>> {
        match self.records.as_ref().map_or(Err(TryRecvError::Disconnected), Receiver::try_recv) {
            Ok(record) => Ok(Poll::Ready(Some(record?))),
            Err(TryRecvError::Empty) => Ok(Poll::Pending),
            Err(TryRecvError::Disconnected) => {
                if let Some(Err(panic)) = self.thread.take().map(JoinHandle::join) {
                    resume_unwind(panic);
                }
                Ok(Poll::Ready(None))
            }
        }
    }

    pub fn poll(&mut self, out: &mut SourceOutput<T>) -> Result<Progress> {
        while out.room() > 0 {
            match self.take()? {
                Poll::Ready(Some(record)) => out.emit(record),
                Poll::Ready(None) => return Ok(Progress::End),
                Poll::Pending => return Ok(Progress::Pending),
            }
        }
        Ok(Progress::More)
    }
}

impl<T> Drop for BackgroundReader<T> {
    /// Waits for the thread, unless it is blocked.
    fn drop(&mut self) {
        self.records = None;
        let start = Instant::now();
        while self.thread.as_ref().is_some_and(|thread| !thread.is_finished()) {
            if start.elapsed() > JOIN_TIMEOUT {
                return;
            }
            thread::sleep(Duration::from_millis(1));
        }
        _ = self.thread.take().map(JoinHandle::join);
    }
}

struct WakeOnDrop(Waker);

impl Drop for WakeOnDrop {
    fn drop(&mut self) {
        self.0.wake_by_ref();
    }
}
