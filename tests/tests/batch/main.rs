//! Batch mode.

mod backfill;
mod cli;
mod jobs;
mod keys;
mod stages;
#[allow(dead_code, reason = "the suite uses the rest")]
#[path = "../suite/support.rs"]
mod support;

use chainfuse::prelude::*;

fn batch(parallelism: usize) -> Config {
    support::at(parallelism).mode(Mode::Batch)
}

/// Fused and cut, alone and in parallel, in memory and on disk.
fn configs() -> impl Iterator<Item = Config> {
    support::configs()
        .zip([u64::MAX, 0, 0, u64::MAX])
        .map(|(it, memory)| it.mode(Mode::Batch).state_memory(memory))
}
