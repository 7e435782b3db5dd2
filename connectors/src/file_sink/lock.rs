//! The sign by which a later run knows that unpublished files are of no use to anyone.
//!
//! A writer holds a lock file for as long as it has files on disk and no checkpoint has heard of any.
//! The system releases the lock when the process dies, and the file stays. Files without a lock file
//! may belong to a checkpoint, so only a run that continues their job removes them.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use chainfuse_core::Result;

use super::part::{remove, sync_names};

/// A lock file that this writer holds.
pub struct WriterLock {
    path: PathBuf,
    _held: File,
}

impl WriterLock {
    /// Nothing where files cannot be locked. What a crash leaves there is never taken for abandoned.
    pub fn acquire(path: PathBuf) -> Option<Self> {
        let file = File::create_new(&path).ok()?;
        // It waits only for a run that is probing it.
        file.lock().inspect_err(|_| _ = fs::remove_file(&path)).ok()?;
        Some(Self { path, _held: file })
    }

    /// Removes the file for good, and only then unlocks it.
    pub fn release(self) -> Result<()> {
        remove(&self.path)?;
        self.path.parent().map_or(Ok(()), sync_names)
    }
}

/// What a lock file says of its writer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Liveness {
    Alive,
    Dead,
}

/// Nothing if the lock at `path` has been released, or cannot be tested.
pub fn probe(path: &Path) -> Option<Liveness> {
    // Shared, so that two runs which probe at once do not take each other for the writer.
    match File::open(path).ok()?.try_lock_shared() {
        Ok(()) => path.exists().then_some(Liveness::Dead),
        Err(TryLockError::WouldBlock) => Some(Liveness::Alive),
        Err(TryLockError::Error(_)) => None,
    }
}
