//! Recorded cases again, written with the attributes and the typed API.

use chainfuse::prelude::*;
use chainfuse_tests::plan_cases::facts;

use crate::support::{at, job, named_case, run};

#[operator]
fn a(_: Subtask) -> Vec<u64> {
    vec![1, 2, 3]
}

#[operator]
fn b(n: u64) -> u64 {
    n
}

#[operator(name = "b", chain = HEAD)]
fn head(n: u64) -> u64 {
    n
}

#[operator(name = "b", chain = NEVER)]
fn never(n: u64) -> u64 {
    n
}

#[operator(name = "b", chain = HEAD_WITH_SOURCES)]
fn with_sources(n: u64) -> u64 {
    n
}

#[operator(name = "b")]
fn sort_out(n: u64, #[side] late: &mut impl Emit<u64>, #[side] odd: &mut impl Emit<u64>) -> u64 {
    late.emit(n);
    odd.emit(n);
    n
}

#[operator(name = "b", uid = "größe")]
fn non_ascii(n: u64) -> u64 {
    n
}

#[operator(name = "b", uid_hash = "0123456789ABCDEF0123456789ABCDEF")]
fn renamed(n: u64) -> u64 {
    n
}

#[operator]
fn c(_: u64) {}

macro_rules! merge {
    ($name:ident: $($input:ident),*) => {
        #[derive(Clone)]
        struct $name;

        #[operator]
        impl $name {
            $(#[input]
            fn $input(n: u64) -> u64 {
                n
            })*
        }
    };
}

merge!(Two: first, second);
merge!(Three: first, second, third);
merge!(Four: first, second, third, fourth);

/// Asserts that `body` plans as Flink planned the case `id`, and that it runs.
#[track_caller]
fn check_with(id: &str, config: Config, body: impl FnOnce(&Env)) {
    let job = job(body);
    assert_eq!(facts(&job.plan(&config)), named_case(id)["expected"], "{id}");
    run(job, config).unwrap();
}

/// A test for each case of parallelism 2, named after it.
macro_rules! cases {
    ($(fn $id:ident($env:ident) $body:block)*) => {$(
        #[test]
        fn $id() {
            #[job(name = "typed plan", parallelism = 2)]
            fn case($env: &Env) $body
            check_with(&stringify!($id).replace('_', "-"), Config::new(), case);
        }
    )*};
}

cases! {
    fn eight_operators(env) {
        let op1 = env.source(a()).name("op1");
        let op2 = env.source(a()).name("op2");
        let op3 = env.source(a()).name("op3");
        let op4 = env.source(a()).name("op4");
        let op5 = op1.connect(op2).apply(Two).name("op5");
        let op6 = op3.apply(with_sources()).name("op6");
        let op7 = op4.apply(with_sources()).name("op7");
        op5.connect(op6).connect(op7).apply(Three).name("op8").discard();
    }

    fn strategy_head(env) {
        env.source(a()).apply(head()).sink(c());
    }

    fn strategy_never(env) {
        env.source(a()).apply(never()).sink(c());
    }

    fn parallelism_change_rebalances(env) {
        env.source(a()).apply(b()).parallelism(3).sink(c());
    }

    fn max_parallelism_differs_chains(env) {
        env.source(a()).max_parallelism(16).apply(b()).max_parallelism(64).sink(c());
    }

    fn slot_group_splits_and_is_inherited(env) {
        env.source(a())
            .apply(b()).slot_sharing_group("x")
            .key_by(|n| n)
            .apply(b()).name("c")
            .sink(c()).name("d").slot_sharing_group("default");
    }

    fn every_partitioner(env) {
        let all = env.source(a()).boxed();
        all.clone().forward().sink(c()).name("forward");
        all.clone().rebalance().sink(c()).name("rebalance");
        all.clone().rescale().sink(c()).name("rescale");
        all.clone().key_by(|n| n).sink(c()).name("hash");
        all.clone().broadcast().sink(c()).name("broadcast");
        all.clone().shuffle().sink(c()).name("shuffle");
        all.clone().global().sink(c()).name("global");
        all.partition_custom(|_, _| 0).sink(c()).name("custom");
    }

    fn fan_out(env) {
        let (left, right) = env.source(a()).tee();
        let (left, right) = (left.apply(b()), right.apply(b()).name("c"));
        left.branch(|copy| copy.sink(c()).name("d")).sink(c()).name("e");
        right.sink(c()).name("f");
    }

    fn data_set_order(env) {
        env.source(a())
            .branch(|copy| copy.key_by(|n| n).sink(c()).name("x"))
            .branch(|copy| copy.apply(b()).rescale().sink(c()).name("y"))
            .apply(b()).name("c")
            .global()
            .sink(c()).name("z");
    }

    fn diamond(env) {
        let (left, right) = env.source(a()).tee();
        left.apply(b()).connect(right.apply(b()).name("c")).apply(Two).name("d").sink(c()).name("e");
    }

    fn id_waits_for_longer_branch(env) {
        let (short, long) = env.source(a()).tee();
        let long = long.apply(b()).apply(b()).name("c").apply(b()).name("d");
        short.connect(long).apply(Two).name("join").sink(c()).name("e");
    }

    fn uid_does_not_wait(env) {
        let (short, long) = env.source(a()).tee();
        let long = long.apply(b()).apply(b()).name("c").apply(b()).name("d");
        short.connect(long).apply(Two).name("join").uid("join").sink(c()).name("e");
    }

    fn sources_in_creation_order(env) {
        let first = env.source(a());
        env.source(a()).name("b").sink(c()).name("from-b");
        first.apply(b()).name("from-a").start_new_chain().discard();
    }

    fn union(env) {
        let wide = env.source(a());
        env.source(a()).name("b").parallelism(1).union(wide).apply(b()).name("c").sink(c()).name("d");
    }

    fn self_union(env) {
        let (one, other) = env.source(a()).tee();
        one.union(other).apply(b()).sink(c());
    }

    fn same_stream_on_both_inputs(env) {
        let (one, other) = env.source(a()).tee();
        one.connect(other).apply(Two).name("b").chain(HEAD_WITH_SOURCES).sink(c());
    }

    fn four_inputs(env) {
        let first = env.source(a());
        let second = env.source(a()).name("b").boxed();
        let third = env.source(a()).name("c").boxed();
        (third.clone().key_by(|n| n))
            .connect(first)
            .connect(second.clone().union(third))
            .connect(second.broadcast())
            .apply(Four).name("m")
            .sink(c()).name("d");
    }

    fn side_outputs(env) {
        let (main, late, odd) = env.source(a()).apply(sort_out()).split_sides();
        main.sink(c()).name("main");
        late.sink(c()).name("late");
        odd.key_by(|n| n).sink(c()).name("odd");
    }

    fn chained_sources(env) {
        let [first, second, third] = ["a", "b", "c"].map(|name| env.source(a()).name(name));
        (third.connect(first).connect(second))
            .apply(Three).name("m").chain(HEAD_WITH_SOURCES).must_chain()
            .sink(c()).name("d");
    }

    fn chained_sources_two_inputs(env) {
        let both = env.source(a()).connect(env.source(a()).name("b"));
        both.apply(Two).name("m").chain(HEAD_WITH_SOURCES).sink(c());
    }

    fn chained_source_into_sink(env) {
        env.source(a()).sink(c()).name("b").chain(HEAD_WITH_SOURCES);
    }

    fn chained_source_beside_network_inputs(env) {
        env.source(a())
            .connect(env.source(a()).name("b").key_by(|n| n))
            .connect(env.source(a()).name("c").disable_chaining())
            .connect(env.source(a()).name("d").slot_sharing_group("x"))
            .apply(Four).name("m").chain(HEAD_WITH_SOURCES)
            .discard();
    }

    fn chained_source_not_in_union(env) {
        let united = env.source(a()).union(env.source(a()).name("b"));
        united.connect(env.source(a()).name("c")).apply(Two).name("m").chain(HEAD_WITH_SOURCES).discard();
    }

    fn chained_source_needs_one_consumer(env) {
        let (shared, again) = env.source(a()).tee();
        let own = env.source(a()).name("b");
        shared.apply(with_sources()).name("one").discard();
        again.connect(own).apply(Two).name("two").chain(HEAD_WITH_SOURCES).discard();
    }

    fn uid(env) {
        env.source(a()).uid("source").apply(b()).sink(c()).uid("a uid longer than one sixteen-byte block");
    }

    fn uid_non_ascii(env) {
        env.source(a()).uid("数据源").apply(non_ascii()).sink(c()).uid("🦀");
    }

    fn uid_hash(env) {
        env.source(a()).key_by(|n| n).apply(renamed()).sink(c()).uid("c").uid_hash("f".repeat(32));
    }

    fn uid_hash_on_chained_source(env) {
        env.source(a()).uid_hash("0123456789abcdef0123456789abcdef").apply(with_sources()).discard();
    }

    fn unconsumed_source_vanishes(env) {
        _ = env.source(a()).name("unused").uid("u");
        env.source(a()).apply(b()).uid("u").discard();
    }
}

#[test]
fn chaining_disabled() {
    #[job(parallelism = 2, chaining = false)]
    fn unchained(env: &Env) {
        env.source(a()).apply(with_sources()).sink(c());
    }
    check_with("chaining-disabled", Config::new(), unchained);
}

#[test]
fn max_parallelism_of_job() {
    #[job(parallelism = 2, max_parallelism = 64)]
    fn bounded(env: &Env) {
        env.source(a()).apply(b()).max_parallelism(64).sink(c()).max_parallelism(16);
    }
    check_with(
        "max-parallelism-of-job",
        Config::new().chain_different_max_parallelism(false),
        bounded,
    );
}

#[test]
fn word_count() {
    for (id, parallelism) in [("word-count-p1", 1), ("word-count-p4", 4)] {
        check_with(id, at(parallelism), |env| {
            env.source(iter(["a b".to_owned()]))
                .name("Socket Stream")
                .flat_map(std::string::String::into_bytes)
                .name("Flat Map")
                .key_by(|byte| byte)
                .window(Sliding::processing_time(Duration::from_secs(2), Duration::from_secs(1)))
                .reduce(|_, _| {})
                .name("SlidingProcessingTimeWindows")
                .for_each(drop)
                .name("Print to Std. Out")
                .parallelism(1);
        });
    }
}

#[test]
fn resources_are_summed_per_chain_and_slots_per_group() {
    let job = job(|env| {
        (env.source(a()).cpu_millis(500).memory_mib(64))
            .apply(with_sources())
            .cpu_millis(250)
            .rebalance()
            .apply(b())
            .memory_mib(100)
            .parallelism(5)
            .sink(c())
            .slot_sharing_group("out")
            .memory_mib(1);
    });
    let graph = job.plan(&at(2)).unwrap().job_graph;
    let chains: Vec<_> =
        graph.vertices.iter().map(|v| (v.resources.cpu_millis, v.resources.memory_mib)).collect();
    assert_eq!(chains, [(750, 64), (0, 100), (0, 1)]);
    let groups: Vec<_> = graph
        .slot_sharing_groups
        .iter()
        .map(|g| (&*g.name, g.slots, g.resources.memory_mib))
        .collect();
    assert_eq!(groups, [("default", 5, 164), ("out", 2, 1)]);
    assert_eq!(graph.slots(), 7);
}

#[test]
fn scopes_prefix_uids_and_nest() {
    let job = job(|env| {
        let numbers = env.source(a()).uid("in");
        let inner = env.scope("x", || env.scope(1, || numbers.apply(non_ascii())).apply(b()));
        inner.uid("set later").apply(non_ascii()).discard();
    });
    let plan = job.plan(&at(1)).unwrap();
    let uids: Vec<_> =
        plan.topology.iter().map(|(_, node)| node.options.uid.clone().unwrap()).collect();
    assert_eq!(uids, ["in", "x/1/größe", "x/set later", "größe"]);
}
