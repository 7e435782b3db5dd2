//! What a chain sends to the bridge.

use std::cell::{Cell, RefCell};
use std::io::{self, BufWriter, Write};
use std::os::unix::net::UnixStream;
use std::rc::Rc;

use chainfuse_core::fusion::{Batch, Channel, Flow, Halted, Host, Packing, Signal, Wire};
use chainfuse_core::key::KeyGroups;
use chainfuse_core::plan::JobEdge;
use chainfuse_runtime::remote::{TaskHost, shared_batch_size};

use super::protocol::{Content, Envelope, Kind, write_frame};

/// Flink takes each batch as one record, at a cost that this many hardly notice.
const BATCH_SIZE: usize = 8192;

const WRITE_BYTES: usize = 64 << 10;

/// A cut edge out of this subtask.
pub struct Outlet {
    pub edge: JobEdge,
    pub channels: usize,
    pub key_groups: KeyGroups,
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
    pub fn wire(self: &Rc<Self>, output: usize, outlet: &Outlet, host: &Rc<TaskHost>) -> Wire {
        let (position, writer) = (outlet.edge.edge.position, host.subtask().index());
        let channel = |channel| -> Box<dyn Channel> {
            Box::new(Sending {
                uplink: Rc::clone(self),
                host: Rc::clone(host),
                output,
                envelope: Envelope { channel, position, writer, content: Content::Packet },
                packing: outlet.packing,
            })
        };
        Wire {
            partitioner: outlet.edge.partitioner,
            key_groups: outlet.key_groups,
            batch_size: shared_batch_size(BATCH_SIZE, outlet.channels),
            combine_after: None,
            channels: (0..outlet.channels).map(channel).collect(),
        }
    }
}

struct Sending {
    uplink: Rc<Uplink>,
    host: Rc<TaskHost>,
    output: usize,
    envelope: Envelope,
    packing: Packing,
}

impl Sending {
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

impl Channel for Sending {
    fn send(&mut self, mut batch: Box<dyn Batch>) -> Result<Option<Box<dyn Batch>>, Halted> {
        let mut packets = Vec::new();
        let records =
            (self.packing.pack)(&mut *batch, &mut packets).map_err(|it| self.unsendable(it))?;
        self.uplink.sent.update(|sent| sent + records as u64);
        packets.iter().try_for_each(|packet| self.post(Content::Packet, packet))?;
        Ok(Some(batch))
    }

    fn signal(&mut self, signal: Signal) -> Flow {
        match signal {
            Signal::Finish if self.host.had_finished() => self.post(Content::FinishAgain, &[])?,
            Signal::Finish if self.host.control.stopping().is_some() => {
                self.post(Content::Drain, &[])?;
            }
            Signal::Finish => self.post(Content::Finish, &[])?,
            Signal::Stop => self.post(Content::Stop, &[])?,
            Signal::Flush => {}
            _ => return Ok(()),
        }
        self.host.blocking(|| self.uplink.flush())
    }
}
