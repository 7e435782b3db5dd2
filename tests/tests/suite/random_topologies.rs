//! Seeded random jobs, against their models.

use chainfuse::plan::explain;
use chainfuse::prelude::*;
use chainfuse_tests::topologies::{Crossings, describe};

use crate::support::{at, job, run, sorted};

/// Runs one topology, checks it against the model and `explain`, and returns its output.
fn check(seed: u64, parallelism: usize, chaining: bool, random_hints: bool) -> Vec<(usize, u64)> {
    let (all, crossings, mut expected) = (collect(), Crossings::default(), Vec::new());
    let job = job(|env| {
        let end = |stream: BoxStream<_>| _ = stream.sink(all.clone());
        expected = describe(env, (seed, parallelism, random_hints), &crossings, end);
    });
    let config = at(parallelism).chaining(chaining).batch_size(1 + parallelism % 3);
    let explanation = explain(&job.plan(&config).unwrap());
    run(job, config).unwrap();

    let context = format!("seed {seed}, parallelism {parallelism}\n{explanation}");
    assert_eq!(sorted(all.take()), expected, "{context}");
    let crossings = crossings.lock().unwrap();
    assert!(!crossings.is_empty());
    for (from, to, same_thread) in crossings.iter() {
        let is_edge = |line: &str| {
            line.starts_with(&format!("#{from} ")) && line.contains(&format!("-> #{to} "))
        };
        let says =
            |verdict| explanation.lines().any(|line| is_edge(line) && line.contains(verdict));
        let mut edges = explanation.split("\n\n").filter(|edge| edge.lines().take(1).any(is_edge));
        if edges.any(|edge| edge.contains("share threads")) {
            assert!(*same_thread || parallelism > 1 || random_hints, "#{from} -> #{to}; {context}");
            continue;
        }
        let (verdict, opposite) =
            if *same_thread { (": fused", ": cut") } else { (": cut", ": fused") };
        assert!(says(verdict) && !says(opposite), "#{from} -> #{to} was{verdict}; {context}");
    }
    expected
}

#[test]
fn output_is_the_same_however_a_job_is_chained_and_explain_tells_which_edges_have_no_channel() {
    for seed in 0..40 {
        let reference = check(seed, 1, true, false);
        for parallelism in 1..=4 {
            for (chaining, random_hints) in [(true, false), (false, false), (true, true)] {
                assert_eq!(
                    check(seed, parallelism, chaining, random_hints),
                    reference,
                    "seed {seed}"
                );
            }
        }
    }
}

#[test]
fn diamonds_and_self_unions_do_not_deadlock_when_every_channel_is_full() {
    for parallelism in 1..=4 {
        let job = job(|env| {
            let numbers = env.source(crate::support::numbers(2000)).boxed();
            let long = numbers
                .clone()
                .rebalance()
                .flat_map(|n| [n; 4])
                .broadcast()
                .filter(|_| true)
                .parallelism(2);
            numbers.clone().union(numbers).union(long).key_by(|n| n).for_each(drop);
        });
        assert_eq!(
            run(job, at(parallelism).batch_size(1)).unwrap().records_out,
            2000 * (2 + 4 * 2)
        );
    }
}
