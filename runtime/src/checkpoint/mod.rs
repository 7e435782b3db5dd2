//! Checkpoints: their file format, their storage, and the matching of stored state to operators.

mod archive;
mod bucket;
mod chain;
mod claims;
pub(crate) mod flink;
mod format;
mod heads;
mod names;
mod open;
mod receipt;
mod run;
mod storage;
mod writer;

use std::path::PathBuf;
use std::sync::Arc;

pub(crate) use archive::{Added, Archive, Lineage, Undecodable};
pub(crate) use claims::Claims;
pub use claims::{Fate, StateFate, help_for_losses};
pub use format::Checkpoint;
pub(crate) use open::{ask_for_choice, names_one};
pub(crate) use receipt::Receipt;
pub use storage::{Folder, Storage};
pub(crate) use writer::{IMPATIENT, Patience, Writer};

/// The folder at `path`, which is local or in object storage.
pub(crate) fn storage_at(path: impl Into<PathBuf>) -> Arc<dyn Storage> {
    let path = path.into();
    if chainfuse_objects::is_object(&path) {
        Arc::new(bucket::BucketFolder::new(path))
    } else {
        Arc::new(Folder::new(path))
    }
}
