//! Records as their bare numbers and texts, which is many times faster than the [`codec`](crate::codec).
//!
//! Such bytes mean something only if a type reads by the very calls by which it writes, and serde does not promise that.
//! So the first record that is written by some *trail* of calls is read back, and has to leave the same trail.
//! Lists, maps and enums would have too many trails, and are left to the codec.

mod read;
mod write;

use std::fmt::Display;

use serde::{de, ser};

use self::read::Reader;
use self::write::Writer;
use crate::Record;

/// Each `Option` can double the trails of a type. One that has more than this is left to the codec.
const MOST_TRAILS: usize = 64;

/// A record that cannot go flat.
#[derive(Debug, thiserror::Error)]
#[error("its type does not read what it has written")]
pub struct Unfit;

impl ser::Error for Unfit {
    fn custom<T: Display>(_: T) -> Self {
        Self
    }
}

impl de::Error for Unfit {
    fn custom<T: Display>(_: T) -> Self {
        Self
    }
}

type Name = &'static str;

/// Is told the names of the types and fields that a record goes through.
trait Trail {
    fn note(&mut self, name: Name);
}

impl Trail for () {
    #[inline(always)]
    fn note(&mut self, _: Name) {}
}

impl Trail for Vec<Name> {
    fn note(&mut self, name: Name) {
        self.push(name);
    }
}

/// A hash of a trail. It takes each name by its address, so one trail may have several.
#[derive(Default, Clone, Copy, PartialEq)]
struct Fingerprint(u64);

impl Trail for Fingerprint {
    #[inline(always)]
    fn note(&mut self, name: Name) {
        const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;
        let place = name.as_ptr().addr() as u64 ^ (name.len() as u64).rotate_right(16);
        self.0 = (self.0.rotate_left(29) ^ place).wrapping_mul(MIXER);
    }
}

/// Writes the records of one type, which has to be [plain](crate::schema::Traced::is_plain).
#[derive(Default)]
pub struct Flattener {
    /// The trails that have been read back.
    proven: Vec<Fingerprint>,
}

impl Flattener {
    /// Appends `records` to `bytes` until those exceed the `limit`, and returns how many. It stops short of one that is unfit.
    pub fn write<T: Record>(&mut self, records: &[T], bytes: &mut Vec<u8>, limit: usize) -> usize {
        for (count, record) in records.iter().enumerate() {
            let (start, mut trail) = (bytes.len(), Fingerprint::default());
            let is_fit = start <= limit
                && record.serialize(&mut Writer::new(bytes, &mut trail)).is_ok()
                && (self.proven.contains(&trail) || self.prove(record, &bytes[start..], trail));
            if !is_fit {
                bytes.truncate(start);
                return count;
            }
            if start == 0 {
                bytes.reserve(limit.min(bytes.len().saturating_mul(records.len())));
            }
        }
        records.len()
    }

    #[cold]
    fn prove<T: Record>(&mut self, record: &T, sent: &[u8], trail: Fingerprint) -> bool {
        let is_proven =
            self.proven.len() < MOST_TRAILS && reads_back(record, sent).unwrap_or(false);
        self.proven.extend(is_proven.then_some(trail));
        is_proven
    }
}

fn reads_back<T: Record>(record: &T, sent: &[u8]) -> Result<bool, Unfit> {
    let write = |record: &T| {
        let (mut bytes, mut trail) = (Vec::new(), Vec::new());
        record.serialize(&mut Writer::new(&mut bytes, &mut trail))?;
        Ok::<_, Unfit>((bytes, trail))
    };
    let written = write(record)?;
    let mut reader = Reader { bytes: &written.0, trail: Vec::new() };
    let copy = T::deserialize(&mut reader)?;
    Ok(written.0 == sent && reader.trail == written.1 && write(&copy)? == written)
}

/// Moves `count` records from the front of `bytes` to `records`.
pub fn read<T: Record>(bytes: &mut &[u8], count: usize, records: &mut Vec<T>) -> Result<(), Unfit> {
    let mut reader = Reader { bytes, trail: () };
    records.reserve(count);
    for _ in 0..count {
        records.push(T::deserialize(&mut reader)?);
    }
    *bytes = reader.bytes;
    Ok(())
}
