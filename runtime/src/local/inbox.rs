//! Bounded channels between tasks.
//!
//! A task has one inbox for all its channels. Each channel owns a few batches, which go out full
//! and come back empty. A writer that has none left waits for one, and that is all the
//! backpressure there is: it bounds memory, reuses allocations, and holds up no other channel.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::task::{Wake, Waker};
use std::time::Duration;

use chainfuse_core::exchange::Batch;
use chainfuse_core::task::{Ending, Flow, Halted};
use parking::Unparker;

pub enum Event {
    Batch {
        channel: usize,
        batch: Batch,
    },
    /// Only barriers come after it.
    End {
        channel: usize,
        ending: Ending,
    },
    /// Only one barrier is under way at a time, so it needs no number.
    Barrier {
        channel: usize,
    },
    Wake,
}

/// An emptied batch, and how long its reader would need if all the batches of all its channels were like it.
pub type Returned = (Batch, Duration);

/// The reading end of all the channels into one task.
pub struct Inbox {
    events: Receiver<Event>,
    waker: Arc<InboxWaker>,
    channels: Vec<Incoming>,
    /// How many batches may be in flight on all of them.
    batches: u32,
    /// The number of channels that have delivered the barrier, and are blocked until all have.
    blocked: usize,
    /// What has come on blocked channels. Those batches are not given back, which bounds them.
    held: VecDeque<Event>,
    /// What was held, and comes before anything new.
    released: VecDeque<Event>,
}

struct Incoming {
    input: usize,
    is_blocked: bool,
    returns: SyncSender<Returned>,
    writer: Unparker,
}

struct InboxWaker {
    events: Sender<Event>,
    thread: Unparker,
    /// Keeps at most one [`Event::Wake`] in the inbox.
    is_pending: AtomicBool,
}

impl Wake for InboxWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if !self.is_pending.swap(true, Ordering::AcqRel) {
            // A task that has ended needs no waking.
            _ = self.events.send(Event::Wake);
        }
        self.thread.unpark();
    }
}

impl Inbox {
    pub fn new(thread: Unparker) -> Self {
        let (sender, events) = mpsc::channel();
        let waker =
            Arc::new(InboxWaker { events: sender, thread, is_pending: AtomicBool::new(false) });
        Self {
            events,
            waker,
            channels: Vec::new(),
            batches: 0,
            blocked: 0,
            held: VecDeque::new(),
            released: VecDeque::new(),
        }
    }

    pub fn waker(&self) -> Waker {
        Arc::clone(&self.waker).into()
    }

    pub fn thread(&self) -> Unparker {
        self.waker.thread.clone()
    }

    /// Adds a channel from the thread `writer` into the input at that position of the task `reader`,
    /// with room for `batches`, and returns its writing end.
    pub fn connect(
        &mut self,
        writer: Unparker,
        reader: usize,
        input: usize,
        batches: usize,
    ) -> Outgoing {
        let (returns, returned) = mpsc::sync_channel(batches);
        self.batches += u32::try_from(batches).unwrap_or(1);
        self.channels.push(Incoming { input, is_blocked: false, returns, writer });
        Outgoing {
            reader,
            batches,
            channel: self.channels.len() - 1,
            waker: Arc::clone(&self.waker),
            returned,
        }
    }

    pub fn channel_count(&self) -> usize {
        self.channels.len()
    }

    pub fn input_of(&self, channel: usize) -> usize {
        self.channels[channel].input
    }

    pub fn next(&mut self) -> Option<Event> {
        let event = self.released.pop_front().or_else(|| self.events.try_recv().ok())?;
        Some(self.align(event))
    }

    /// Whether every channel has delivered the barrier.
    pub fn is_aligned(&self) -> bool {
        self.blocked == self.channels.len()
    }

    /// Lets what has come behind the barrier through.
    pub fn release(&mut self) {
        self.released.append(&mut self.held);
        self.blocked = 0;
        for channel in &mut self.channels {
            channel.is_blocked = false;
        }
    }

    /// Sends back a batch that `took` so long to empty, which lets the writer send another.
    pub fn give_back(&self, channel: usize, batch: Batch, took: Duration) {
        let Incoming { returns, writer, .. } = &self.channels[channel];
        // A writer that has ended needs none.
        _ = returns.try_send((batch, took.saturating_mul(self.batches)));
        writer.unpark();
    }

    /// Aligns the barrier. An event on a blocked channel is held, and merely wakes the task.
    fn align(&mut self, event: Event) -> Event {
        match event {
            // A swap, so that this sees what a waker did before it found a wake-up pending.
            Event::Wake => _ = self.waker.is_pending.swap(false, Ordering::AcqRel),
            Event::Barrier { channel } => {
                self.channels[channel].is_blocked = true;
                self.blocked += 1;
            }
            Event::Batch { channel, .. } | Event::End { channel, .. } => {
                if self.channels[channel].is_blocked {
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
    /// The number of the reading task.
    pub reader: usize,
    /// How many batches may be in flight.
    pub batches: usize,
    /// Its index in the reader's inbox.
    pub channel: usize,
    waker: Arc<InboxWaker>,
    pub returned: Receiver<Returned>,
}

impl Outgoing {
    /// Adds `event` to the reader's inbox, and wakes its thread.
    pub fn post(&self, event: Event) -> Flow {
        self.waker.events.send(event).map_err(|_| Halted)?;
        self.waker.thread.unpark();
        Ok(())
    }
}
