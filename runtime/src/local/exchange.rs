//! Bounded channels between tasks.
//!
//! A task has one inbox for all its channels. Each channel owns a few batches, which go out full
//! and come back empty. A writer that has none left waits for one, and that is all the
//! backpressure there is: it bounds memory, reuses allocations, and holds up no other channel.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::task::{Wake, Waker};

use chainfuse_core::fusion::{Batch, Channel, Flow, Halted, Signal};
use parking::Unparker;

use super::worker::Place;
use crate::subtask::host::TaskHost;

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
    writer: Unparker,
}

struct Bell {
    events: Sender<Event>,
    thread: Unparker,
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
        self.thread.unpark();
    }
}

impl Inbox {
    pub fn new(thread: Unparker) -> Self {
        let (sender, events) = mpsc::channel();
        let bell = Arc::new(Bell { events: sender, thread, ringing: AtomicBool::new(false) });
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

    pub fn thread(&self) -> Unparker {
        self.bell.thread.clone()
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
        self.channels.push(Incoming { input, is_barred: false, returns, writer });
        Outgoing {
            reader,
            batches,
            channel: self.channels.len() - 1,
            bell: Arc::clone(&self.bell),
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
        Some(self.admit(event))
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
        let Incoming { returns, writer, .. } = &self.channels[channel];
        // A writer that has ended needs none.
        _ = returns.try_send(batch);
        writer.unpark();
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
    reader: usize,
    batches: usize,
    channel: usize,
    bell: Arc<Bell>,
    returned: Receiver<Box<dyn Batch>>,
}

impl Outgoing {
    /// For the task at `place`.
    pub fn open(self, place: &Place, host: &Rc<TaskHost>) -> Box<dyn Channel> {
        Box::new(Sending {
            neighbour: place.neighbour(self.reader),
            outgoing: self,
            in_flight: 0,
            spare: Vec::new(),
            place: place.clone(),
            host: Rc::clone(host),
        })
    }
}

struct Sending {
    outgoing: Outgoing,
    in_flight: usize,
    /// The last to come back is used first, since it is likeliest to be in the cache.
    spare: Vec<Box<dyn Batch>>,
    place: Place,
    /// The reader, if it shares the thread.
    neighbour: Option<Place>,
    host: Rc<TaskHost>,
}

impl Sending {
    fn post(&self, event: Event) -> Flow {
        let Bell { events, thread, .. } = &*self.outgoing.bell;
        events.send(event).map_err(|_| Halted)?;
        thread.unpark();
        Ok(())
    }

    /// Takes back what the reader has emptied, and returns how many batches it still has.
    fn recount(&mut self) -> usize {
        while self.in_flight > 0
            && let Ok(batch) = self.outgoing.returned.try_recv()
        {
            self.spare.push(batch);
            self.in_flight -= 1;
        }
        self.in_flight
    }
}

impl Channel for Sending {
    fn send(&mut self, batch: Box<dyn Batch>) -> Result<Option<Box<dyn Batch>>, Halted> {
        self.post(Event::Batch { channel: self.outgoing.channel, batch })?;
        self.in_flight += 1;
        let has_room = |this: &mut Self| (this.recount() < this.outgoing.batches).then_some(());
        if has_room(self).is_none() {
            Rc::clone(&self.host).blocking(|| self.place.clone().wait_for(|| has_room(self)))?;
        }
        Ok(self.spare.pop())
    }

    fn signal(&mut self, signal: Signal) -> Flow {
        match (signal, &self.neighbour) {
            (Signal::Finish | Signal::Stop, _) => {
                self.post(Event::End { channel: self.outgoing.channel, signal })
            }
            (Signal::Barrier(_), _) => self.post(Event::Barrier { channel: self.outgoing.channel }),
            // The writer may be about to block, or never to end its turn.
            (Signal::Flush, Some(reader)) => {
                let reader = reader.clone();
                Rc::clone(&self.host).blocking(|| reader.catch_up(|| self.recount() > 0));
                Ok(())
            }
            _ => Ok(()),
        }
    }
}
