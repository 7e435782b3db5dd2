//! What checkpoints hold of a watched path, and what becomes of it when files are gone.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use chainfuse::Stopper;
use chainfuse::connectors::Source;
use chainfuse::prelude::*;

use super::{Follower, Logs, OFTEN};
use crate::support::{Sandbox, at, copy_folder, job, published, sorted, wait_until};

const JOBS: &str = env!("CARGO_BIN_EXE_interrupted-jobs");

/// The sorted records that `source` yields after the stored checkpoint, which are at least `count`.
fn resume<S: Source>(
    source: S,
    show: fn(S::Item) -> String,
    config: Config,
    count: usize,
) -> String {
    let (lines, mut seen) = (collect(), Vec::new());
    let job = job(|env| _ = env.source(source).uid("in").map(show).sink(lines.clone()));
    let running = job.start(config).unwrap();
    wait_until(|| {
        seen.extend(lines.take());
        seen.len() >= count || running.ends_within(Duration::ZERO)
    });
    running.ends_within(20 * OFTEN);
    running.stopper().stop();
    running.wait().unwrap();
    sorted([seen, lines.take()].concat()).join(" ")
}

#[test]
fn stored_positions_are_resumed_whatever_has_become_of_the_files() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("data/watched-files");
    for name in ["without-settings", "with-settings", "tracked"] {
        for (format, has_changed) in [("lines", false), ("lines", true), ("csv", true)] {
            let logs = Logs::new();
            copy_folder(&fixtures.join(format).join("in"), &logs.path(""));
            let mut expected = "d2 e1";
            if has_changed {
                logs.append("a", "a3\n");
                logs.append("b", "2\nb3\n");
                logs.rename("d", "d.1");
                logs.append("d", if format == "csv" { "word\nd3\n" } else { "d3\n" });
                expected = "2 a3 b3 d2 d3 e1";
            }
            let config = at(3).restore_from(fixtures.join(format).join(name));
            let (files, count) = (files(logs.path("")), expected.split(' ').count());
            let lines = match format {
                "csv" => resume(files.csv().header(true).watch(OFTEN), |(it,)| it, config, count),
                _ => resume(files.lines().watch(OFTEN), |it| it, config, count),
            };
            assert_eq!(lines, expected, "{name}, {format}");
        }
    }
}

#[test]
fn a_source_that_is_no_longer_watched_reads_the_rest() {
    let logs = Logs::new();
    logs.append("app.log", "a\n");
    let mut follower = Follower::of_lines(&logs, "");
    follower.expect("a");
    logs.rename("app.log", "app.log.1");
    logs.append("app.log", "b\nc");
    follower.expect("b");
    follower.stop();
    logs.append("app.log.1", "late\n");
    assert_eq!(resume(files(logs.path("")).lines(), |it| it, logs.config(2), 2), "c late");
}

#[test]
fn a_log_that_has_existed_may_be_missing_at_a_restart() {
    let logs = Logs::new();
    logs.append("app.log", "a\n");
    let mut follower = Follower::of_lines(&logs, "app.log");
    follower.expect("a");
    follower.during(true, || logs.remove("app.log"));
    for _ in 0..2 {
        follower.expect_nothing();
        follower.during(true, || {});
    }
    logs.append("app.log", "b\n");
    follower.expect("b");
}

#[test]
fn lines_that_are_lost_while_the_job_is_down_are_named_and_it_goes_on() {
    for fate in ["removed or replaced", "truncated or overwritten"] {
        let (sandbox, brake) = (Sandbox::new(JOBS), Arc::new(OnceLock::<Stopper>::new()));
        sandbox.write("in/a", "first\n".repeat(100_000));
        let stopper = Arc::clone(&brake);
        let reading = job(|env| {
            let lines = env.source(files(sandbox.path("in")).lines().watch(OFTEN)).uid("in");
            lines.for_each(move |_| stopper.wait().stop());
        });
        let running = reading.start(at(1).checkpoint_dir(sandbox.path("saved"))).unwrap();
        brake.get_or_init(|| running.stopper());
        let line = running.wait().unwrap().records_in + 1;
        if fate.starts_with("removed") {
            std::fs::remove_file(sandbox.path("in/a")).unwrap();
        } else {
            sandbox.write("in/a", "");
        }
        sandbox.write("in/b", "new\n");

        let options = "--input watched --checkpoint-dir saved --checkpoint-interval 10ms";
        let mut child = sandbox.start(&format!("run flaky {options}"));
        let mut log = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
        let warning = log.find(|line| line.contains("in/a"));
        wait_until(|| published(&sandbox.path("out")) == ["new"]);
        child.kill().unwrap();
        child.wait().unwrap();
        let expected = format!(
            "in/a was {fate} before it was read to its end; its records from line {line} on are lost"
        );
        assert!(warning.as_ref().is_some_and(|it| it.ends_with(&expected)), "{warning:?}");
    }
}

#[test]
fn files_that_are_gone_leave_nothing_in_checkpoints() {
    let logs = Logs::new();
    logs.append("app.log", "0\n");
    let mut follower = Follower::of_lines(&logs, "");
    follower.expect("0");
    let monitor = follower.running.as_ref().unwrap().monitor();
    let size = || monitor.metrics().checkpoints.recent.last().map(|it| it.bytes);
    follower.expect_nothing();
    let at_first = size().unwrap();
    for generation in 1..20 {
        logs.rename("app.log", &format!("app.log.{generation}"));
        logs.append("app.log", format!("{generation}\n"));
        follower.expect(&generation.to_string());
    }
    wait_until(|| size().unwrap() > at_first + 50);
    (1..20).for_each(|generation| logs.remove(&format!("app.log.{generation}")));
    wait_until(|| size().unwrap() < at_first + 50);
}

#[cfg(unix)]
#[test]
fn many_files_take_few_descriptors() {
    let sandbox = Sandbox::new(JOBS);
    (0..500).for_each(|file| sandbox.write(&format!("in/{file}"), "line\n"));
    let job = "run flaky --input watched --parallelism 2 --checkpoint-dir saved --checkpoint-interval 10ms";
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", &format!("ulimit -n 48 && exec \"$0\" {job}"), JOBS]);
    let mut child = crate::support::piped(shell.current_dir(sandbox.path("")));
    let has_all = || published(&sandbox.path("out")).len() == 500;
    wait_until(|| has_all() || child.try_wait().unwrap().is_some());
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(has_all());
}
