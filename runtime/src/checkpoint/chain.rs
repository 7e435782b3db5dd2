//! The runs that make up the large keyed state of one subtask: a base, and the deltas of later checkpoints.

use std::any::Any;
use std::sync::Arc;

use chainfuse_core::Timestamp;
use chainfuse_core::snapshot::{
    EncodedRow, RowSource, RowStream, SubtaskRows, namespace_prefix, newest_rows,
};

use super::Storage;
use super::run::Run;

/// Deltas are merged with an older one once they are this many times its size. So a row is written again each
/// time that its run has grown fourfold, and a chain has about three runs for each such step.
const GROWTH: u64 = 3;

/// Runs in one storage, newest first. A key has the row of the first that has one.
#[derive(Debug, Clone)]
pub struct Chain {
    pub storage: Arc<dyn Storage>,
    pub runs: Vec<Run>,
}

impl Chain {
    /// The chain of `rows`, if they have been stored.
    pub fn of(rows: &SubtaskRows) -> Option<&Self> {
        (&*rows.source as &dyn Any).downcast_ref()
    }

    /// The rows of the newest `count` runs. Tombstones are left out if no older run remains for them to hide a row in.
    pub fn read(&self, count: usize) -> RowStream {
        let read = |run: &Run| -> RowStream {
            let rows = run.read(&self.storage);
            let Some(floor) = run.floor.map(Timestamp::from_millis).map(namespace_prefix) else {
                return rows;
            };
            Box::new(rows.skip_while(move |row| row.as_ref().is_ok_and(|row| *row.key < floor[..])))
        };
        let rows = newest_rows(self.runs[..count].iter().map(read).collect());
        if count < self.runs.len() { rows } else { without_tombstones(rows) }
    }

    /// How many of the newest `free` runs are due to be merged, if any are. All are once the deltas are as large as the
    /// base, so a chain takes at most about twice the space of its rows.
    pub fn due_for_merging(&self, free: usize) -> Option<usize> {
        let (mut newer, mut due) = (0, None);
        for (index, run) in self.runs[..free].iter().enumerate() {
            let growth = if index + 1 == self.runs.len() { 1 } else { GROWTH };
            if newer > 0 && newer >= growth * run.bytes() {
                due = Some(index + 1);
            }
            newer += run.bytes();
        }
        due
    }

    /// Puts `merged` in the place of the runs that it was made `from`, if the chain still has them.
    pub fn replace(&mut self, from: &[Run], mut merged: Run) {
        let is_them =
            |runs: &[Run]| runs.iter().map(|run| &run.id).eq(from.iter().map(|run| &run.id));
        if let Some(first) = self.runs.windows(from.len()).position(is_them) {
            merged.floor = self.runs[first].floor;
            self.runs
                .splice(first..first + from.len(), (!merged.files.is_empty()).then_some(merged));
        }
    }
}

impl RowSource for Chain {
    fn open(&self) -> RowStream {
        self.read(self.runs.len())
    }
}

pub fn without_tombstones(rows: RowStream) -> RowStream {
    Box::new(rows.filter(|row| !row.as_ref().is_ok_and(EncodedRow::is_tombstone)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checkpoint::Folder;
    use crate::checkpoint::run::RunId;

    #[test]
    fn a_chain_stays_short_and_a_row_is_written_again_only_a_few_times() {
        for seed in 0..20 {
            let mut random = fastrand::Rng::with_seed(seed);
            let run = |bytes| Run { id: RunId::random(), files: vec![bytes], floor: None };
            let mut chain =
                Chain { storage: Arc::new(Folder::new("unused")), runs: vec![run(1 << 30)] };
            let (mut changed, mut merged) = (0, 0);
            for _ in 0..3000 {
                let delta = random.u64(1 << 19..1 << 21);
                changed += delta;
                chain.runs.insert(0, run(delta));
                if let Some(count) = chain.due_for_merging(chain.runs.len()) {
                    let from = chain.runs[..count].to_vec();
                    let bytes = from.iter().map(Run::bytes).sum();
                    merged += bytes;
                    chain.replace(&from, run(bytes));
                }
                assert!(chain.runs.len() <= 24, "seed {seed}: {}", chain.runs.len());
            }
            assert!(merged <= 7 * changed, "seed {seed}: {merged} for {changed}");
        }
    }
}
