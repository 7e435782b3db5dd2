//! What earlier builds have stored.

use std::fs;
use std::path::{Path, PathBuf};

use chainfuse::checkpoint::{Checkpoint, StateFate};
use chainfuse::prelude::*;
use serde_json::Value;

use super::{SHOP, Sandbox, far_job, serde_job};
use crate::support::{assert_contains, at, copy_folder, files_in, job, published, run, sorted};

#[test]
fn a_savepoint_of_format_1_with_every_kind_of_state_is_restored_whole() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("data/savepoints/1");
    let has_async = cfg!(feature = "async");
    let expected = fs::read_to_string(fixture.join("expected.txt")).unwrap();
    let is_compared = |line: &&str| has_async || !line.starts_with("looked-up");

    for options in ["--parallelism 1", "--parallelism 3 --no-chaining"] {
        let sandbox = Sandbox::new(SHOP);
        copy_folder(&fixture, sandbox.folder.path());
        let listed = sandbox.succeed("state list savepoint").stdout;
        let states = listed.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        assert_eq!(states.filter(|state| state["entries"] != 0).count(), 23);

        let drop = if has_async { "" } else { "--drop-unclaimed-state" };
        sandbox.succeed(&format!("run --input in --output out --from savepoint {options} {drop}"));
        let lines = sorted(published(&sandbox.path("out")));
        let lines = lines.iter().map(String::as_str);
        assert!(lines.filter(is_compared).eq(expected.lines().filter(is_compared)), "{options}");
    }
}

#[test]
fn a_plan_of_format_1_is_read_and_its_states_are_kept() {
    let sandbox = Sandbox::new(SHOP);
    sandbox.write("plan.json", include_str!("../../../data/savepoints/1/shop-plan.json"));
    let drop = if cfg!(feature = "async") { "" } else { "--drop-unclaimed-state" };
    let check = format!("check --input in --output out --against plan.json {drop}");
    let fates = sandbox.succeed(&check).stdout;
    // The positions of its file sources have gained a field since.
    let is_kept = |line: &&str| line.starts_with("kept") || line.starts_with("migrated  `splits`");
    let kept = fates.lines().filter(is_kept).count();
    assert_eq!(kept, 22 + usize::from(cfg!(feature = "async")), "{fates}");
}

fn serde_fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("data/savepoints").join(name)
}

/// The uids of the states whose line starts with `word`.
fn uids<'a>(fates: &'a [StateFate], word: &str) -> Vec<&'a str> {
    let chosen = fates.iter().filter(|each| each.to_string().starts_with(word));
    sorted(chosen.filter_map(|each| each.uid.as_deref()).collect())
}

#[test]
fn savepoints_with_tagged_and_flattened_types_are_restored_whole() {
    for (name, subtasks) in [("1-serde", 1), ("1-serde", 3), ("1-notes", 2)] {
        let lines = collect();
        let config = at(subtasks).restore_from(serde_fixture(name).join("savepoint"));
        let resumed = job(|env| serde_job::describe(env, "second", &lines));
        run(resumed, config.drop_unclaimed_state(true)).unwrap();
        let lines = lines.take();
        assert_eq!(lines.len(), 17);
        for (stored, restored) in lines {
            assert_eq!(restored, Some(stored), "{name}");
        }
    }
}

#[test]
fn a_check_of_those_keeps_all_that_their_plans_show() {
    let same = job(|env| serde_job::describe(env, "second", &collect()));
    let buffered = ["adjacent", "flattened", "internal", "untagged"];
    for (name, unknown) in [("1-serde", &["libraries"][..]), ("1-notes", &[])] {
        let fixture = serde_fixture(name);
        let savepoint = Checkpoint::open(fixture.join("savepoint")).unwrap();
        let fates = same.check_from(&savepoint, &at(1)).unwrap();
        assert_eq!(uids(&fates, "kept").len(), 6, "{fates:#?}");

        let plan = serde_json::from_slice(&fs::read(fixture.join("plan.json")).unwrap()).unwrap();
        let fates = same.check_against(&plan, &at(1)).unwrap();
        assert_eq!(uids(&fates, "unknown"), sorted([&buffered[..], unknown].concat()));
        assert!(uids(&fates, "kept").contains(&"aliased"), "{fates:#?}");
    }
}

#[test]
fn an_alias_that_was_never_written_may_be_dropped() {
    records! {
        enum Kind { View, Buy }
        struct Bare { coupon: Option<String>, kind: Kind }
    }
    for name in ["1-serde", "1-notes"] {
        let (lines, config) =
            (collect(), at(1).restore_from(serde_fixture(name).join("savepoint")));
        let bare = Bare { coupon: Some("SAVE10".to_owned()), kind: Kind::Buy };
        let resumed = job(|env| serde_job::keep(env, "second", "aliased", vec![bare], &lines));
        run(resumed, config.drop_unclaimed_state(true)).unwrap();
        assert_eq!(
            lines.take()[0].1.as_deref(),
            Some(r#"Bare { coupon: Some("SAVE10"), kind: Buy }"#)
        );
    }
}

/// The first release wrote them as numbers.
#[test]
fn times_beyond_the_year_9999_are_restored_as_values_keys_timers_and_windows() {
    for subtasks in [1, 3] {
        let (lines, savepoint) = (collect(), serde_fixture("1-far-times").join("savepoint"));
        let resumed =
            job(|env| far_job::describe(env.source(iter([])).uid("none").boxed(), &lines));
        run(resumed, at(subtasks).restore_from(savepoint)).unwrap();
        let expected = far_job::records().into_iter().flat_map(|record| {
            let (key, end) = (record.at, far_job::LAST_SECOND + SECOND);
            [format!("timer {key} {end}"), format!("window {key} {end} {:?}", [record])]
        });
        assert_eq!(sorted(lines.take()), sorted(expected.collect()));
    }
}

/// The first release accepted it, although serde cannot read it.
#[test]
fn a_128_bit_integer_inside_flatten_is_restored_by_a_type_without_the_flatten() {
    records! {
        struct Inner { total: Option<u128> }
        struct Flat { id: u8, #[serde(flatten)] inner: Inner }
        struct Wide { id: u8, total: Option<u128> }
    }
    let savepoint = serde_fixture("1-serde").join("savepoint");
    let (lines, config) = (collect(), at(1).restore_from(savepoint).drop_unclaimed_state(true));
    let flat = job(|env| serde_job::keep::<Flat>(env, "second", "wide", Vec::new(), &lines));
    assert_contains(run(flat, config.clone()).unwrap_err(), "at `total`, a 128-bit integer cannot");

    let values = vec![Wide { id: 0, total: None }, Wide { id: 1, total: Some(u128::MAX) }];
    run(job(|env| serde_job::keep(env, "second", "wide", values.clone(), &lines)), config).unwrap();
    let restored: Vec<_> = lines.take().into_iter().map(|(_, restored)| restored).collect();
    assert_eq!(restored, values.iter().map(|value| Some(format!("{value:?}"))).collect::<Vec<_>>());
}

fn from_flink(name: &str) -> Sandbox {
    let (fixtures, sandbox) =
        (Path::new(env!("CARGO_MANIFEST_DIR")).join("data/savepoints"), Sandbox::new(SHOP));
    copy_folder(&fixtures.join(name), sandbox.folder.path());
    copy_folder(&fixtures.join("1/in"), &sandbox.path("in"));
    sandbox
}

#[test]
fn a_savepoint_from_a_cluster_is_restored_without_one() {
    let sandbox = from_flink("flink-2");
    sandbox.succeed(
        "run --input in --output out --from savepoint --parallelism 3 --drop-unclaimed-state",
    );
    let is_compared = |line: &&str| cfg!(feature = "async") || !line.starts_with("looked-up");
    let (found, expected) = (
        sorted(published(&sandbox.path("out"))),
        include_str!("../../../data/savepoints/1/expected.txt"),
    );
    assert!(
        found
            .iter()
            .map(String::as_str)
            .filter(is_compared)
            .eq(expected.lines().filter(is_compared))
    );

    assert_contains(
        from_flink("flink-1").fail("state list savepoint"),
        "pass it to `submit --from`",
    );
}

#[test]
fn a_run_starts_in_a_folder_that_a_cluster_has_used_only_from_a_savepoint_that_is_named() {
    let sandbox = from_flink("flink-2");
    let run = "run --input in --output out --checkpoint-dir saved --drop-unclaimed-state";
    let stamp = |job: &str, at: u64| {
        let stamp = format!(r#"{{"job":"1","takenAt":{at},"origin":null}}"#);
        sandbox.write(&format!("saved/{job}/chainfuse-last-checkpoint"), stamp);
    };
    let (earlier, later) = (1, u64::MAX >> 2);
    copy_folder(&sandbox.path("savepoint"), &sandbox.path("saved/crashed/chk-1"));
    sandbox.write("saved/crashed/chainfuse-last-checkpoint", "");
    assert_contains(sandbox.fail(run), "or one of these:\n  saved/crashed/chk-1\n");
    fs::remove_dir_all(sandbox.path("saved/crashed")).unwrap();
    stamp("first", earlier);
    assert_contains(sandbox.fail(run), "to start anew, use another checkpoint folder");
    let said = sandbox.succeed(&format!("{run} --from savepoint --savepoint local")).stderr;
    assert!(!said.contains("passes over"), "{said}");
    let output = published(&sandbox.path("out"));
    stamp("of-others/job", later);
    sandbox.succeed(run);

    stamp("second", later);
    for from in ["savepoint", "local"] {
        assert_contains(
            sandbox.fail(&format!("{run} --from {from}")),
            &format!("go back to {from}"),
        );
    }
    let said = sandbox.fail(run);
    let own = said.split_whitespace().find(|word| word.starts_with("saved/checkpoint-")).unwrap();
    let said = sandbox.succeed(&format!("{run} --from {own}")).stderr;
    assert_contains(said, "passes over what a cluster has done in saved");
    sandbox.succeed(run);
    assert_eq!(published(&sandbox.path("out")), output);
}

#[test]
fn a_stored_checkpoint_knows_which_stamp_of_a_cluster_it_follows() {
    let run = "run --input in --output out --checkpoint-dir saved";
    assert_contains(from_flink("1-follows").succeed(run).stderr, "finished: 0 records in");

    let overtaken = from_flink("1-follows");
    let a_millisecond_later = r#"{"job":"1","takenAt":1798713620576,"origin":null}"#;
    overtaken.write("saved/1/chainfuse-last-checkpoint", a_millisecond_later);
    assert_contains(overtaken.fail(run), "to start anew, use another checkpoint folder");
}

#[test]
fn a_damaged_savepoint_from_a_cluster_is_refused_or_gives_the_same_state() {
    let sandbox = from_flink("flink-2");
    let dump = || sandbox.call("state dump savepoint");
    let (whole, mut random) = (dump().stdout, fastrand::Rng::with_seed(0));
    for file in files_in(&sandbox.path("savepoint")) {
        let bytes = fs::read(&file).unwrap();
        for round in 0..12 {
            let (mut damaged, place) =
                (bytes.clone(), random.usize(..bytes.len().min(50 << round)));
            if round % 3 == 0 {
                damaged.truncate(place);
            } else {
                damaged[place] ^= 1 << random.u8(..8);
            }
            fs::write(&file, damaged).unwrap();
            let ended = dump();
            assert!(
                ended.status == Some(1) || ended.stdout == whole,
                "{} at {place}: {}",
                file.display(),
                ended.stderr
            );
        }
        fs::write(&file, bytes).unwrap();
    }
}
