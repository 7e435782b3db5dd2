//! The memory that a run gives its keyed state, and the disk that takes the rest.

mod budget;
mod disk;
mod footprint;

use std::sync::Arc;

pub use budget::{Budget, Lease};
pub use disk::{Access, Disk, ScratchFolder, SortedStore};
pub(crate) use footprint::{heap_of, heap_of_all};

/// How much memory keyed state may take, and where the rest goes.
#[derive(Debug, Clone)]
pub struct Spill {
    /// The memory.
    pub budget: Arc<Budget>,
    /// The place for the rest.
    pub disk: Arc<dyn Disk>,
}
