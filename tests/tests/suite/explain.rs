//! What `explain` says.

use chainfuse::plan::explain;
use chainfuse::prelude::*;

use crate::support::{assert_contains, at, job, numbers};

fn explained(config: &Config, body: impl FnOnce(&Env)) -> String {
    explain(&job(body).plan(config).unwrap())
}

#[test]
fn a_cut_lists_every_failed_condition_with_its_values_its_place_and_its_remedy() {
    let line = line!() + 4;
    let text = explained(&at(2).chaining(false).chain_different_max_parallelism(false), |env| {
        let up = env.source(numbers(1)).name("up").disable_chaining().max_parallelism(8).boxed();
        let both = up.clone().union(up).shuffle();
        both.sink(print()).name("down").parallelism(3).slot_sharing_group("out").chain(HEAD);
    });
    let expected = format!(
        "#0 Source: up -> #1 Sink: down: cut (SHUFFLE)
  at {file}:{line}:14
  partitioned at {file}:{}:41
  because chaining is off for the job
    to fuse: remove `chaining = false` or `--no-chaining`
  because `shuffle` lies between them
    to fuse: remove `shuffle`
  because their parallelism differs: 2 and 3
    to fuse: give both the same `parallelism`
  because their slot sharing groups differ: \"default\" and \"out\"
    to fuse: give both the same `slot_sharing_group`
  because `up` has `chain = NEVER`
    to fuse: give `up` `chain = HEAD` or `ALWAYS`
  because `down` has `chain = HEAD`
    to fuse: give `down` `chain = ALWAYS`
  because their maximum parallelism differs: 8 and unset
    to fuse: give both the same `max_parallelism`
  because a `union` lies between them
    to fuse: apply `down` to each stream before the `union`
",
        line - 1,
        file = file!(),
    );
    assert_eq!(text.matches(&expected).count(), 2, "{text}");
}

#[operator]
fn with_side(n: u64, #[side] copies: &mut impl Emit<u64>) -> u64 {
    copies.emit(n);
    n
}

fn doubled(numbers: impl Stream<Item = u64>) -> impl Stream<Item = u64> {
    numbers.map(|n| 2 * n).name("in helper")
}

#[test]
fn only_erased_edges_are_indirect() {
    let text = explained(&at(1), |env| {
        let (main, copy) = (env.source(numbers(1)))
            .branch(|copy| doubled(copy).sink(print()))
            .branch(|copy| _ = copy.sink(print()).name("not returned"))
            .branch(|copy| copy.boxed().sink(print()).name("boxed in branch"))
            .tee();
        copy.sink(print()).name("copy");
        let (main, side) = main.apply(with_side()).split_sides();
        side.sink(print()).name("side");
        main.boxed().sink(print()).name("last");
    });
    let indirect = text.split("\n\n").filter(|edge| edge.contains("indirect call")).map(|edge| {
        let target = edge.split("Sink: ").nth(1).unwrap_or(edge).split(':').next().unwrap();
        (target, edge.rsplit('`').nth(1).unwrap())
    });
    let expected = [
        ("not returned", "branch"),
        ("boxed in branch", "boxed"),
        ("copy", "tee"),
        ("side", "split_sides"),
        ("last", "boxed"),
    ];
    assert_eq!(indirect.collect::<Vec<_>>(), expected, "{text}");
    assert_contains(&text, "#0 Source: numbers -> #1 in helper: fused");
}

#[test]
fn state_under_a_generated_id_is_pointed_out() {
    let text = explained(&at(1), |env| {
        let sums =
            env.source(numbers(1)).key_by(|n| n).reduce(|_, _| {}).name("named").uid("named");
        sums.key_by(|n| n).window(EndOfInput).reduce(|_, _| {}).name("anonymous").sink(print());
    });
    assert_eq!(text.matches("keeps state under a generated id").count(), 1, "{text}");
    assert_contains(text, "#2 anonymous keeps state");
}
