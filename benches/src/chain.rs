//! Eight cheap operators in a row.

use chainfuse::prelude::*;

use crate::{Checksum, share, splitmix};

#[operator]
fn numbers(subtask: Subtask, #[param] records: u64) -> impl Iterator<Item = u64> {
    share(subtask, records).map(splitmix)
}

#[operator]
fn mix<const K: u64>(x: u64) -> u64 {
    let y = x.wrapping_mul(0xD134_2543_DE82_EF95 + 2 * K);
    y ^ (y >> (26 + K))
}

#[operator]
fn three_in_four(x: &u64) -> bool {
    x & 3 != 0
}

#[operator]
fn double_the_odd(x: u64, out: &mut impl Emit<u64>) {
    out.emit(x);
    if x & 1 == 1 {
        out.emit(!x);
    }
}

/// Describes the workload.
pub fn describe(env: &Env, records: u64, checksum: &Checksum) {
    env.source(numbers(records))
        .apply(mix::<1>())
        .apply(mix::<2>())
        .apply(mix::<3>())
        .apply(three_in_four())
        .apply(mix::<4>())
        .apply(double_the_odd())
        .apply(mix::<5>())
        .apply(mix::<6>())
        .sink(checksum.of(|x| x));
}
