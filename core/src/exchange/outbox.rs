//! The batches that a writer is filling, one for each channel.

use std::mem::{MaybeUninit, needs_drop};
use std::ptr;

use derive_where::derive_where;

use super::route::{KeyHasher, Route, Routing};
use super::{Batch, Channel, OutputEdge};
use crate::record::Chunk;
use crate::task::{Flow, Host};
use crate::time::{Mark, Marks, SplitEvent, Timestamp};

/// Up to this many, a pass for each channel is the faster way to deal.
const FEW_CHANNELS: usize = 3;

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
    /// The number of records at which it is sent. It follows the channel's limit, up to `batch_size`.
    limit: usize,
    batch_size: usize,
    is_combined: bool,
    /// Present on a sorted edge.
    hash_keys: Option<KeyHasher<T>>,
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
        let hash_keys = edge.is_sorted.then(|| route.key_hasher()).flatten();
        let buffer = |limit: usize| Buffer {
            limit: limit.min(edge.batch_size),
            batch_size: edge.batch_size,
            outgoing: is_dealt.then(Chunk::default),
            is_combined,
            hash_keys: hash_keys.clone(),
            ..Buffer::default()
        };
        let buffers = edge.channels.iter().map(|it| buffer(it.batch_limit())).collect();
        Self { routing, picks: Vec::new(), buffers, batch_size: edge.batch_size }
    }

    pub fn batch_size(&self) -> usize {
        self.batch_size
    }

    /// Takes all the records of `chunk`. A key that cannot be hashed fails the job through `host`.
    #[inline(never)]
    pub fn push(&mut self, chunk: &mut Chunk<T>, channels: &mut Channels, host: &dyn Host) -> Flow {
        let Self { routing, picks, buffers, .. } = self;
        match routing {
            Routing::First => buffers[0].append(chunk, &mut *channels[0]),
            Routing::All(copy) => {
                for (buffer, channel) in buffers.iter_mut().zip(&mut *channels).skip(1) {
                    copy(&mut buffer.chunk, chunk);
                    buffer.send_unless_room(1, &mut **channel)?;
                }
                buffers[0].append(chunk, &mut *channels[0])
            }
            Routing::Each(pick) => {
                let picked = pick(&chunk.records, picks);
                // A buffer that one more such chunk could overfill goes now.
                let share = chunk.len() / buffers.len();
                deal(chunk, picks, buffers);
                picks.clear();
                self.send_unless_room(share, channels)?;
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
        self.send_unless_room(1, channels)
    }

    /// Sends all the records that are buffered, and the marks unless their channel defers them.
    pub fn flush(&mut self, channels: &mut Channels) -> Flow {
        self.buffers.iter_mut().zip(channels).try_for_each(|(buffer, channel)| {
            let is_bare = buffer.chunk.len() == 0 && !buffer.marks.is_empty();
            if is_bare && channel.defers_bare_marks() {
                Ok(())
            } else {
                buffer.flush(&mut **channel)
            }
        })
    }

    /// Sends all that is buffered for the channel at `index`.
    pub fn flush_one(&mut self, index: usize, channel: &mut dyn Channel) -> Flow {
        self.buffers[index].flush(channel)
    }

    fn send_unless_room(&mut self, records: usize, channels: &mut Channels) -> Flow {
        let mut all = self.buffers.iter_mut().zip(channels);
        all.try_for_each(|(buffer, channel)| buffer.send_unless_room(records, &mut **channel))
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
    if const { size_of::<T>() <= 32 && !needs_drop::<T>() } && buffers.len() <= FEW_CHANNELS {
        return sieve(&mut chunk.records, picks, buffers);
    }
    for (record, &pick) in chunk.records.drain(..).zip(picks) {
        buffers[pick].chunk.records.push(record);
    }
}

/// Deals small records by one pass for each buffer, which writes every record and keeps its own.
///
/// Pushing each to its buffer makes the processor guess which length it has stored last, and guess wrong.
#[allow(unsafe_code, reason = "docs/performance.md has the gain")]
fn sieve<T>(records: &mut Vec<T>, picks: &[usize], buffers: &mut [Buffer<T>]) {
    assert!(!needs_drop::<T>());
    for (channel, Buffer { chunk: Chunk { records: own, .. }, .. }) in
        buffers.iter_mut().enumerate()
    {
        own.reserve(records.len());
        let (room, mut kept) = (own.spare_capacity_mut(), 0);
        for (record, &pick) in records.iter().zip(picks) {
            // SAFETY: a record has one pick, so only one of its copies is kept. The others and the
            // original are never read again, and need no dropping.
            room[kept] = unsafe { ptr::from_ref(record).cast::<MaybeUninit<T>>().read() };
            kept += usize::from(pick == channel);
        }
        // SAFETY: the first `kept` places of the spare capacity have just been written.
        unsafe { own.set_len(own.len() + kept) };
    }
    records.clear();
}

impl<T: Send + 'static> Buffer<T> {
    fn append(&mut self, chunk: &mut Chunk<T>, to: &mut dyn Channel) -> Flow {
        if self.chunk.len() > 0 && self.chunk.len() + chunk.len() > self.limit {
            self.send(to)?;
        }
        // A chunk that is large enough becomes the batch without being copied.
        if self.chunk.len() == 0 && 2 * chunk.len() > self.limit {
            std::mem::swap(&mut self.chunk, chunk);
            return self.send(to);
        }
        self.chunk.append(chunk);
        self.send_unless_room(1, to)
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

    /// Sends the buffer unless it has room for so many `records`, or for a quarter of its limit.
    #[inline]
    fn send_unless_room(&mut self, records: usize, to: &mut dyn Channel) -> Flow {
        let is_full = self.chunk.len() + records.min(self.limit / 4).max(1) > self.limit;
        if is_full || self.marks.len() >= self.batch_size { self.send(to) } else { Ok(()) }
    }

    fn flush(&mut self, to: &mut dyn Channel) -> Flow {
        if self.chunk.len() + self.marks.len() > 0 { self.send(to) } else { Ok(()) }
    }

    /// Sends all that it has, in several batches if the channel asks for much shorter ones.
    #[inline(never)]
    fn send(&mut self, to: &mut dyn Channel) -> Flow {
        if !self.chunk.times.is_empty() {
            self.pad_times();
        }
        while self.chunk.len() > 2 * self.limit && self.limit < self.batch_size {
            let count = self.limit;
            let mut records = self.chunk.split_off(count);
            let marks = self.marks.split_off(self.marks.partition_point(|(at, _)| *at <= count));
            self.send_batch(to)?;
            self.chunk.append(&mut records);
            self.marks.extend(marks.into_iter().map(|(position, mark)| (position - count, mark)));
        }
        self.send_batch(to)
    }

    fn send_batch(&mut self, to: &mut dyn Channel) -> Flow {
        if let Some(outgoing) = &mut self.outgoing {
            outgoing.append(&mut self.chunk);
        }
        let mut batch = std::mem::take(&mut self.spare);
        let (chunk, mut keys) = (self.outgoing.as_mut().unwrap_or(&mut self.chunk), Vec::new());
        self.hash_keys.iter().for_each(|hash| hash(&chunk.records, &mut keys));
        batch.load(chunk, &mut self.marks);
        (batch.is_combined, batch.keys) = (self.is_combined, keys);
        self.spare = to.send(batch)?;
        self.limit = to.batch_limit().min(self.batch_size);
        Ok(())
    }
}
