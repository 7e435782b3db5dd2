//! Bounded channels between tasks.
//!
//! A task has one inbox for all its channels. Each channel owns a few batches, which go out full
//! and come back empty. A writer that has none left waits for one, and that is all the
//! backpressure there is: it bounds memory, reuses allocations, and holds up no other channel.

use std::cell::Cell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::task::{Wake, Waker};
use std::time::{Duration, Instant};

use chainfuse_core::fusion::{Batch, Channel, Flow, Halted, Signal};

use crate::control::Control;

/// The batches that one channel may have in flight.
const BATCHES_PER_CHANNEL: usize = 4;

/// How often a waiting writer looks for a cancellation that its reader is too stuck to pass on.
const CANCELLATION_CHECK: Duration = Duration::from_millis(100);

pub enum Event {
    Batch {
        channel: usize,
        batch: Box<dyn Batch>,
    },
    /// [`Signal::Finish`] or [`Signal::Stop`], after which only barriers come.
    End {
        channel: usize,
        signal: Signal,
    },
    /// Only one is under way at a time, so it needs no number.
    Barrier {
        channel: usize,
    },
    Wake,
}

/// The reading end of all the channels into one task.
pub struct Inbox {
    events: Receiver<Event>,
    bell: Arc<Bell>,
    channels: Vec<Incoming>,
    /// The channels that have delivered the barrier.
    barred: usize,
    /// What has come behind it. Its batches are not given back, which bounds them.
    held: VecDeque<Event>,
    /// What was held, and comes before anything new.
    released: VecDeque<Event>,
}

struct Incoming {
    input: usize,
    is_barred: bool,
    returns: SyncSender<Box<dyn Batch>>,
}

struct Bell {
    events: Sender<Event>,
    /// Keeps at most one [`Event::Wake`] in the inbox.
    ringing: AtomicBool,
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if !self.ringing.swap(true, Ordering::AcqRel) {
            // A task that has ended needs no waking.
            _ = self.events.send(Event::Wake);
        }
    }
}

impl Inbox {
    pub fn new() -> Self {
        let (sender, events) = mpsc::channel();
        let bell = Arc::new(Bell { events: sender, ringing: AtomicBool::new(false) });
        Self {
            events,
            bell,
            channels: Vec::new(),
            barred: 0,
            held: VecDeque::new(),
            released: VecDeque::new(),
        }
    }

    pub fn waker(&self) -> Waker {
        Arc::clone(&self.bell).into()
    }

    /// Adds a channel into the input at that position, and returns its writing end.
    pub fn connect(&mut self, input: usize) -> Outgoing {
        let (returns, returned) = mpsc::sync_channel(BATCHES_PER_CHANNEL);
        self.channels.push(Incoming { input, is_barred: false, returns });
        Outgoing { channel: self.channels.len() - 1, events: self.bell.events.clone(), returned }
    }

    pub fn channel_count(&self) -> usize {
        self.channels.len()
    }

    pub fn input_of(&self, channel: usize) -> usize {
        self.channels[channel].input
    }

    pub fn try_next(&mut self) -> Option<Event> {
        let event = self.released.pop_front().or_else(|| self.events.try_recv().ok())?;
        Some(self.admit(event))
    }

    pub fn next_within(&mut self, timeout: Duration) -> Option<Event> {
        self.events.recv_timeout(timeout).ok().map(|event| self.admit(event))
    }

    /// Whether every channel has delivered the barrier.
    pub fn is_aligned(&self) -> bool {
        self.barred == self.channels.len()
    }

    /// Lets what has come behind the barrier through.
    pub fn release(&mut self) {
        self.released.append(&mut self.held);
        self.barred = 0;
        for channel in &mut self.channels {
            channel.is_barred = false;
        }
    }

    /// Sends an emptied batch back, which lets the writer send another.
    pub fn give_back(&self, channel: usize, batch: Box<dyn Batch>) {
        // A writer that has ended needs none.
        _ = self.channels[channel].returns.try_send(batch);
    }

    /// An event that is held back merely wakes the task.
    fn admit(&mut self, event: Event) -> Event {
        match event {
            // A swap, so that this sees what a waker did before it found the bell ringing.
            Event::Wake => _ = self.bell.ringing.swap(false, Ordering::AcqRel),
            Event::Barrier { channel } => {
                self.channels[channel].is_barred = true;
                self.barred += 1;
            }
            Event::Batch { channel, .. } | Event::End { channel, .. } => {
                if self.channels[channel].is_barred {
                    self.held.push_back(event);
                    return Event::Wake;
                }
            }
        }
        event
    }
}

/// The writing end of one channel, on its way to its task.
pub struct Outgoing {
    channel: usize,
    events: Sender<Event>,
    returned: Receiver<Box<dyn Batch>>,
}

impl Outgoing {
    /// Adds the time that it spends waiting to `blocked`.
    pub fn open(self, control: &Arc<Control>, blocked: &Rc<Cell<Duration>>) -> Box<dyn Channel> {
        let (control, blocked) = (Arc::clone(control), Rc::clone(blocked));
        Box::new(Sending { outgoing: self, unused: BATCHES_PER_CHANNEL - 1, control, blocked })
    }
}

struct Sending {
    outgoing: Outgoing,
    /// The batches that have not been allocated yet.
    unused: usize,
    control: Arc<Control>,
    blocked: Rc<Cell<Duration>>,
}

impl Sending {
    fn post(&self, event: Event) -> Flow {
        self.outgoing.events.send(event).map_err(|_| Halted)
    }

    fn await_return(&self) -> Result<Box<dyn Batch>, Halted> {
        let start = Instant::now();
        let batch = loop {
            match self.outgoing.returned.recv_timeout(CANCELLATION_CHECK) {
                Ok(batch) => break batch,
                Err(RecvTimeoutError::Timeout) => self.control.flow()?,
                Err(RecvTimeoutError::Disconnected) => return Err(Halted),
            }
        };
        self.blocked.set(self.blocked.get() + start.elapsed());
        Ok(batch)
    }
}

impl Channel for Sending {
    fn send(&mut self, batch: Box<dyn Batch>) -> Result<Option<Box<dyn Batch>>, Halted> {
        self.post(Event::Batch { channel: self.outgoing.channel, batch })?;
        if let Ok(batch) = self.outgoing.returned.try_recv() {
            return Ok(Some(batch));
        }
        if let Some(unused) = self.unused.checked_sub(1) {
            self.unused = unused;
            return Ok(None);
        }
        self.await_return().map(Some)
    }

    fn signal(&mut self, signal: Signal) -> Flow {
        match signal {
            Signal::Finish | Signal::Stop => {
                self.post(Event::End { channel: self.outgoing.channel, signal })
            }
            Signal::Barrier(_) => self.post(Event::Barrier { channel: self.outgoing.channel }),
            _ => Ok(()),
        }
    }
}
