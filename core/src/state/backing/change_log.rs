//! The rows that have changed since the last checkpoint.

use std::iter;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

use crate::Result;
use crate::snapshot::row::take_counted;
use crate::snapshot::{EncodedRow, RowSource, RowStream, newest_rows};
use crate::spill::{Access, Disk, SortedStore};

/// A smaller buffer is not worth a store on disk, and a larger one would overflow its offsets.
const SMALLEST_BUFFER: usize = 256 << 10;
const LARGEST_BUFFER: usize = 1 << 31;

/// Takes rows in any order, and gives back the last for each key. What its buffer cannot hold goes to disk.
///
/// The subtask only appends. The thread that writes the checkpoint does the sorting.
#[derive(Default)]
pub(super) struct ChangeLog {
    buffer: Buffer,
    overflow: Option<Box<dyn SortedStore>>,
    /// How many rows it has taken.
    pub rows: usize,
}

#[derive(Default)]
struct Buffer {
    bytes: Vec<u8>,
    /// For each row, the first twelve bytes of its key and then its offset. Sorting these orders most rows.
    index: Vec<u128>,
}

impl ChangeLog {
    /// Adds a row, or with no `entries` a tombstone. It keeps about `memory` bytes at most.
    #[inline]
    pub fn put(
        &mut self,
        key: &[u8],
        entries: &[u8],
        memory: usize,
        disk: &dyn Disk,
    ) -> Result<()> {
        let Buffer { bytes, index } = &mut self.buffer;
        let (mut prefix, length) = ([0; 16], key.len().min(12));
        prefix[..length].copy_from_slice(&key[..length]);
        index.push(u128::from_be_bytes(prefix) | bytes.len() as u128);
        EncodedRow::append(bytes, key, entries);
        self.rows += 1;
        let size = bytes.len() + size_of_val(&**index);
        if size > memory.clamp(SMALLEST_BUFFER, LARGEST_BUFFER) { self.flush(disk) } else { Ok(()) }
    }

    #[cold]
    fn flush(&mut self, disk: &dyn Disk) -> Result<()> {
        let overflow = self.overflow.get_or_insert_with(|| disk.create(Access::Sequential));
        let mut rows = std::mem::take(&mut self.buffer).into_sorted();
        rows.try_for_each(|row| row.and_then(|row| overflow.insert(&row.key, &row.entries)))
    }

    /// Its rows, and those of `older` whose keys it lacks, from the key `start` on.
    pub fn into_source(self, start: Vec<u8>, older: Option<RowStream>) -> Arc<dyn RowSource> {
        let overflow = self.overflow.map(|mut overflow| overflow.scan(&start));
        let recent = iter::once(self.buffer).flat_map(Buffer::into_sorted);
        let recent = recent.skip_while(move |row| row.as_ref().is_ok_and(|row| *row.key < *start));
        let streams = [Some(Box::new(recent) as RowStream), overflow, older];
        Arc::new(Saved(Mutex::new(Some(streams.into_iter().flatten().collect()))))
    }
}

impl Buffer {
    fn into_sorted(self) -> impl Iterator<Item = Result<EncodedRow>> {
        let (bytes, mut index) = (Bytes::from(self.bytes), self.index);
        let offset = |entry: u128| (entry & u128::from(u32::MAX)) as usize;
        let key = |entry| take_counted(&mut &bytes[offset(entry)..]).ok();
        let is_tie = |a: &u128, b: &u128| a >> 32 == b >> 32;
        index.sort_unstable();
        for tied in index.chunk_by_mut(is_tie).filter(|tied| tied.len() > 1) {
            tied.sort_unstable_by_key(|&entry| (key(entry), std::cmp::Reverse(entry)));
        }
        index.dedup_by(|older, newer| is_tie(older, newer) && key(*older) == key(*newer));
        index.into_iter().map(move |entry| Ok(EncodedRow::take(&mut bytes.slice(offset(entry)..))?))
    }
}

/// What a subtask has saved at a barrier, newest first.
#[derive(derive_more::Debug)]
#[debug("Saved")]
struct Saved(Mutex<Option<Vec<RowStream>>>);

impl RowSource for Saved {
    fn open(&self) -> RowStream {
        newest_rows(self.0.lock().take().expect("saved rows are stored once"))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[derive(Debug)]
    struct NoDisk;

    impl Disk for NoDisk {
        fn create(&self, _: Access) -> Box<dyn SortedStore> {
            unreachable!("the buffer is large enough")
        }

        fn folder(&self) -> Result<crate::spill::ScratchFolder> {
            Err("a log needs no folder".into())
        }
    }

    #[test]
    fn the_last_row_of_each_key_comes_back_in_order() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut log, mut model) = (ChangeLog::default(), BTreeMap::new());
            for step in 0..200 {
                let mut key = vec![0; random.usize(9..13)];
                key.extend(iter::repeat_with(|| random.u8(..2)).take(step % 4));
                let entries = vec![random.u8(..); random.usize(..3)];
                log.put(&key, &entries, 0, &NoDisk).unwrap();
                model.insert(key, entries);
            }
            let start = vec![0; random.usize(..14)];
            let rows = log.into_source(start.clone(), None).open().map(Result::unwrap);
            let rows: Vec<_> = rows.map(|row| (row.key.to_vec(), row.entries.to_vec())).collect();
            assert_eq!(rows, Vec::from_iter(model.split_off(&start)), "seed {seed}");
        }
    }
}
