//! State as it is stored in a checkpoint, apart from any file.
//!
//! An operator describes each of its states with a [`StateDescriptor`]. That gives the plan a
//! [`DeclaredState`], by which a later build decides whether it can restore the state. It also writes
//! the state's entries to a [`Snapshot`], and reads them from a [`RestoredState`]. In between they are
//! bytes: a [`StatePart`] for each state and key group, in the [`SubtaskState`] of each subtask. Large keyed state
//! travels as [`SubtaskRows`] instead, of which parts are made as they are read.

mod barrier;
mod declared;
mod descriptor;
mod entries;
mod migration;
pub(crate) mod row;
mod rows;
mod stored;
mod value_paths;

pub use barrier::{Barrier, RestorePoint, SinkRun};
pub(crate) use declared::Unstorable;
pub use declared::{DeclaredState, Unique};
pub use descriptor::{StateDescriptor, VersionedName};
pub use entries::{Entries, Snapshot};
pub(crate) use entries::{EntryChecks, EntryWriter, RowWriter};
pub(crate) use migration::Migration;
pub use row::{EncodedRow, RowStream, namespace_prefix, newest_rows};
pub use rows::{Extent, RowLayout, RowSource, SubtaskRows, UnreadableRows};
pub use stored::{DroppedRecords, RestoredState, StatePart, StoredOperator, SubtaskState};
pub(crate) use value_paths::Step;
pub use value_paths::ValuePaths;

/// The name of the state in which an exactly-once sink keeps the output that it has prepared.
pub const COMMITS: &str = "commits";
