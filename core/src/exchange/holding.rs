//! The records of a blocking data set, for a runtime that sorts and spills them without knowing their type.

use std::collections::VecDeque;

use super::Batch;
use crate::codec::{Decoder, Encoder};
use crate::schema::{ReadBack, Traced};
use crate::spill::heap_of;
use crate::time::TimeFormat;
use crate::{Record, Result, Timestamp};

/// One record in so many is measured, and stands for the others.
const MEASURED_EVERY: usize = 16;

/// How the records of one type are held.
#[derive(Debug, Clone, Copy)]
pub struct Holding {
    /// Makes an empty list of them.
    pub new: fn() -> Box<dyn HeldRecords>,
    /// Adds to a batch the record that was [encoded](HeldRecords::encode) as these bytes with these names.
    pub decode: fn(&[u8], &[&'static str], Timestamp, &mut Batch) -> Result<()>,
    /// How they cross to another process.
    #[cfg(feature = "packing")]
    pub packing: super::Packing,
}

impl Holding {
    /// For records of type `T`.
    pub fn of<T: Record>() -> Self {
        Self {
            new: || {
                let encoder = Encoder::with_dictionary(Vec::new());
                Box::new(Typed::<T> { records: VecDeque::new(), encoder, checks: ReadBack::new() })
            },
            decode: |bytes, names, time, batch| {
                batch.push::<T>(time, Decoder::with_names(bytes, names).read()?);
                Ok(())
            },
            #[cfg(feature = "packing")]
            packing: super::Packing::of::<T>(),
        }
    }
}

/// A list of records as they are.
pub trait HeldRecords: Send {
    /// Empties `batch`, appends the time of each record to `times`, and returns about how many bytes they take.
    fn append(&mut self, batch: &mut Batch, times: &mut Vec<Timestamp>) -> usize;

    /// Why its records would not come back from bytes as they are, if their type shows that.
    fn why_not_encodable(&self) -> Option<String>;

    /// Drops its records, and hands `each` the bytes of every one.
    fn encode(&mut self, each: &mut dyn FnMut(&[u8])) -> Result<()>;

    /// The names of fields and variants that those bytes have only by their numbers.
    fn names(&self) -> Vec<&'static str>;

    /// Puts its records into the `order` of these indexes.
    fn arrange(&mut self, order: &[usize]);

    /// Moves its first record to the end of `batch`.
    fn pop_into(&mut self, time: Timestamp, batch: &mut Batch);
}

struct Typed<T> {
    /// Each is `Some`, except while they are being arranged.
    records: VecDeque<Option<T>>,
    encoder: Encoder,
    checks: ReadBack<T>,
}

impl<T: Record> HeldRecords for Typed<T> {
    fn append(&mut self, batch: &mut Batch, times: &mut Vec<Timestamp>) -> usize {
        let mut bytes = 0;
        loop {
            while batch.take_mark().is_some() {}
            let count @ 1.. = batch.ready() else { return bytes };
            let chunk = batch.take::<T>(count);
            let owned: usize = chunk.records.iter().step_by(MEASURED_EVERY).map(heap_of).sum();
            bytes += count * (size_of::<Option<T>>() + owned / count.div_ceil(MEASURED_EVERY));
            chunk.times.resize(count, Timestamp::MIN);
            times.append(&mut chunk.times);
            self.records.extend(chunk.records.drain(..).map(Some));
        }
    }

    fn why_not_encodable(&self) -> Option<String> {
        Traced::of::<T>().why_not_encodable()
    }

    fn encode(&mut self, each: &mut dyn FnMut(&[u8])) -> Result<()> {
        let Self { records, encoder, checks } = self;
        let mut records = std::mem::take(records);
        let mut encode = || {
            while let Some(Some(record)) = records.pop_front() {
                encoder.clear();
                checks.write(encoder, &record)?;
                each(encoder.as_bytes());
            }
            Ok(())
        };
        TimeFormat::cheapest(checks.is_plain(), &mut encode)
    }

    fn names(&self) -> Vec<&'static str> {
        self.encoder.numbered_names()
    }

    fn arrange(&mut self, order: &[usize]) {
        self.records = order.iter().map(|&index| self.records[index].take()).collect();
    }

    fn pop_into(&mut self, time: Timestamp, batch: &mut Batch) {
        if let Some(Some(record)) = self.records.pop_front() {
            batch.push(time, record);
        }
    }
}
