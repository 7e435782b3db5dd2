//! One thread, no framework.

use peers::*;
use rustc_hash::FxHashMap;

#[inline(never)]
fn chain(n: u64) -> u64 {
    use chain::{keep, map};
    // Masks instead of branches: neither the filter nor the flat-map is predictable.
    (0..n).fold(0u64, |sum, i| {
        let x = map::<3>(map::<2>(map::<1>(splitmix(i))));
        let first = keep(&x) as u64;
        let x = map::<4>(x);
        let second = first & x;
        sum.wrapping_add(map::<6>(map::<5>(x & first.wrapping_neg())))
            .wrapping_add(map::<6>(map::<5>(!x & second.wrapping_neg())))
    })
}

#[inline(never)]
fn keyed(n: u64) -> u64 {
    let mut sums = FxHashMap::<u64, u64>::default();
    let mut checksum = 0u64;
    let mut batch = Vec::new();
    // In batches, so that the table's cache misses overlap.
    for start in (0..n).step_by(1024) {
        batch.extend((start..n.min(start + 1024)).map(keyed::record));
        for (key, value) in batch.drain(..) {
            let sum = sums.entry(key).or_default();
            *sum += value;
            checksum = checksum.wrapping_add(keyed::term(key, value, *sum));
        }
    }
    checksum
}

#[inline(never)]
fn words(n: u64, lines: words::Lines) -> u64 {
    let mut counts = words::Counts::default();
    for i in 0..n {
        words::split(words::line(lines, i)).for_each(|word| words::add(&mut counts, word, 1));
    }
    counts.iter().fold(0, |sum, (word, count)| sum.wrapping_add(words::term(word, *count)))
}

#[inline(never)]
fn sliding(n: u64) -> u64 {
    use sliding::*;
    let mut checksum = 0u64;
    let mut emit = |key, end, sum| checksum = checksum.wrapping_add(term(key, end, sum));
    let mut windows = Windows::default();
    let mut pane = new_pane();
    for (key, value, time) in (0..n).map(event) {
        while time >= windows.next_end() {
            windows.push(std::mem::replace(&mut pane, new_pane()), &mut emit);
        }
        *pane.entry(key).or_default() += value;
    }
    windows.push(pane, &mut emit);
    while !windows.is_empty() {
        windows.push(Pane::default(), &mut emit);
    }
    checksum
}

fn main() {
    peers::main(|Job { workload, parallelism, n, .. }| {
        assert_eq!(parallelism, 1, "the loop has one thread");
        match workload {
            Workload::Chain => chain(n),
            Workload::Keyed => keyed(n),
            Workload::Words(lines) => words(n, lines),
            Workload::Sliding => sliding(n),
        }
    })
}
