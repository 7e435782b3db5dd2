//! State as it is stored, apart from any file.
//!
//! An operator declares each of its states as a [`Slot`]. That gives the plan a [`StateSpec`](crate::schema::StateSpec), by
//! which a later build decides whether it can take the state on, and it writes and reads the
//! state's entries. A subtask's entries are [`SubtaskState`] as bytes, a [`StatePart`] for each key group.

mod declared;
mod migration;
mod places;
mod slot;
mod stored;

pub use declared::DeclaredState;
pub(crate) use migration::Migration;
pub use places::Places;
pub(crate) use places::Step;
pub use slot::{Entries, Label, Slot, Snapshot};
pub use stored::{DroppedRecords, StatePart, StoredOperator, SubtaskState};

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

/// The name of the state in which an exactly-once sink keeps the output that it has prepared.
pub const COMMITS: &str = "commits";

/// A checkpoint or a savepoint that an operator continues from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RestorePoint {
    is_committed: bool,
    author: Option<SinkRun>,
}

/// Which run of an exactly-once sink has saved some state, and when.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct SinkRun {
    /// The processing time.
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
