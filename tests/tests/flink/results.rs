//! A job gives on the cluster what it gives in one process.

use std::fs;

use chainfuse_tests::topologies::{self, Crossings};
use serde_json::Value;

use crate::cluster::Cluster;
use crate::inputs::{Changes, stock_shop};
use crate::shop::Shop;
use crate::support::{Sandbox, assert_contains, finish, job, published, sorted, wait_until};
use crate::{CLUSTER_JOBS, RUNNING_TOTALS, SHOP};

fn assert_prints_alike(program: &'static str, input: &str, flags: &str) {
    let (cluster, sandbox) = (Cluster::shared(), Sandbox::new(program));
    let name = input.rsplit('/').next().unwrap();
    sandbox.write(name, fs::read(format!("{}/../{input}", env!("CARGO_MANIFEST_DIR"))).unwrap());
    let flags = format!("--input {name} {flags}");
    let local = sandbox.succeed(&format!("run {flags}")).stdout;
    let printed = cluster.lines_during("out", || _ = sandbox.succeed(&cluster.submit(&flags)));
    assert!(printed.len() > 100);
    assert_eq!(sorted(printed), sorted(local.lines().collect()));
}

#[test]
fn word_count() {
    assert_prints_alike(env!("CARGO_BIN_EXE_example-word-count"), "README.md", "--parallelism 3");
}

#[test]
fn earthquakes_with_and_without_late_ones() {
    for flags in [
        "--out-of-order 168h --parallelism 2",
        "--out-of-order 1h --parallelism 1",
        "--mode batch --out-of-order 0s --parallelism 2",
    ] {
        let program = env!("CARGO_BIN_EXE_example-earthquakes");
        assert_prints_alike(program, "examples/data/earthquakes.csv", flags);
    }
}

#[test]
fn a_batch_job_publishes_its_files_once() {
    let (cluster, totals) = (Cluster::shared(), Sandbox::new(RUNNING_TOTALS));
    let changes = Changes::write(&totals, 20_000);
    let flags = "--input in --output out --parallelism 2 --mode batch";
    assert_contains(
        totals.fail(&cluster.submit(&format!("{flags} --savepoint saved"))),
        "nor a savepoint",
    );
    totals.succeed(&cluster.submit(flags));
    changes.assert_totalled_once(&published(&totals.path("out")));
}

#[test]
fn sorting_joins_and_local_days_in_both_modes() {
    let (cluster, sandbox) =
        (Cluster::shared(), Sandbox::new(env!("CARGO_BIN_EXE_example-clickstream")));
    sandbox.write("clicks.csv", include_str!("../../../examples/data/clicks.csv"));
    sandbox.write("prices.csv", include_str!("../../../examples/data/prices.csv"));
    let flags = "--clicks clicks.csv --prices prices.csv --parallelism 2";
    sandbox.succeed(&format!("run {flags} --output local"));
    for mode in ["streaming", "batch"] {
        sandbox.succeed(&cluster.submit(&format!("{flags} --output {mode} --mode {mode}")));
        assert_eq!(
            sorted(published(&sandbox.path(mode))),
            sorted(published(&sandbox.path("local")))
        );
    }
}

#[test]
fn two_jobs_share_the_cluster_with_and_without_checkpoints() {
    let cluster = Cluster::shared();
    let (totals, shop) = (Sandbox::new(RUNNING_TOTALS), Sandbox::new(SHOP));
    let (changes, expected) = (Changes::write(&totals, 60_000), stock_shop(&shop, 4000));
    let flags = "--input in --output out --parallelism 2";
    let slow = shop.start(&cluster.submit(&format!("{flags} --pause 2ms --checkpoint-dir saved")));
    wait_until(|| !cluster.children().is_empty());
    totals.succeed(&cluster.submit(flags));
    changes.assert_totalled_once(&published(&totals.path("out")));
    let ended = finish(slow, b"");
    assert_eq!(ended.status, Some(0), "{}", ended.stderr);
    assert!(sorted(published(&shop.path("out"))) == expected, "the output differs");
}

#[test]
fn sales_in_kafka_and_parquet_despite_a_kill_and_a_savepoint() {
    let (cluster, shop) = (Cluster::shared(), Shop::open());
    shop.place(0..100);
    let job = cluster.detach(&shop.sandbox, &format!("{} --parallelism 2", shop.flags));
    shop.await_sales(1);
    shop.place(50..150);
    Cluster::kill(&cluster.children()[0].0);
    wait_until(|| cluster.restores(&job) > 0);
    shop.await_sales(149);
    shop.place(100..180);
    let savepoint = cluster.stop(&shop.sandbox, &job, "");
    shop.place(170..200);
    let flags = format!("{} --parallelism 1 --from {savepoint}", shop.flags);
    let job = cluster.detach(&shop.sandbox, &flags);
    shop.await_sales(199);
    cluster.stop(&shop.sandbox, &job, "");
    shop.assert_each_is_a_sale_or_a_reject_once(200);
}

#[test]
fn thirty_random_topologies_have_our_plan_and_their_models_output() {
    let cluster = Cluster::shared();
    for (seed, subtasks) in (0..30).zip([1, 2, 3].into_iter().cycle()) {
        let (sandbox, mut expected) = (Sandbox::new(CLUSTER_JOBS), Vec::new());
        job(|env| {
            expected =
                topologies::describe(env, (seed, subtasks, true), &Crossings::default(), drop);
        });
        let chaining = if seed % 10 == 9 { "--no-chaining" } else { "" };
        let flags = format!(
            "random --seed {seed} --subtasks {subtasks} --parallelism {subtasks} {chaining}"
        );
        let id = sandbox.succeed(&cluster.submit(&flags)).stdout;
        let output = published(&sandbox.path("out"));
        let output = output.iter().map(|line| serde_json::from_str(line).unwrap());
        assert_eq!(sorted::<(usize, u64)>(output.collect()), expected, "{flags}");

        let vertices = |graph: Value| {
            let facts = |it: &Value| format!("{} {} {}", it["id"], it["name"], it["parallelism"]);
            sorted(graph["vertices"].as_array().unwrap().iter().map(facts).collect())
        };
        let ours = sandbox.succeed(&format!("plan {flags} --format json")).stdout.parse().unwrap();
        assert_eq!(vertices(cluster.get(&format!("/jobs/{}", id.trim()))), vertices(ours));
    }
}
