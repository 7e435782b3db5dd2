//! Batches as bytes, for an edge that leaves the process.
//!
//! A packet is a run of [`codec`](crate::codec) values: a tag for each record or signal, and then
//! its content. Packets are never stored, so the two ends are always of the same build.

use std::any::Any;

use super::{Batch, Chunk, Marks, Parcel, Signal};
use crate::codec::{Decoder, Encoder};
use crate::schema::{ReadBack, Traced};
use crate::time::TimeFormat;
use crate::{Record, Result, Timestamp};

/// A packet ends with the record that takes it past this size, which bounds what its carriers copy.
const PACKET_BYTES: usize = 1 << 20;

mod tag {
    pub const RECORD: u8 = 0;
    /// The timestamp comes first, as its distance from the one before.
    pub const TIMED_RECORD: u8 = 1;
    pub const WATERMARK: u8 = 2;
    pub const IDLE: u8 = 3;
    pub const ACTIVE: u8 = 4;
    pub const PEAK: u8 = 5;
    pub const SPLIT: u8 = 6;
}

/// Packs and unpacks the batches of one record type.
#[derive(Debug, Clone, Copy)]
pub struct Packing {
    /// Empties a batch, appends its packets to a list, and returns how many records it had.
    pub pack: fn(&mut dyn Batch, &mut Vec<Vec<u8>>) -> Result<usize>,
    /// Makes a batch of one packet, in the memory of an emptied one if there is any.
    pub unpack: Unpack,
    /// Fails if the type alone shows that its records would not arrive as they are.
    pub check: fn() -> Result<()>,
}

type Unpack = fn(&[u8], Option<Box<dyn Batch>>) -> Result<Box<dyn Batch>>;

impl Packing {
    /// For records of type `T`.
    pub fn of<T: Record>() -> Self {
        Self {
            pack: |batch, packets| {
                let writer = ReadBack::<T>::new();
                let mut pack = || pack(batch, &writer, packets);
                // Any other type may take a timestamp that is a number for something else.
                if writer.is_plain() { TimeFormat::numeric().apply(pack) } else { pack() }
            },
            unpack: unpack::<T>,
            check: || Traced::of::<T>().asymmetry.clone().map_or(Ok(()), |flaw| Err(flaw.into())),
        }
    }
}

fn pack<T: Record>(
    batch: &mut dyn Batch,
    writer: &ReadBack<T>,
    packets: &mut Vec<Vec<u8>>,
) -> Result<usize> {
    let parcel: &mut Parcel<T> =
        (batch as &mut dyn Any).downcast_mut().expect("an edge is typed like its input");
    let (mut packet, mut records) = (Packet::default(), 0);
    loop {
        while let Some(signal) = parcel.take_mark() {
            packet.mark(signal)?;
        }
        let chunk = parcel.take(parcel.ready());
        if chunk.len() == 0 {
            packets.push(packet.encoder.into_bytes());
            return Ok(records);
        }
        for (index, record) in chunk.records.iter().enumerate() {
            if packet.encoder.size() >= PACKET_BYTES {
                packets.push(std::mem::take(&mut packet).encoder.into_bytes());
            }
            packet.announce(chunk.times.get(index).copied())?;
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
    fn announce(&mut self, time: Option<Timestamp>) -> Result<()> {
        let Some(time) = time else { return Ok(self.encoder.write(&tag::RECORD)?) };
        let last = std::mem::replace(&mut self.last_millis, time.as_millis());
        self.encoder.write(&tag::TIMED_RECORD)?;
        Ok(self.encoder.write(&time.as_millis().wrapping_sub(last))?)
    }

    fn mark(&mut self, signal: Signal) -> Result<()> {
        match signal {
            Signal::Watermark(time) => {
                self.encoder.write(&tag::WATERMARK)?;
                self.encoder.write(&time.as_millis())?;
            }
            Signal::Idle => self.encoder.write(&tag::IDLE)?,
            Signal::Active => self.encoder.write(&tag::ACTIVE)?,
            Signal::Peak(time) => {
                self.encoder.write(&tag::PEAK)?;
                self.encoder.write(&time.as_millis())?;
            }
            Signal::Split(event) => {
                self.encoder.write(&tag::SPLIT)?;
                self.encoder.write(&event)?;
            }
            _ => unreachable!("only marks travel inside a batch"),
        }
        Ok(())
    }
}

fn unpack<T: Record>(packet: &[u8], spare: Option<Box<dyn Batch>>) -> Result<Box<dyn Batch>> {
    let spare = spare.and_then(|batch| (batch as Box<dyn Any>).downcast().ok());
    let mut parcel: Box<Parcel<T>> = spare.unwrap_or_default();
    let (mut chunk, mut marks) = (Chunk::new(), Marks::new());
    parcel.load(&mut chunk, &mut marks);
    let (mut decoder, mut millis) = (Decoder::new(packet), 0_i64);
    while !decoder.is_at_end() {
        let position = chunk.len();
        match decoder.read()? {
            kind @ (tag::RECORD | tag::TIMED_RECORD) => {
                if kind == tag::TIMED_RECORD {
                    millis = millis.wrapping_add(decoder.read()?);
                    chunk.times.push(Timestamp::from_millis(millis));
                }
                chunk.records.push(decoder.read()?);
            }
            tag::WATERMARK => {
                marks.push((position, Signal::Watermark(Timestamp::from_millis(decoder.read()?))));
            }
            tag::IDLE => marks.push((position, Signal::Idle)),
            tag::ACTIVE => marks.push((position, Signal::Active)),
            tag::PEAK => {
                marks.push((position, Signal::Peak(Timestamp::from_millis(decoder.read()?))));
            }
            tag::SPLIT => marks.push((position, Signal::Split(decoder.read()?))),
            _ => return Err("its type reads less than it writes".into()),
        }
    }
    parcel.load(&mut chunk, &mut marks);
    Ok(parcel)
}
