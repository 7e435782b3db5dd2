//! Batches as bytes, for an edge that leaves the process.
//!
//! A packet is a run of [`codec`](crate::codec) values: a tag for each record or mark, and then
//! its content. Packets are never stored, so the two ends are always of the same build.

use super::Batch;
use crate::codec::{Decoder, Encoder};
use crate::record::Chunk;
use crate::schema::{ReadBack, Traced};
use crate::time::{Mark, Marks, TimeFormat};
use crate::{Record, Result, Timestamp};

/// A packet ends with the record that takes it past this size, which bounds what Flink has to copy.
const PACKET_BYTES: usize = 1 << 20;

mod tag {
    pub const RECORD: u8 = 0;
    /// The timestamp comes first, as its distance from the one before.
    pub const TIMED_RECORD: u8 = 1;
    pub const MARK: u8 = 2;
    /// The hash of the next record's key, on a sorted edge.
    pub const KEY: u8 = 3;
}

/// Packs and unpacks the batches of one record type.
#[derive(Debug, Clone, Copy)]
pub struct Packing {
    /// Empties a batch, appends its packets to a list, and returns how many records it had.
    pub pack: fn(&mut Batch, &mut Vec<Vec<u8>>) -> Result<usize>,
    /// Fills an empty batch from one packet.
    pub unpack: fn(&[u8], &mut Batch) -> Result<()>,
    /// Fails if the type alone shows that its records would not arrive as they are.
    pub check: fn() -> Result<()>,
}

impl Packing {
    /// For records of type `T`.
    pub fn of<T: Record>() -> Self {
        Self {
            pack: |batch, packets| {
                let writer = ReadBack::<T>::new();
                TimeFormat::cheapest(writer.is_plain(), &mut || pack(batch, writer, packets))
            },
            unpack: unpack::<T>,
            check: || Traced::of::<T>().asymmetry.clone().map_or(Ok(()), |flaw| Err(flaw.into())),
        }
    }
}

fn pack<T: Record>(
    batch: &mut Batch,
    writer: ReadBack<T>,
    packets: &mut Vec<Vec<u8>>,
) -> Result<usize> {
    let (mut packet, mut records) = (Packet::default(), 0);
    let mut keys = std::mem::take(&mut batch.keys).into_iter();
    loop {
        while let Some(mark) = batch.take_mark() {
            packet.mark(mark)?;
        }
        let chunk = batch.take::<T>(batch.ready());
        if chunk.len() == 0 {
            packets.push(packet.encoder.into_bytes());
            return Ok(records);
        }
        for (index, record) in chunk.records.iter().enumerate() {
            if packet.encoder.size() >= PACKET_BYTES {
                packets.push(std::mem::take(&mut packet).encoder.into_bytes());
            }
            if let Some(key) = keys.next() {
                packet.encoder.write(&tag::KEY)?;
                packet.encoder.write(&key)?;
            }
            packet.write_tag(chunk.times.get(index).copied())?;
            writer.write(&mut packet.encoder, record)?;
        }
        records += chunk.len();
        chunk.clear();
    }
}

#[derive(Default)]
struct Packet {
    encoder: Encoder,
    last_millis: i64,
}

impl Packet {
    #[inline]
    fn write_tag(&mut self, time: Option<Timestamp>) -> Result<()> {
        let Some(time) = time else { return Ok(self.encoder.write(&tag::RECORD)?) };
        let last = std::mem::replace(&mut self.last_millis, time.as_millis());
        self.encoder.write(&tag::TIMED_RECORD)?;
        Ok(self.encoder.write(&time.as_millis().wrapping_sub(last))?)
    }

    fn mark(&mut self, mark: Mark) -> Result<()> {
        self.encoder.write(&tag::MARK)?;
        Ok(self.encoder.write(&mark)?)
    }
}

fn unpack<T: Record>(packet: &[u8], batch: &mut Batch) -> Result<()> {
    let (mut chunk, mut marks) = (Chunk::<T>::default(), Marks::new());
    // Loading nothing takes the allocations out of the batch.
    batch.load(&mut chunk, &mut marks);
    let (mut decoder, mut millis, mut keys) = (Decoder::new(packet), 0_i64, Vec::new());
    while !decoder.is_at_end() {
        match decoder.read()? {
            kind @ (tag::RECORD | tag::TIMED_RECORD) => {
                if kind == tag::TIMED_RECORD {
                    millis = millis.wrapping_add(decoder.read()?);
                    chunk.times.push(Timestamp::from_millis(millis));
                }
                chunk.records.push(decoder.read()?);
            }
            tag::MARK => marks.push((chunk.len(), decoder.read()?)),
            tag::KEY => keys.push(decoder.read()?),
            _ => return Err("its type reads less than it writes".into()),
        }
    }
    batch.load(&mut chunk, &mut marks);
    batch.keys = keys;
    Ok(())
}
