//! `--mode`, and the attribute that goes with it.

use chainfuse::prelude::*;
use serde_json::Value;

use crate::support::{Sandbox, assert_contains, job, sorted};

fn earthquakes() -> Sandbox {
    let sandbox = Sandbox::new(env!("CARGO_BIN_EXE_example-earthquakes"));
    sandbox.write("in.csv", include_str!("../../../examples/data/earthquakes.csv"));
    sandbox
}

#[test]
fn earthquakes_need_no_bound() {
    let sandbox = earthquakes();
    let streamed = sandbox.succeed("run --input in.csv --out-of-order 168h").stdout;
    let ended =
        sandbox.succeed("run --input in.csv --mode batch --out-of-order 0s --parallelism 3");
    assert_eq!(sorted(ended.stdout.lines().collect()), sorted(streamed.lines().collect()));
    assert_contains(&ended.stderr, "stage 2 of 2: `count -> map -> Sink: print`");
    let summary = ended.stderr.lines().last().unwrap();
    assert!(
        summary.starts_with("finished: 1707 records in, 850 out") && !summary.contains("late"),
        "{summary}"
    );
}

#[test]
fn plans_show_the_stages_and_keep_the_streaming_ids() {
    let sandbox = earthquakes();
    let explained = sandbox.succeed("explain --input in.csv --mode batch").stdout;
    assert_contains(
        &explained,
        "  stage 1: Source: files\n  stage 2: count -> map -> Sink: print\n",
    );
    assert_contains(
        &explained,
        "a blocking data set, which is read once it is complete, a key at a time and sorted by time",
    );
    assert!(!explained.contains("chain = HEAD"), "{explained}");
    let [streaming, batch] = ["streaming", "batch"].map(|mode| {
        let text =
            sandbox.succeed(&format!("plan --input in.csv --format json --mode {mode}")).stdout;
        sandbox.write(mode, &text);
        serde_json::from_str::<Value>(&text).unwrap()
    });
    assert_eq!(batch["vertices"][1]["operators"], streaming["vertices"][1]["operators"]);
    assert_eq!(
        (&batch["job_type"], &batch["vertices"][1]["sorted"]),
        (&"BATCH".into(), &true.into())
    );
    sandbox.succeed("check --input in.csv --mode batch --against streaming");
    sandbox.succeed("check --input in.csv --against batch");
}

#[job(mode = batch)]
fn nightly(env: &Env) {
    env.source(iter(0..3)).for_each(drop);
}

#[test]
fn a_run_overrides_the_mode_of_the_attribute() {
    let mode = |config| job(nightly).plan(&config).unwrap().job_graph.mode();
    assert_eq!(
        (mode(Config::new()), mode(Config::new().mode(Mode::Streaming))),
        (Mode::Batch, Mode::Streaming)
    );
}

#[test]
fn must_chain_is_checked_in_batch_mode_too() {
    let job = job(|env| {
        env.source(crate::support::numbers(1)).map(|n| n).must_chain().for_each(drop);
    });
    let config = Config::new().mode(Mode::Batch);
    assert_eq!(job.plan(&config).unwrap().job_graph.stages(), [1]);
    assert_contains(job.plan(&config.chaining(false)).unwrap_err(), "must chain");
}
