//! What a task sends to the bridge.

use std::cell::{Cell, RefCell};
use std::io::{self, BufWriter, Write};
use std::os::unix::net::UnixStream;
use std::rc::Rc;
use std::time::{Duration, Instant};

use chainfuse_core::Timestamp;
use chainfuse_core::exchange::{Batch, Channel, OutputEdge, Packing};
use chainfuse_core::key::KeyGroups;
use chainfuse_core::plan::{JobEdge, NodeId};
use chainfuse_core::task::{Ending, Flow, Halted, Host, Signal};
use chainfuse_runtime::remote::{TaskHost, shared_batch_size};

use super::protocol::{Content, Envelope, Kind, write_frame};

/// Flink takes each batch as one record. With this many records in it, Flink's cost hardly shows.
const BATCH_SIZE: usize = 8192;

const WRITE_BYTES: usize = 64 << 10;

/// A channel without records gets its watermarks at most once in this time for each channel of its edge. So a writer sends
/// at most a thousand such batches a second, however many readers it has.
const BARE_MARKS_PAUSE: Duration = Duration::from_millis(1);

/// How what crosses an edge is packed.
#[derive(Clone, Copy)]
pub struct Packings {
    pub records: Packing,
    /// Present if writers may combine records.
    pub partials: Option<Packing>,
}

/// A cut edge out of this subtask.
pub struct CutEdge {
    pub edge: JobEdge,
    pub channels: usize,
    pub key_groups: KeyGroups,
    pub is_sorted: bool,
    pub packings: Packings,
    pub combine_after: Option<Timestamp>,
}

pub struct Uplink {
    socket: RefCell<BufWriter<UnixStream>>,
    /// The records that have left for other subtasks.
    pub sent: Cell<u64>,
    /// The shortest time for which a channel has deferred its marks.
    wait_for_marks: Cell<Duration>,
}

impl Uplink {
    pub fn new(socket: UnixStream) -> Self {
        let socket = BufWriter::with_capacity(WRITE_BYTES, socket).into();
        Self { socket, sent: Cell::new(0), wait_for_marks: Cell::new(Duration::MAX) }
    }

    /// How long the task may sleep before it has to flush the marks that have been deferred since the last call.
    pub fn take_wait_for_marks(&self) -> Duration {
        self.wait_for_marks.replace(Duration::MAX)
    }

    fn write(&self, header: (Kind, usize, i64), runs: &[impl AsRef<[u8]>]) -> io::Result<()> {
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
        let (credited, pause) =
            (Rc::default(), BARE_MARKS_PAUSE * cut.channels.try_into().unwrap_or(u32::MAX));
        let channel = |channel| -> Box<dyn Channel> {
            Box::new(ChannelSender {
                uplink: Rc::clone(self),
                host: Rc::clone(host),
                output,
                envelope: Envelope { channel, position, writer, content: Content::Packet },
                packings: cut.packings,
                reader: cut.edge.edge.to,
                credited: Rc::clone(&credited),
                pause,
                quiet_until: Instant::now(),
            })
        };
        OutputEdge {
            partitioner: cut.edge.partitioner,
            key_groups: cut.key_groups,
            batch_size: shared_batch_size(BATCH_SIZE, cut.channels),
            combine_after: cut.combine_after,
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
    packings: Packings,
    reader: NodeId,
    /// How many of the records that have been combined on this edge some reader has been told of.
    credited: Rc<Cell<u64>>,
    /// How long bare marks wait after a batch, and when that is over.
    pause: Duration,
    quiet_until: Instant,
}

impl ChannelSender {
    fn post(&self, content: Content, packet: &[u8]) -> Flow {
        let envelope = Envelope { content, ..self.envelope }.to_bytes();
        let credit = matches!(content, Content::Partials).then(|| {
            let combined = self.host.view.meter(self.reader).records_in.get();
            (combined - self.credited.replace(combined)).to_be_bytes()
        });
        let body = [&envelope[..], credit.as_slice().as_flattened(), packet];
        let written =
            self.host.blocking(|| self.uplink.write((Kind::Batch, self.output, 0), &body));
        written.map_err(|error| self.unsendable(error))
    }

    fn unsendable(&self, error: impl std::fmt::Display) -> Halted {
        self.host.fail(format!("cannot send a record to another process: {error}").into())
    }
}

impl Channel for ChannelSender {
    fn send(&mut self, mut batch: Batch) -> Result<Batch, Halted> {
        let (packing, content) = match self.packings.partials.filter(|_| batch.is_combined) {
            Some(partials) => (partials, Content::Partials),
            None => (self.packings.records, Content::Packet),
        };
        let mut packets = Vec::new();
        let records = (packing.pack)(&mut batch, &mut packets).map_err(|it| self.unsendable(it))?;
        self.uplink.sent.update(|sent| sent + records as u64);
        packets.iter().try_for_each(|packet| self.post(content, packet))?;
        if !batch.is_combined {
            self.quiet_until = Instant::now() + self.pause;
        }
        Ok(batch)
    }

    fn defers_bare_marks(&mut self) -> bool {
        let wait = self.quiet_until.checked_duration_since(Instant::now());
        wait.inspect(|&wait| self.uplink.wait_for_marks.update(|it| it.min(wait))).is_some()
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
