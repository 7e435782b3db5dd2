//! The batches that a writer is filling, one for each channel.

use derive_where::derive_where;

use super::route::{Route, Routing};
use super::{Batch, Channel, OutputEdge};
use crate::record::Chunk;
use crate::task::{Flow, Host};
use crate::time::{Mark, Marks, SplitEvent, Timestamp};

/// Deals records out to buffers, and sends each buffer to its channel when it is full.
///
/// The channels are lent for each call, since a combiner's outbox shares them with that of the records.
pub struct Outbox<T> {
    routing: Routing<T>,
    /// The channel of each record of the current chunk.
    picks: Vec<usize>,
    buffers: Vec<Buffer<T>>,
    batch_size: usize,
}

#[derive_where(Default)]
struct Buffer<T> {
    chunk: Chunk<T>,
    /// Records that are dealt one by one gather in a `chunk` that never leaves this core's cache. One
    /// copy then takes them into this, whose memory the reader's core has had.
    outgoing: Option<Chunk<T>>,
    marks: Marks,
    is_combined: bool,
    /// Whether the reader has been told that no split leads to it.
    has_no_splits: bool,
    /// The batch that came back last.
    spare: Batch,
}

type Channels = [Box<dyn Channel>];

impl<T: Send + 'static> Outbox<T> {
    /// For records, or if `is_combined` for the values of a combiner.
    pub fn new(route: &Route<T>, edge: &OutputEdge, is_combined: bool, host: &dyn Host) -> Self {
        let routing = route.routing(edge, host.subtask().index());
        let is_dealt = matches!(routing, Routing::Each(_));
        let buffer = |_| Buffer {
            outgoing: is_dealt.then(Chunk::default),
            is_combined,
            ..Buffer::default()
        };
        let buffers = edge.channels.iter().map(buffer).collect();
        Self { routing, picks: Vec::new(), buffers, batch_size: edge.batch_size }
    }

    pub fn batch_size(&self) -> usize {
        self.batch_size
    }

    /// Takes all the records of `chunk`. A key that cannot be hashed fails the job through `host`.
    #[inline(never)]
    pub fn push(&mut self, chunk: &mut Chunk<T>, channels: &mut Channels, host: &dyn Host) -> Flow {
        let Self { routing, picks, buffers, batch_size } = self;
        match routing {
            Routing::First => buffers[0].append(chunk, *batch_size, &mut *channels[0]),
            Routing::All(copy) => {
                for (buffer, channel) in buffers.iter_mut().zip(&mut *channels).skip(1) {
                    copy(&mut buffer.chunk, chunk);
                    buffer.send_at(*batch_size, &mut **channel)?;
                }
                buffers[0].append(chunk, *batch_size, &mut *channels[0])
            }
            Routing::Each(pick) => {
                let picked = pick(&chunk.records, picks);
                // A buffer that one more such chunk could overfill goes now.
                let nearly_full = *batch_size - (chunk.len() / buffers.len()).min(*batch_size / 4);
                deal(chunk, picks, buffers);
                picks.clear();
                self.send_at(nearly_full, channels)?;
                picked.map_err(|error| host.fail(error))
            }
        }
    }

    /// Adds `mark` behind the records of every channel.
    pub fn mark(&mut self, mark: Mark, channels: &mut Channels) -> Flow {
        let is_for_first = matches!((mark, &self.routing), (Mark::Split(_), Routing::First));
        for (index, buffer) in self.buffers.iter_mut().enumerate() {
            if index == 0 || !is_for_first {
                buffer.mark(mark);
            } else if !std::mem::replace(&mut buffer.has_no_splits, true) {
                // A reader that gets no records must not wait for the watermarks of their splits.
                buffer.mark(Mark::Split(SplitEvent::Expecting(false)));
            }
        }
        self.send_at(self.batch_size, channels)
    }

    /// Sends all that is buffered.
    pub fn flush(&mut self, channels: &mut Channels) -> Flow {
        self.send_at(1, channels)
    }

    /// Sends all that is buffered for the channel at `index`.
    pub fn flush_one(&mut self, index: usize, channel: &mut dyn Channel) -> Flow {
        self.buffers[index].send_at(1, channel)
    }

    fn send_at(&mut self, size: usize, channels: &mut Channels) -> Flow {
        let mut all = self.buffers.iter_mut().zip(channels);
        all.try_for_each(|(buffer, channel)| buffer.send_at(size, &mut **channel))
    }
}

/// Moves each record that has a pick to that buffer.
#[inline(never)]
fn deal<T: Send + 'static>(chunk: &mut Chunk<T>, picks: &[usize], buffers: &mut [Buffer<T>]) {
    if !chunk.times.is_empty() {
        buffers.iter_mut().for_each(Buffer::pad_times);
        for (time, &pick) in chunk.times.drain(..).zip(picks) {
            buffers[pick].chunk.times.push(time);
        }
    }
    for (record, &pick) in chunk.records.drain(..).zip(picks) {
        buffers[pick].chunk.records.push(record);
    }
}

impl<T: Send + 'static> Buffer<T> {
    fn append(&mut self, chunk: &mut Chunk<T>, batch_size: usize, to: &mut dyn Channel) -> Flow {
        if self.chunk.len() + chunk.len() > batch_size {
            self.send_at(1, to)?;
        }
        // A chunk that is large enough becomes the batch without being copied.
        if self.chunk.len() == 0 && 2 * chunk.len() > batch_size {
            std::mem::swap(&mut self.chunk, chunk);
            return self.send(to);
        }
        self.chunk.append(chunk);
        self.send_at(batch_size, to)
    }

    /// Of two watermarks with no record between them, only the later is kept.
    fn mark(&mut self, mark: Mark) {
        let position = self.chunk.len();
        if let Mark::Watermark(_) = mark {
            self.marks.pop_if(|last| matches!(*last, (at, Mark::Watermark(_)) if at == position));
        }
        self.marks.push((position, mark));
    }

    /// Gives the records without a timestamp an empty one, so that the two columns line up.
    #[inline]
    fn pad_times(&mut self) {
        if self.chunk.times.len() < self.chunk.len() {
            self.chunk.times.resize(self.chunk.len(), Timestamp::MIN);
        }
    }

    /// Sends the buffer if it has at least `size` records or marks.
    #[inline]
    fn send_at(&mut self, size: usize, to: &mut dyn Channel) -> Flow {
        if self.chunk.len().max(self.marks.len()) >= size { self.send(to) } else { Ok(()) }
    }

    #[inline(never)]
    fn send(&mut self, to: &mut dyn Channel) -> Flow {
        if !self.chunk.times.is_empty() {
            self.pad_times();
        }
        if let Some(outgoing) = &mut self.outgoing {
            outgoing.append(&mut self.chunk);
        }
        let mut batch = std::mem::take(&mut self.spare);
        batch.load(self.outgoing.as_mut().unwrap_or(&mut self.chunk), &mut self.marks);
        batch.is_combined = self.is_combined;
        self.spare = to.send(batch)?;
        Ok(())
    }
}
