//! What the bridge and a child say to each other. `Frame.java` is the other half.
//!
//! A frame is its kind (1 byte), a subject (4), a number (8), the length of its body (4) and the
//! body. Integers are big-endian.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;

use bytes::{Buf, BufMut};
use chainfuse_runtime::remote::Home;

/// It rises with every change to the frames, their bodies or the files in the jar.
pub const VERSION: i64 = 4;

const HEADER_BYTES: usize = 17;

/// Java's arrays end at twice this.
const MOST_BODY_BYTES: usize = 1 << 30;

/// The child answers `Open`, `Barrier`, `Finish`, `Prepare` and `Close` with a frame of the same kind.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// From the bridge, first: the number is its [`VERSION`], and the body says which subtask this is.
    Start,
    /// From the bridge: the summary of an earlier subtask of the node in the subject.
    Summary,
    /// From the bridge: all summaries have been sent. From the child, the body is the path of its staging folder.
    Open,
    /// From the child, the splits that it finds for a source. From the bridge, those that count.
    Splits,
    /// Either way: an [`Envelope`] and what it holds. From the child, the subject is the output.
    Batch,
    /// From the bridge: save the state for the checkpoint with that number. It is staged after the answer.
    Barrier,
    /// From the bridge: that checkpoint is complete.
    Commit,
    /// From the bridge: stop the sources, as if they had ended if the number is 1.
    Stop,
    /// From the bridge: no more batches come.
    Finish,
    /// From the bridge: the job has ended or stopped in order.
    Close,
    /// From the child: its sources read no more.
    Exhausted,
    /// From the child: JSON with the figures of its operators.
    Metrics,
    /// From the child, last: the message of an error.
    Failed,
    /// From the bridge, after `Finish` in a job without checkpoints: have the sinks prepare their
    /// output, for a `Commit` with that number.
    Prepare,
    /// From the bridge: some state of the node in the subject, as version 1 has stored it. The number is its [`Home`].
    FirstFormat,
    /// From the child: JSON with a folder, and the places among its summaries of the pieces of that node which it
    /// needs there. From the bridge: they are there, with all the runs that Flink has dealt to the subtask.
    Fetch,
    /// From the child: the watermark at which its first operator starts, for the writers that combine for it.
    Restored,
    /// From the child: the subject is an output. From the bridge, the number is what its reader has `Restored`.
    Reader,
}

impl Kind {
    const ALL: [Self; 18] = [
        Self::Start,
        Self::Summary,
        Self::Open,
        Self::Splits,
        Self::Batch,
        Self::Barrier,
        Self::Commit,
        Self::Stop,
        Self::Finish,
        Self::Close,
        Self::Exhausted,
        Self::Metrics,
        Self::Failed,
        Self::Prepare,
        Self::FirstFormat,
        Self::Fetch,
        Self::Restored,
        Self::Reader,
    ];
}

pub struct Frame {
    pub kind: Kind,
    pub subject: usize,
    pub number: i64,
    pub body: Vec<u8>,
}

impl Frame {
    pub fn read(from: &mut impl Read) -> io::Result<Self> {
        let mut header = [0; HEADER_BYTES];
        from.read_exact(&mut header)?;
        let mut header = &header[..];
        let kind =
            *Kind::ALL.get(usize::from(header.get_u8())).ok_or(io::ErrorKind::InvalidData)?;
        let (subject, number) = (header.get_u32() as usize, header.get_i64());
        let mut body = vec![0; header.get_u32() as usize];
        from.read_exact(&mut body).map(|()| Self { kind, subject, number, body })
    }
}

/// The bridge, while the child prepares its task. It then sends nothing but answers.
pub struct Bridge<'a> {
    pub frames: &'a mut dyn Read,
    pub link: &'a UnixStream,
}

impl Bridge<'_> {
    pub fn next(&mut self) -> io::Result<Frame> {
        Frame::read(&mut self.frames)
    }

    pub fn tell(&mut self, header: (Kind, usize, i64), body: &[u8]) -> io::Result<()> {
        write_frame(&mut self.link, header, &[body])
    }

    pub fn ask(&mut self, kind: Kind, subject: usize, body: &[u8]) -> io::Result<Frame> {
        self.tell((kind, subject, 0), body).and_then(|()| self.next())
    }
}

/// Writes a frame whose body is all of `runs`.
pub fn write_frame(
    to: &mut impl Write,
    (kind, subject, number): (Kind, usize, i64),
    runs: &[impl AsRef<[u8]>],
) -> io::Result<()> {
    let length: usize = runs.iter().map(|run| run.as_ref().len()).sum();
    if length > MOST_BODY_BYTES {
        let problem = format!("it has {length} bytes, and the most is 1 GiB");
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, problem));
    }
    let mut header = [0; HEADER_BYTES];
    let mut rest = &mut header[..];
    rest.put_u8(kind as u8);
    rest.put_uint(subject as u64, 4);
    rest.put_i64(number);
    rest.put_uint(length as u64, 4);
    to.write_all(&header)?;
    runs.iter().try_for_each(|run| to.write_all(run.as_ref()))
}

/// What the number of a [`Kind::FirstFormat`] stands for.
pub fn home_of(number: i64) -> Home {
    let unkeyed = if number == -1 { Home::Everywhere } else { Home::Broadcast };
    number.try_into().map_or(unkeyed, Home::Group)
}

/// The start of each record that Flink carries. The bridge looks only at `channel`.
///
/// Time and the end of a stream travel this way too, so that they reach a chain in order with the
/// records, channel by channel, as they do in one process.
#[derive(Clone, Copy)]
pub struct Envelope {
    /// The reader, among those of the writer.
    pub channel: usize,
    /// The edge, among the in-edges of the reader.
    pub position: usize,
    /// The index of the writer.
    pub writer: usize,
    pub content: Content,
}

#[derive(Clone, Copy)]
pub enum Content {
    Packet,
    Finish,
    /// The stream had ended before the checkpoint that the job restored.
    FinishAgain,
    Stop,
    /// The stream ends because the job is drained, and not with its input.
    Drain,
    /// The number of records that the writer has combined for any reader since it last said, in 8 bytes, and then a
    /// packet of partial values.
    Partials,
}

impl Envelope {
    pub fn to_bytes(self) -> [u8; 13] {
        let mut bytes = [0; 13];
        let mut rest = &mut bytes[..];
        for number in [self.channel, self.position, self.writer] {
            rest.put_uint(number as u64, 4);
        }
        rest.put_u8(self.content as u8);
        bytes
    }

    /// Takes one off the front of `bytes`.
    pub fn take(bytes: &mut &[u8]) -> Self {
        let [channel, position, writer] = [(); 3].map(|()| bytes.get_u32() as usize);
        let contents = [
            Content::Packet,
            Content::Finish,
            Content::FinishAgain,
            Content::Stop,
            Content::Drain,
            Content::Partials,
        ];
        Self { channel, position, writer, content: contents[usize::from(bytes.get_u8())] }
    }
}
