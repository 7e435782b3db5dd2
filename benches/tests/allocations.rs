//! The `chain` workload allocates nothing per record. One test, since the count is the process's.

use std::alloc::System;

use chainfuse::prelude::*;
use chainfuse_benches::{Checksum, chain};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

fn allocations(records: u64) -> usize {
    let job =
        Job::build("chain", |env| chain::describe(env, records, &Checksum::default())).unwrap();
    let region = Region::new(ALLOCATOR);
    assert_eq!(job.run(Config::new().parallelism(1)).unwrap().records_in, records);
    region.change().allocations + region.change().reallocations
}

#[test]
fn a_hundred_times_the_records_take_no_more_allocations() {
    let (few, many) = (allocations(20_000), allocations(2_000_000));
    // The slack is for buffers that reach their size in other steps. One per chunk would be 7,800.
    assert!(many < few + 100, "{few} allocations for few records, {many} for many");
}
