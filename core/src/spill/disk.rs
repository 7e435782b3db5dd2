//! What keyed state asks of a local disk. The runtime provides it.

use std::fmt::Debug;
use std::path::Path;

use bytes::Bytes;

use crate::Result;
use crate::snapshot::RowStream;

/// Scratch space, of which nothing is needed after the run.
pub trait Disk: Debug + Send + Sync {
    /// An empty store. Its files go once it and its streams have been dropped.
    fn create(&self, access: Access) -> Box<dyn SortedStore>;

    /// An empty folder, which goes when it is dropped.
    fn folder(&self) -> Result<ScratchFolder>;
}

/// A local folder that only this user can read, and that is cleared after a crash.
pub type ScratchFolder = Box<dyn AsRef<Path> + Send + Sync>;

/// How a store will be read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Mostly a key at a time.
    Random,
    /// Only in the order of its keys.
    Sequential,
}

/// An ordered map of bytes. It holds only a bounded part of itself in memory.
pub trait SortedStore: Send {
    /// The value under `key`.
    fn get(&self, key: &[u8]) -> Result<Option<Bytes>>;

    /// Puts `value` under `key`.
    fn insert(&mut self, key: &[u8], value: &[u8]) -> Result<()>;

    /// Removes any value under `key`.
    fn remove(&mut self, key: &[u8]) -> Result<()>;

    /// Hears that no key before `key` will be read again, unless one is written first.
    fn release_before(&mut self, key: &[u8]);

    /// The keys from `start` on, with their values as they are now. Later changes do not show.
    fn scan(&mut self, start: &[u8]) -> RowStream;
}
