//! The end of a chain at a cut edge.

use std::rc::Rc;

use super::{Channel, Combining, Outbox, OutputEdge, Route};
use crate::record::Chunk;
use crate::task::{Flow, Host, Signal};

/// Sends records and signals to the subtasks of the operator behind a cut edge.
pub struct Writer<T> {
    records: Outbox<T>,
    combining: Option<Combining<T>>,
    channels: Vec<Box<dyn Channel>>,
    host: Rc<dyn Host>,
}

impl<T: Send + 'static> Writer<T> {
    pub(crate) fn new(
        edge: OutputEdge,
        route: &Route<T>,
        combining: Option<Combining<T>>,
        host: &Rc<dyn Host>,
    ) -> Self {
        let records = Outbox::new(route, &edge, false, &**host);
        Self { records, combining, channels: edge.channels, host: Rc::clone(host) }
    }

    /// Takes all the records of `chunk`.
    #[inline(never)]
    pub(crate) fn write(&mut self, chunk: &mut Chunk<T>) -> Flow {
        let Self { records, combining, channels, host } = self;
        let Some(combining) = combining else { return records.push(chunk, channels, &**host) };
        combining.take(chunk)?;
        if chunk.len() > 0 {
            records.push(chunk, channels, &**host)?;
        }
        combining.send_if_full(records, channels)
    }

    /// Passes `signal` on behind the records so far.
    #[inline(never)]
    pub(crate) fn write_signal(&mut self, signal: Signal) -> Flow {
        let Self { records, combining, channels, .. } = self;
        if let Some(combining) = combining {
            combining.send_before(signal, records, channels)?;
        }
        if let Signal::Mark(mark) = signal {
            return records.mark(mark, channels);
        }
        if let Signal::Flush = signal {
            records.flush(channels)?;
        }
        for (index, channel) in channels.iter_mut().enumerate() {
            if matches!(signal, Signal::Barrier(_) | Signal::End(_)) {
                records.flush_one(index, &mut **channel)?;
            }
            channel.signal(signal)?;
        }
        Ok(())
    }
}
