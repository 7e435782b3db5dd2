//! The commands and flags for checkpoints, as a real process.

use std::fs;

use serde_json::{Value, json};

use super::{RUNNING_TOTALS, SHOP, Sandbox};
use crate::support::{assert_contains, files_in, finish, published, sorted, wait_until};

const FOLDERS: &str = "--input in --output out";

fn totals() -> Sandbox {
    let sandbox = Sandbox::new(RUNNING_TOTALS);
    sandbox.write("in/a.jsonl", "{\"key\":\"a\",\"value\":3}\n{\"key\":\"a\",\"value\":4}\n");
    sandbox
}

/// Its input is that of the fixture.
fn shop() -> Sandbox {
    let sandbox = Sandbox::new(SHOP);
    let input = concat!(env!("CARGO_MANIFEST_DIR"), "/data/savepoints/1/in");
    crate::support::copy_folder(input.as_ref(), &sandbox.path("in"));
    sandbox
}

/// A run that has published something and is far from its end.
fn under_way(sandbox: &Sandbox, options: &str) -> std::process::Child {
    let slowly = "--checkpoint-dir saved --checkpoint-interval 20ms --pause 50ms --parallelism 2";
    let child = sandbox.start(&format!("run {FOLDERS} {slowly} {options}"));
    wait_until(|| !published(&sandbox.path("out")).is_empty());
    child
}

fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn a_finished_job_adds_nothing_and_only_the_last_checkpoints_stay() {
    let sandbox = totals();
    for subtasks in [1, 3, 2, 1] {
        sandbox.succeed(&format!(
            "run {FOLDERS} --checkpoint-dir saved --keep-checkpoints 2 --parallelism {subtasks}"
        ));
        let lines = published(&sandbox.path("out"));
        assert_eq!(lines, [r#"{"key":"a","total":3}"#, r#"{"key":"a","total":7}"#]);
    }
    let names = [".lock", "checkpoint-00000003", "checkpoint-00000004", "id"];
    assert_eq!(
        files_in(&sandbox.path("saved")),
        names.map(|name| sandbox.path("saved").join(name))
    );
}

#[test]
fn a_second_process_on_the_same_folder_is_refused() {
    let sandbox = shop();
    let mut first = under_way(&sandbox, "");
    let error = sandbox.fail(&format!("run {FOLDERS} --checkpoint-dir saved"));
    first.kill().unwrap();
    finish(first, b"");
    assert_contains(error, "cannot use saved: another job is using it");
}

#[cfg(unix)]
#[test]
fn a_signal_writes_a_savepoint_that_can_be_moved_and_started_from() {
    for name in ["TERM", "INT"] {
        let sandbox = shop();
        let child = under_way(&sandbox, "--savepoint here");
        crate::support::signal(&child, name);
        let stopped = finish(child, b"");
        assert_eq!(stopped.status, Some(0));
        assert_contains(stopped.stderr, "wrote the savepoint here");
        assert!(!published(&sandbox.path("out")).iter().any(|line| line.starts_with("all ")));

        fs::rename(sandbox.path("here"), sandbox.path("there")).unwrap();
        fs::remove_dir_all(sandbox.path("saved")).unwrap();
        // The second time it resumes from its own checkpoint.
        for _ in 0..2 {
            sandbox.succeed(&format!(
                "run {FOLDERS} --from there --checkpoint-dir new --parallelism 3"
            ));
        }
        sandbox.succeed("run --input in --output calm");
        assert!(
            sorted(published(&sandbox.path("out"))) == sorted(published(&sandbox.path("calm")))
        );
    }
}

#[cfg(unix)]
#[test]
fn drain_fires_the_open_windows() {
    let sandbox = shop();
    let child = under_way(&sandbox, "--drain");
    crate::support::signal(&child, "TERM");
    assert_eq!(finish(child, b"").status, Some(0));
    assert!(published(&sandbox.path("out")).iter().any(|line| line.starts_with("all ")));
}

#[test]
fn an_input_may_grow_but_not_change_under_a_stored_position() {
    for (file, more) in [("in/orders.jsonl", "\n"), ("in/payments.csv", "1,99999\n")] {
        let sandbox = shop();
        let mut child = under_way(&sandbox, "");
        child.kill().unwrap();
        finish(child, b"");
        let (text, resume) = (
            fs::read_to_string(sandbox.path(file)).unwrap(),
            format!("run {FOLDERS} --checkpoint-dir saved"),
        );
        for changed in [&*text.replacen('0', "1", 1), &text[..5]] {
            sandbox.write(file, changed);
            assert_contains(
                sandbox.fail(&resume),
                &format!("{file}: it has changed between bytes"),
            );
        }
        sandbox.write(file, text + more);
        sandbox.succeed(&resume);
    }
}

#[test]
fn state_is_listed_and_dumped() {
    let sandbox = totals();
    sandbox.succeed(&format!("run {FOLDERS} --savepoint kept --parallelism 1"));
    let states = json_lines(&sandbox.succeed("state list kept").stdout);
    let states: Vec<_> =
        states.iter().map(|it| json!([it["uid"], it["state"], it["entries"]])).collect();
    assert_eq!(
        json!(states),
        json!([
            ["input", "splits", 1],
            ["input", "settings", 6],
            ["totals", "total", 1],
            ["output", "commits", 1]
        ])
    );
    let [entry] = &*json_lines(&sandbox.succeed("state dump kept --operator totals").stdout) else {
        panic!("one key has one entry");
    };
    assert_eq!(json!([entry["key"], entry["value"]]), json!(["a", 7]));
    assert_contains(sandbox.fail("state dump kept --operator total"), "no stored operator has");
}

#[test]
fn check_lists_each_state_and_fails_on_a_loss() {
    let old = totals();
    old.succeed(&format!("run {FOLDERS} --savepoint kept"));
    old.write("plan.json", old.succeed(&format!("plan {FOLDERS} --format json")).stdout);
    let baselines = ["--from kept", "--against plan.json"];
    for baseline in baselines {
        let lines = old.succeed(&format!("check {FOLDERS} {baseline}")).stdout;
        assert_contains(&lines, "kept      `total` of operator `add` (uid \"totals\")\n");
        assert_eq!(lines.lines().filter(|line| line.starts_with("kept")).count(), 4);
    }
    let new = Sandbox { program: SHOP, ..old };
    for baseline in baselines {
        let ended = new.call(&format!("check {FOLDERS} {baseline}"));
        assert_eq!(ended.status, Some(1));
        assert_contains(ended.stderr, "error: 3 states would be lost\nhelp: claim state");
        new.succeed(&format!("check {FOLDERS} {baseline} --drop-unclaimed-state"));
        assert_contains(&ended.stdout, "new       `windows` of operator `count` (uid \"fives\")");
        assert_contains(&ended.stdout, "lost      `total` of operator `add` (uid \"totals\")");
    }
    assert_contains(
        new.fail(&format!("check {FOLDERS} --against in/a.jsonl")),
        "cannot read the plan in/a.jsonl",
    );
}

#[test]
fn a_source_that_cannot_replay_is_named() {
    let ended = Sandbox::new(env!("CARGO_BIN_EXE_jobs")).succeed("run echo --checkpoint-dir saved");
    assert_contains(
        ended.stderr,
        "the source `stdin_text` cannot replay, so a restore can lose or repeat",
    );
}

#[test]
fn a_start_that_may_not_do_what_was_meant_is_warned_of() {
    let sandbox = totals();
    let run = |flags| {
        _ = fs::remove_dir_all(sandbox.path("out"));
        sandbox.succeed(&format!("run {FOLDERS} {flags}")).stderr
    };
    assert_contains(run("--checkpoint-interval 1s"), "the job takes no checkpoints");
    assert!(!run("--checkpoint-interval 1s --log-level error").contains("no checkpoints"));

    run("--savepoint kept");
    run("--checkpoint-dir saved");
    assert_contains(run("--checkpoint-dir saved"), "nothing is read twice");
    assert_contains(run("--checkpoint-dir saved --from kept"), "`--from` passes over saved/");
    assert!(!run("--checkpoint-dir saved --from kept").contains("passes over"));

    fs::remove_dir_all(sandbox.path("kept")).unwrap();
    let error = sandbox.fail(&format!("run {FOLDERS} --checkpoint-dir saved --from kept"));
    assert_contains(error, "help: without `--from`, the job goes on from saved/");

    let other = Sandbox { program: env!("CARGO_BIN_EXE_jobs"), ..sandbox };
    let ended = other.succeed("run echo --from saved --drop-unclaimed-state");
    assert_contains(ended.stderr, "was written by another job, `running_totals`");
}

#[test]
fn check_refuses_new_state_without_a_uid() {
    let sandbox = Sandbox::new(env!("CARGO_BIN_EXE_jobs"));
    sandbox.write("plan.json", sandbox.succeed("plan echo --format json").stdout);
    let check = "check filed --against plan.json";
    assert_contains(sandbox.fail(check), "`file_sink` keeps state, but has no uid");
    sandbox.succeed(&format!("{check} --allow-generated-ids"));
}
