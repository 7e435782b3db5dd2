//! Valid jobs that come close to each rule. They compile without a warning, and they run.

#![deny(warnings)]

use chainfuse::prelude::*;
use chainfuse_ui_tests::*;

fn choice() -> bool {
    std::env::args().count() > 1
}

#[job]
fn one_uid_on_separate_ways(env: &Env) {
    if choice() {
        env.source(numbers()).apply(parse()).discard();
        return;
    }
    match choice() {
        true => env.source(numbers()).apply(parse()).discard(),
        false => clean(env.source(numbers())).discard(),
    }
    let kept = env.source(numbers()).uid("kept").apply(legacy());
    if choice() { kept.apply(plain()).discard() } else { kept.discard() }
}

#[job]
fn one_operator_seen_many_times(env: &Env) {
    let first = clean(env.source(numbers()).uid("in"));
    let (main, copy) = spread(first).apply(legacy()).tee();
    main.branch(|side| side.apply(plain()).for_each(drop)).union(copy).discard();
    _ = env.source(numbers()).uid("parse");
}

#[job]
fn a_helper_under_two_scopes(env: &Env) {
    let parsed = env.source(numbers()).apply(parse());
    let left = env.scope("left", || parsed.apply(parse()));
    let right = env.scope("right", || clean(env.source(numbers())));
    clean_twice(env, left.union(right)).discard();
    for scope in ["a", "b"] {
        env.scope(scope, || {
            let label = scope.to_uppercase();
            labelled(env.source(numbers()), &label).for_each(drop).uid("out");
        });
    }
}

fn labelled(numbers: impl Stream<Item = u64>, label: &str) -> impl Stream<Item = u64> {
    numbers.apply(parse()).name(label)
}

#[job(parallelism = 2)]
fn options_overridden_where_they_are_used(env: &Env) {
    let width = 1 + usize::from(!choice());
    env.source(numbers()).apply(parse()).apply(parse()).uid("again").discard();
    env.source(numbers()).apply(two()).apply(four()).must_chain().parallelism(2).discard();
    env.source(numbers()).apply(two()).forward().apply(four()).parallelism(width).discard();
    env.source(numbers()).apply(never()).chain(ALWAYS).apply(fused()).discard();
    env.source(numbers()).apply(plain()).apply(reader()).start_new_chain().discard();
    env.source(numbers()).apply(gpu()).apply(fused()).apply(gpu()).must_chain().discard();
    env.source(numbers()).rebalance().forward().apply(fused()).parallelism(0).parallelism(2).discard();

    let open = env.source(numbers()).apply(four()).must_chain();
    let set = if choice() { open.parallelism(4) } else { open.parallelism(2) };
    set.discard();

    let sink = env.source(numbers()).for_each(drop).must_chain().parallelism(3);
    std::convert::identity(sink).parallelism(2);

    let shadowed = env.source(numbers()).parallelism(3);
    for shadowed in [shadowed.parallelism(2)] {
        shadowed.apply(fused()).discard();
    }
}

#[job]
fn hints_that_hold(env: &Env) {
    env.source(numbers()).key_by(|n| n).apply(plain()).chain(ALWAYS).apply(fused()).discard();
    env.source(numbers()).apply(reader()).must_chain().discard();
    env.source(numbers()).rebalance().apply(reader()).discard();
    env.source(numbers()).boxed().apply(reader()).discard();
    let both = env.source(numbers()).connect(env.source(numbers()));
    both.apply(Merge).chain(HEAD_WITH_SOURCES).must_chain().discard();
}

fn main() -> Result<()> {
    for body in [
        one_uid_on_separate_ways,
        one_operator_seen_many_times,
        a_helper_under_two_scopes,
        options_overridden_where_they_are_used,
        hints_that_hold,
    ] {
        Job::build("valid", body)?.run(Config::new())?;
    }
    Ok(())
}
