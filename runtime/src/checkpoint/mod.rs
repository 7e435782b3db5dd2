//! Checkpoints: their file format, their storage, and the matching of stored state to operators.

mod archive;
mod claims;
mod format;
mod receipt;
mod storage;

pub(crate) use archive::{Archive, Lineage, Undecodable};
pub(crate) use claims::Claims;
pub use claims::{Fate, StateFate, help_for_losses};
pub use format::Checkpoint;
pub(crate) use format::DecodeError;
pub(crate) use receipt::Receipt;
pub use storage::{Folder, Storage};
