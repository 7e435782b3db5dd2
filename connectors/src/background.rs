//! Reads an iterator that may block on a thread of its own, so that the task stays free for
//! barriers and timers.

use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::task::{Poll, Waker};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use chainfuse_core::Result;
use chainfuse_core::connector::{Progress, SourceOutput};

/// The most records that the thread may read ahead.
const READ_AHEAD: usize = 1024;

/// How many polls' worth that is. Polls are short in front of slow operators, and so is the queue then,
/// whose records may be large.
const POLLS_AHEAD: usize = 16;

/// How long a drop waits for the thread before it leaves it behind as blocked.
const JOIN_TIMEOUT: Duration = Duration::from_millis(50);

pub struct BackgroundReader<T> {
    /// Dropping the receiver ends the thread at its next record.
    records: Option<Receiver<Result<T>>>,
    thread: Option<JoinHandle<()>>,
    credit: Arc<Credit>,
}

/// The thread parks while `most` records or more are `unread`.
struct Credit {
    unread: AtomicUsize,
    most: AtomicUsize,
}

impl<T: Send + 'static> BackgroundReader<T> {
    /// Runs `open` on a new thread, and reads its iterator up to the first error.
    pub fn start<I>(waker: Waker, open: impl FnOnce() -> I + Send + 'static) -> Result<Self>
    where
        I: Iterator<Item = Result<T>>,
    {
        Self::with_capacity(POLLS_AHEAD, waker, open)
    }

    /// Like [`start`](Self::start), with room for `count` records until [`expect`](Self::expect) is called.
    pub fn with_capacity<I>(
        count: usize,
        waker: Waker,
        open: impl FnOnce() -> I + Send + 'static,
    ) -> Result<Self>
    where
        I: Iterator<Item = Result<T>>,
    {
        let (sender, records) = mpsc::channel();
        let credit = Arc::new(Credit { unread: 0.into(), most: count.into() });
        let own = Arc::clone(&credit);
        let thread = thread::Builder::new().name("source reader".to_owned()).spawn(move || {
            // Locals drop in reverse order, so the channel closes before the last wake-up, even in
            // a panic.
            let waker = WakeOnDrop(waker);
            let sender = sender;
            for record in open() {
                let failed = record.is_err();
                while own.unread.load(SeqCst) >= own.most.load(SeqCst) {
                    thread::park();
                }
                own.unread.fetch_add(1, SeqCst);
                if sender.send(record).is_err() || failed {
                    break;
                }
                waker.0.wake_by_ref();
            }
        })?;
        Ok(Self { records: Some(records), thread: Some(thread), credit })
    }

    /// The next record, without blocking. A panic of the thread is resumed here.
    pub fn take(&mut self) -> Result<Poll<Option<T>>> {
        match self.records.as_ref().map_or(Err(TryRecvError::Disconnected), Receiver::try_recv) {
            Ok(record) => {
                if self.credit.unread.fetch_sub(1, SeqCst) == self.credit.most.load(SeqCst) {
                    self.unpark();
                }
                Ok(Poll::Ready(Some(record?)))
            }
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
        self.expect(out.room());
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

impl<T> BackgroundReader<T> {
    /// Suits the read-ahead to polls of so many `records`.
    pub fn expect(&self, records: usize) {
        self.allow(records.saturating_mul(POLLS_AHEAD).clamp(POLLS_AHEAD, READ_AHEAD));
    }

    fn allow(&self, most: usize) {
        if self.credit.most.swap(most, SeqCst) < most {
            self.unpark();
        }
    }

    fn unpark(&self) {
        self.thread.iter().for_each(|handle| handle.thread().unpark());
    }
}

impl<T> Drop for BackgroundReader<T> {
    /// Waits for the thread, unless it is blocked.
    fn drop(&mut self) {
        self.records = None;
        self.allow(usize::MAX);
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
