//! The writing end of a channel, which is where backpressure is felt.
//!
//! A barrier and a stop have to wait for all that is in flight. So batches are sized by how long the reader
//! takes for them, as in Flink's buffer debloating.

use std::rc::Rc;
use std::time::Duration;

use chainfuse_core::exchange::{Batch, Channel};
use chainfuse_core::task::{Flow, Halted, Signal};

use super::inbox::{Event, Outgoing};
use super::worker::WorkerHandle;
use crate::task::host::TaskHost;
use crate::task::pace::resized;

/// How long a reader should need at most for all that is in flight to it.
const DRAIN_TIME: Duration = Duration::from_millis(500);

pub struct ChannelSender {
    outgoing: Outgoing,
    in_flight: usize,
    /// The most records of a batch for all in flight to drain in time.
    batch_limit: usize,
    /// The last to come back is used first, since it is likeliest to be in the cache.
    spare: Vec<Batch>,
    writer: WorkerHandle,
    /// The reader, if it shares the writer's thread.
    neighbour: Option<WorkerHandle>,
    host: Rc<TaskHost>,
}

impl ChannelSender {
    pub fn new(outgoing: Outgoing, writer: &WorkerHandle, host: &Rc<TaskHost>) -> Self {
        let (neighbour, writer, host) =
            (writer.neighbour(outgoing.reader), writer.clone(), Rc::clone(host));
        Self { outgoing, in_flight: 0, batch_limit: 1, spare: Vec::new(), writer, neighbour, host }
    }

    /// Takes back what the reader has emptied, and returns how many batches it still has.
    fn recount(&mut self) -> usize {
        while self.in_flight > 0
            && let Ok((batch, took)) = self.outgoing.returned.try_recv()
        {
            self.batch_limit = resized(self.batch_limit, batch.loaded(), took, DRAIN_TIME);
            self.spare.push(batch);
            self.in_flight -= 1;
        }
        self.in_flight
    }
}

impl Channel for ChannelSender {
    fn send(&mut self, batch: Batch) -> Result<Batch, Halted> {
        self.outgoing.post(Event::Batch { channel: self.outgoing.channel, batch })?;
        self.in_flight += 1;
        if self.recount() >= self.outgoing.batches {
            let (host, writer) = (Rc::clone(&self.host), self.writer.clone());
            host.blocking(|| writer.wait_until(|| self.recount() < self.outgoing.batches))?;
        }
        Ok(self.spare.pop().unwrap_or_default())
    }

    fn batch_limit(&self) -> usize {
        self.batch_limit
    }

    fn signal(&mut self, signal: Signal) -> Flow {
        let channel = self.outgoing.channel;
        match (signal, &self.neighbour) {
            (Signal::End(ending), _) => self.outgoing.post(Event::End { channel, ending }),
            (Signal::Barrier(_), _) => self.outgoing.post(Event::Barrier { channel }),
            // The writer may be about to block, or never to end its turn, so its neighbour runs now.
            (Signal::Flush, Some(reader)) => {
                let reader = reader.clone();
                Rc::clone(&self.host).blocking(|| reader.catch_up(|| self.recount() > 0));
                Ok(())
            }
            _ => Ok(()),
        }
    }
}
