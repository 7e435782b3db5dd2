//! Batches as bytes, for an edge that leaves the process.
//!
//! A packet has the bytes of any [`flat`] records, a run of [`codec`](crate::codec) values, and the size of the former.
//! The values are tags, each with its content. Packets are never stored, so the two ends are always of the same build.

use serde::Serialize;

use super::Batch;
use super::flat::{self, Flattener};
use crate::codec::{Decoder, Encoder};
use crate::record::Chunk;
use crate::schema::{ReadBack, Traced};
use crate::time::{Marks, TimeFormat};
use crate::{Record, Result, Timestamp};

/// A packet ends with the record that takes it past this size, which bounds what Flink has to copy.
const PACKET_BYTES: usize = 1 << 20;

mod tag {
    pub const RECORD: u8 = 0;
    /// How many of the flat records come next.
    pub const FLAT: u8 = 1;
    pub const MARK: u8 = 2;
    /// The timestamp of a record, as its distance from the one before.
    pub const TIME: u8 = 3;
    /// The hash of a record's key, on a sorted edge.
    pub const KEY: u8 = 4;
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
    let mut flattener = writer.is_plain().then(Flattener::default);
    loop {
        while let Some(mark) = batch.take_mark() {
            packet.write(tag::MARK, &mark)?;
        }
        let chunk = batch.take::<T>(batch.ready());
        if chunk.len() == 0 {
            packets.push(packet.into_bytes());
            return Ok(records);
        }
        let (mut rest, mut times) = (&chunk.records[..], chunk.times.iter());
        while !rest.is_empty() {
            if packet.flat.len() + packet.encoder.size() >= PACKET_BYTES {
                packets.push(std::mem::take(&mut packet).into_bytes());
            }
            let count = packet.write_records(rest, writer, &mut flattener)?;
            times.by_ref().take(count).try_for_each(|&time| packet.write_time(time))?;
            keys.by_ref().take(count).try_for_each(|key| packet.write(tag::KEY, &key))?;
            rest = &rest[count..];
        }
        records += chunk.len();
        chunk.clear();
    }
}

#[derive(Default)]
struct Packet {
    flat: Vec<u8>,
    encoder: Encoder,
    last_millis: i64,
}

impl Packet {
    /// Writes the first of `records`, or as many as go flat, and returns how many. A record that is unfit ends the `flattener`.
    #[inline]
    fn write_records<T: Record>(
        &mut self,
        records: &[T],
        writer: ReadBack<T>,
        flattener: &mut Option<Flattener>,
    ) -> Result<usize> {
        let limit = PACKET_BYTES - self.encoder.size();
        let flatten = |it: &mut Flattener| it.write(records, &mut self.flat, limit);
        if let Some(count @ 1..) = flattener.as_mut().map(flatten) {
            return self.write(tag::FLAT, &count).map(|()| count);
        }
        *flattener = None;
        self.encoder.write(&tag::RECORD)?;
        writer.write(&mut self.encoder, &records[0]).map(|()| 1)
    }

    #[inline]
    fn write_time(&mut self, time: Timestamp) -> Result<()> {
        let last = std::mem::replace(&mut self.last_millis, time.as_millis());
        self.write(tag::TIME, &time.as_millis().wrapping_sub(last))
    }

    #[inline]
    fn write(&mut self, tag: u8, content: &impl Serialize) -> Result<()> {
        self.encoder.write(&tag)?;
        Ok(self.encoder.write(content)?)
    }

    /// The part that has the records is not copied.
    fn into_bytes(self) -> Vec<u8> {
        let (mut bytes, values) = (self.flat, self.encoder.into_bytes());
        let flat_size = bytes.len() as u64;
        if bytes.is_empty() {
            bytes = values;
        } else {
            bytes.extend(values);
        }
        bytes.extend(flat_size.to_le_bytes());
        bytes
    }

    /// The flat records and the values in the `bytes` of a packet.
    fn split(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
        let (rest, &flat_size) = bytes.split_last_chunk()?;
        rest.split_at_checked(u64::from_le_bytes(flat_size).try_into().ok()?)
    }
}

fn unpack<T: Record>(packet: &[u8], batch: &mut Batch) -> Result<()> {
    let (mut chunk, mut marks) = (Chunk::<T>::default(), Marks::new());
    // Loading nothing takes the allocations out of the batch.
    batch.load(&mut chunk, &mut marks);
    let (mut flat, values) = Packet::split(packet).ok_or("its packet is cut short")?;
    let (mut decoder, mut millis, mut keys) = (Decoder::new(values), 0_i64, Vec::new());
    while !decoder.is_at_end() {
        match decoder.read()? {
            tag::RECORD => chunk.records.push(decoder.read()?),
            tag::FLAT => flat::read(&mut flat, decoder.read()?, &mut chunk.records)?,
            tag::TIME => {
                millis = millis.wrapping_add(decoder.read()?);
                chunk.times.push(Timestamp::from_millis(millis));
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
