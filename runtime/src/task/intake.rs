//! What comes for a task on one blocking channel.

use chainfuse_core::chain::{HeadFactory, Holdings};
use chainfuse_core::exchange::Batch;
use chainfuse_core::plan::{JobEdge, JobVertex};
use chainfuse_core::spill::Spill;
use chainfuse_core::{Error, Program, Result, Timestamp};

use super::host::TaskHost;
use super::replay::{StoredChannel, is_sorted};
use crate::dataset::{Partition, SealedPartition};

/// Keeps the batches of one channel until its reader starts.
pub struct Intake {
    edge: JobEdge,
    holdings: Holdings,
    is_sorted: bool,
    may_be_read_again: bool,
    spill: Spill,
    peak: Option<Timestamp>,
    /// For its records and for its combiner's values, once there are any, with how many.
    partitions: [Option<(Partition, u64)>; 2],
}

/// A channel whose writer has ended.
pub struct SealedIntake {
    edge: JobEdge,
    may_be_read_again: bool,
    peak: Option<Timestamp>,
    partitions: [Option<(SealedPartition, u64)>; 2],
}

impl Intake {
    /// For a channel of `edge` into a subtask of `reader`.
    pub fn new(
        program: &Program,
        (edge, reader): (JobEdge, &JobVertex),
        may_be_read_again: bool,
        spill: &Spill,
    ) -> Result<Self, Error> {
        let HeadFactory::Operator(factory) = program.head(edge.edge.to)? else {
            unreachable!("no edge leads to a source")
        };
        Ok(Self {
            edge,
            holdings: factory.holdings(edge.input),
            is_sorted: is_sorted(&program.topology, reader, &edge),
            may_be_read_again,
            spill: spill.clone(),
            peak: None,
            partitions: [None, None],
        })
    }

    /// Empties `batch`.
    pub fn add(&mut self, batch: &mut Batch, host: &TaskHost) -> Result<()> {
        self.peak = self.peak.max(batch.peak());
        let (records, partials) = self.holdings;
        let holding = partials.filter(|_| batch.is_combined).unwrap_or(records);
        let new =
            || (Partition::new(holding, self.is_sorted, self.may_be_read_again, &self.spill), 0);
        let (partition, count) =
            self.partitions[usize::from(batch.is_combined)].get_or_insert_with(new);
        *count += batch.loaded() as u64;
        partition.add(batch, || host.control.flow().is_err())
    }

    /// Takes no more batches.
    pub fn seal(self) -> Result<SealedIntake> {
        let seal = |it: Option<(Partition, u64)>| {
            it.map(|(it, count)| it.seal().map(|it| (it, count))).transpose()
        };
        let [records, partials] = self.partitions.map(seal);
        Ok(SealedIntake {
            edge: self.edge,
            may_be_read_again: self.may_be_read_again,
            peak: self.peak,
            partitions: [records?, partials?],
        })
    }
}

impl SealedIntake {
    /// What a [`Replay`](super::replay::Replay) reads of it. It counts against the budget until it is dropped.
    pub fn open(&mut self) -> impl Iterator<Item = StoredChannel> {
        self.partitions.iter_mut().zip([false, true]).filter_map(|(partition, is_combined)| {
            let (partition, records) = partition.as_mut()?;
            let cursors = partition.open(self.may_be_read_again);
            Some(StoredChannel {
                edge: self.edge,
                is_combined,
                records: *records,
                peak: self.peak,
                cursors,
            })
        })
    }

    /// Whether it can be opened again.
    pub(crate) fn is_whole(&self) -> bool {
        self.partitions.iter().flatten().all(|(partition, _)| partition.is_whole())
    }
}
