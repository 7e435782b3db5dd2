//! Lock files, which tell a later run that a dead writer's unpublished files can be removed.
//!
//! A writer holds a lock file for as long as it has files on disk and no checkpoint refers to any.
//! If the process dies, the system releases the lock and the file stays. Unpublished files without
//! a lock file may belong to a checkpoint, so only a run that continues their job removes them.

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
    /// `None` if the file cannot be created or locked. What a crash then leaves behind is never
    /// taken for abandoned.
    pub fn acquire(path: PathBuf) -> Option<Self> {
        let file = File::create_new(&path).ok()?;
        // This blocks only while another run is probing the lock.
        file.lock().inspect_err(|_| _ = fs::remove_file(&path)).ok()?;
        Some(Self { path, _held: file })
    }

    /// Removes the file durably, and only then unlocks it.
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

/// Whether the writer of the lock file at `path` is alive. `None` if the writer has released the
/// lock, or if it cannot be tested.
pub fn probe(path: &Path) -> Option<Liveness> {
    // Shared, so that two runs which probe at once do not take each other for the writer.
    match File::open(path).ok()?.try_lock_shared() {
        Ok(()) => path.exists().then_some(Liveness::Dead),
        Err(TryLockError::WouldBlock) => Some(Liveness::Alive),
        Err(TryLockError::Error(_)) => None,
    }
}
