//! The memory and the scratch space of keyed state.

mod buffer;
mod scratch;
mod tree;

use std::path::Path;
use std::sync::{Arc, LazyLock};

use chainfuse_core::Error;
use chainfuse_core::spill::{Budget, Spill};
use sysinfo::{MemoryRefreshKind, System};

use self::scratch::Scratch;
pub use self::scratch::folder_failure;
use self::tree::Trees;

/// The budget that all jobs of this process share unless they are given one.
static DEFAULT_BUDGET: LazyLock<Arc<Budget>> = LazyLock::new(|| {
    let mut system = System::new();
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    let memory = match system.total_memory() {
        // Where the system does not tell, state stays in memory.
        0 => u64::MAX,
        machine => system.cgroup_limits().map_or(machine, |container| container.total_memory),
    };
    budget(memory / 2)
});

fn budget(bytes: u64) -> Arc<Budget> {
    Arc::new(Budget::new(bytes.try_into().unwrap_or(usize::MAX)))
}

/// So many bytes of `memory`, and scratch space in `folder`. Both have defaults.
pub fn open(memory: Option<u64>, folder: Option<&Path>) -> Result<Spill, Error> {
    let budget = memory.map_or_else(|| Arc::clone(&DEFAULT_BUDGET), budget);
    let scratch = Scratch::open(folder).map_err(Error::setup)?;
    Ok(Spill { disk: Arc::new(Trees::new(scratch, &budget)), budget })
}
