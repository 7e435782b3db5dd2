//! The blocking data sets of batch mode, which are written whole before they are read.
//!
//! Each channel has a [`Partition`], which gathers records and leaves them as sorted *runs*: in memory while the budget
//! allows, and then on disk. The reader [merges](Merge) the runs of all its channels. That is an external merge sort
//! whose first half the writers do, so that a record is written and read once.

mod blocks;
mod merge;
mod partition;
mod run;

use chainfuse_core::Timestamp;

pub use merge::Merge;
pub use partition::{Partition, SealedPartition};
pub use run::Cursor;

/// Where a record comes in its reader's input. Those at one position keep the order in which they were written.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    /// A hash of its key, or 0 on an edge that is not sorted.
    pub key: u64,
    pub time: Timestamp,
}

#[cfg(test)]
mod tests {
    use chainfuse_core::exchange::{Batch, Holding};
    use chainfuse_core::record::Chunk;

    use super::*;

    /// A key, a time, and a text that starts with the number of the record.
    type Row = (u64, i64, String);

    fn read(cursors: Vec<Cursor>) -> Vec<Row> {
        let mut merge = Merge::new(cursors).unwrap();
        let (mut batch, mut rows) = (Batch::default(), Vec::new());
        while let Some((position, _)) = merge.peek() {
            merge.pop(|cursor| cursor.move_to(&mut batch)).unwrap();
            let (time, row): (_, Row) = batch.take(1).drain().next().unwrap();
            assert_eq!((position.time, time.as_millis()), (time, row.1));
            rows.push(row);
        }
        rows
    }

    /// The model is a stable sort of the partitions, one after another.
    #[test]
    fn records_come_back_in_order_from_memory_from_disk_and_from_merged_runs() {
        let folder = tempfile::tempdir().unwrap();
        for (seed, memory) in (0..).zip([u64::MAX, 8 << 20, 1 << 20, 0, u64::MAX, 0]) {
            let (mut random, is_sorted, is_read_again) =
                (fastrand::Rng::with_seed(seed), seed < 4, seed % 2 == 0);
            let spill = crate::spill::open(Some(memory), Some(folder.path())).unwrap();
            let (mut model, mut sealed) = (Vec::new(), Vec::new());
            for batches in [0, 3, 150] {
                let mut partition =
                    Partition::new(Holding::of::<Row>(), is_sorted, is_read_again, &spill);
                for _ in 0..batches {
                    let row = |n| {
                        (
                            random.u64(..50),
                            random.i64(-5..5),
                            format!("{n:<0$}", random.usize(..4000)),
                        )
                    };
                    let records: Vec<Row> = (model.len()..).take(64).map(row).collect();
                    let times = records.iter().map(|it| Timestamp::from_millis(it.1)).collect();
                    let (keys, mut batch) =
                        (records.iter().map(|it| it.0).collect(), Batch::default());
                    model.extend(records.clone());
                    batch.load(&mut Chunk { records, times }, &mut Vec::new());
                    batch.keys = if is_sorted { keys } else { Vec::new() };
                    partition.add(&mut batch, || false).unwrap();
                }
                sealed.push(partition.seal().unwrap());
            }
            if is_sorted {
                model.sort_by_key(|it| (it.0, it.1));
                for _ in 0..=usize::from(is_read_again) {
                    assert!(
                        read(sealed.iter_mut().flat_map(|it| it.open(true)).collect()) == model,
                        "seed {seed}"
                    );
                }
            } else {
                let runs = sealed.iter_mut().flat_map(|it| it.open(false));
                assert!(runs.flat_map(|run| read(vec![run])).eq(model), "seed {seed}");
            }
        }
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
}
