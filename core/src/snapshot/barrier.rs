//! The two moments that sinks are told of: taking a checkpoint, and continuing from one.

use crate::Timestamp;

/// The cut between the records that a checkpoint covers and those that it does not.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Barrier {
    #[doc(hidden)]
    pub number: u64,
    /// False at the end of a run that stores nothing, where only sinks have work to do.
    #[doc(hidden)]
    pub stores: bool,
    #[doc(hidden)]
    pub last: bool,
    /// Whether all state has to be written, since earlier checkpoints cannot be built on.
    #[doc(hidden)]
    pub whole: bool,
}

impl Barrier {
    /// Whether the job ends or stops here, so that no record follows.
    pub fn is_last(self) -> bool {
        self.last
    }

    /// Whether a checkpoint or a savepoint is taken here, from which a later run may continue.
    pub fn is_stored(self) -> bool {
        self.stores
    }
}

/// A checkpoint or a savepoint that an operator continues from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RestorePoint {
    pub(super) is_committed: bool,
    pub(super) author: Option<SinkRun>,
}

/// Which run of an exactly-once sink has saved some state, and when.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct SinkRun {
    /// The processing time of the snapshot.
    pub time: Timestamp,
    /// The sink's [identity](crate::Setup::identity) then.
    pub identity: u64,
}

impl RestorePoint {
    /// Whether every sink is known to have committed the output in it, as after a clean stop.
    /// Otherwise all, some or none of that may have been committed. A cluster keeps no record of it.
    pub fn is_committed(self) -> bool {
        self.is_committed
    }

    /// For an exactly-once sink, its [identity](crate::Setup::identity) in the run that took
    /// it, and the time at which that was. The first release recorded neither.
    pub fn taken_by(self) -> Option<(u64, Timestamp)> {
        self.author.map(|author| (author.identity, author.time))
    }
}
