//! Checkpoints: what they hold, where they are kept, and whose their state is.

mod archive;
mod claims;
mod format;
mod receipt;
mod storage;

pub(crate) use archive::{Archive, Lineage, Undecodable};
pub(crate) use claims::Claims;
pub use claims::{Fate, StateFate};
pub use format::Checkpoint;
pub(crate) use receipt::Receipt;
pub use storage::{Folder, Storage};
