//! What a task sends to the bridge.

use std::cell::{Cell, RefCell};
use std::io::{self, BufWriter, Write};
use std::os::unix::net::UnixStream;
use std::rc::Rc;

use chainfuse_core::exchange::{Batch, Channel, OutputEdge, Packing};
use chainfuse_core::key::KeyGroups;
use chainfuse_core::plan::JobEdge;
use chainfuse_core::task::{Ending, Flow, Halted, Host, Signal};
use chainfuse_runtime::remote::{TaskHost, shared_batch_size};

use super::protocol::{Content, Envelope, Kind, write_frame};

/// Flink takes each batch as one record. With this many records in it, Flink's cost hardly shows.
const BATCH_SIZE: usize = 8192;

const WRITE_BYTES: usize = 64 << 10;

/// A cut edge out of this subtask.
pub struct CutEdge {
    pub edge: JobEdge,
    pub channels: usize,
    pub key_groups: KeyGroups,
    pub is_sorted: bool,
    pub packing: Packing,
}

pub struct Uplink {
    socket: RefCell<BufWriter<UnixStream>>,
    /// The records that have left for other subtasks.
    pub sent: Cell<u64>,
}

impl Uplink {
    pub fn new(socket: UnixStream) -> Self {
        Self { socket: BufWriter::with_capacity(WRITE_BYTES, socket).into(), sent: Cell::new(0) }
    }

    pub fn write(&self, header: (Kind, usize, i64), runs: &[impl AsRef<[u8]>]) -> io::Result<()> {
        write_frame(&mut *self.socket.borrow_mut(), header, runs)
    }

    /// Sends a frame at once. This fails only if the bridge has hung up, which needs no telling.
    pub fn tell(&self, kind: Kind, body: &[u8]) -> Flow {
        self.write((kind, 0, 0), &[body]).map_err(|_| Halted).and_then(|()| self.flush())
    }

    pub fn flush(&self) -> Flow {
        self.socket.borrow_mut().flush().map_err(|_| Halted)
    }

    /// The edge that the bridge knows as `output`.
    pub fn edge(self: &Rc<Self>, output: usize, cut: &CutEdge, host: &Rc<TaskHost>) -> OutputEdge {
        let (position, writer) = (cut.edge.edge.position, host.subtask().index());
        let channel = |channel| -> Box<dyn Channel> {
            Box::new(ChannelSender {
                uplink: Rc::clone(self),
                host: Rc::clone(host),
                output,
                envelope: Envelope { channel, position, writer, content: Content::Packet },
                packing: cut.packing,
            })
        };
        OutputEdge {
            partitioner: cut.edge.partitioner,
            key_groups: cut.key_groups,
            batch_size: shared_batch_size(BATCH_SIZE, cut.channels),
            combine_after: None,
            is_sorted: cut.is_sorted,
            channels: (0..cut.channels).map(channel).collect(),
        }
    }
}

struct ChannelSender {
    uplink: Rc<Uplink>,
    host: Rc<TaskHost>,
    output: usize,
    envelope: Envelope,
    packing: Packing,
}

impl ChannelSender {
    fn post(&self, content: Content, packet: &[u8]) -> Flow {
        let envelope = Envelope { content, ..self.envelope }.to_bytes();
        let written = self.host.blocking(|| {
            self.uplink.write((Kind::Batch, self.output, 0), &[&envelope[..], packet])
        });
        written.map_err(|error| self.unsendable(error))
    }

    fn unsendable(&self, error: impl std::fmt::Display) -> Halted {
        self.host.fail(format!("cannot send a record to another process: {error}").into())
    }
}

impl Channel for ChannelSender {
    fn send(&mut self, mut batch: Batch) -> Result<Batch, Halted> {
        let mut packets = Vec::new();
        let records =
            (self.packing.pack)(&mut batch, &mut packets).map_err(|it| self.unsendable(it))?;
        self.uplink.sent.update(|sent| sent + records as u64);
        packets.iter().try_for_each(|packet| self.post(Content::Packet, packet))?;
        Ok(batch)
    }

    fn signal(&mut self, signal: Signal) -> Flow {
        match signal {
            Signal::End(Ending::Finish) if self.host.had_finished() => {
                self.post(Content::FinishAgain, &[])?;
            }
            Signal::End(Ending::Finish) if self.host.control.stopping().is_some() => {
                self.post(Content::Drain, &[])?;
            }
            Signal::End(Ending::Finish) => self.post(Content::Finish, &[])?,
            Signal::End(Ending::Stop) => self.post(Content::Stop, &[])?,
            Signal::Flush => {}
            _ => return Ok(()),
        }
        self.host.blocking(|| self.uplink.flush())
    }
}
