//! Checkpoints: what they hold, where they are kept, and whose their state is.

mod archive;
mod claims;
mod format;
mod receipt;
mod storage;

use std::fmt;
use std::path::Path;

use chainfuse_core::location;
use chainfuse_core::snapshot::StoredOperator;
use chainfuse_core::{BoxError, Error, ErrorKind};

pub(crate) use archive::{Archive, Lineage, Undecodable};
pub(crate) use claims::Claims;
pub use claims::{Fate, StateFate};
pub(crate) use receipt::Receipt;
pub use storage::{Folder, Storage};

/// The state of a whole job at one barrier. A savepoint is the same, kept elsewhere.
#[derive(Clone)]
pub struct Checkpoint {
    pub(crate) job: String,
    /// Random, so that a copy is known wherever it has been moved.
    pub(crate) id: u32,
    /// The `id` of the savepoint that this line of checkpoints was started from.
    pub(crate) origin: Option<u32>,
    /// Whether every source had read all its input.
    pub(crate) finished: bool,
    pub(crate) operators: Vec<StoredOperator>,
}

impl Checkpoint {
    pub(crate) fn new(job: &str, operators: Vec<StoredOperator>) -> Self {
        Self {
            job: job.to_owned(),
            id: fastrand::u32(..),
            origin: None,
            finished: false,
            operators,
        }
    }

    /// Reads the checkpoint file at `path`, or the newest in the folder there.
    ///
    /// One that is damaged, or has a newer format, is an error that names it.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = &location::resolve(path.as_ref());
        location::require_local("read", path).map_err(failure)?;
        if !path.is_dir() {
            let bytes = std::fs::read(path)
                .map_err(|error| failure(format!("cannot read {}: {error}", path.display())))?;
            let mut checkpoint = Self::decode(bytes.into())
                .map_err(|problem| failure(format!("{} {problem}", path.display())))?;
            if let Some((folder, name)) = path.parent().zip(path.file_name()) {
                Receipt::look_up(&Folder::new(folder), &name.to_string_lossy(), &mut checkpoint);
            }
            return Ok(checkpoint);
        }
        let newest = archive::newest(&Folder::new(path))?.map(|(_, checkpoint)| checkpoint);
        newest
            .ok_or_else(|| failure(format!("{} holds no savepoint or checkpoint", path.display())))
    }

    #[doc(hidden)]
    pub fn operators(&self) -> &[StoredOperator] {
        &self.operators
    }
}

impl fmt::Debug for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Checkpoint").field("job", &self.job).finish_non_exhaustive()
    }
}

fn failure(cause: impl Into<BoxError>) -> Error {
    Error::new(ErrorKind::Checkpoint, cause)
}
