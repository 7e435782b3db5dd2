//! The folder into which state spills.

use std::fs;

use chainfuse::prelude::*;

use super::rounds::Rounds;
use super::{accounts, expected_accounts};
use crate::support::{Sandbox, assert_contains, at, files_in, published, run, sorted, wait_until};

const RUNNING_TOTALS: &str = env!("CARGO_BIN_EXE_example-running-totals");

fn changes(count: usize) -> String {
    (0..count)
        .map(|n| format!("{{\"key\":\"{:0>200}\",\"value\":1}}\n", n % 20_000))
        .collect::<Vec<_>>()
        .concat()
}

#[test]
fn it_is_empty_after_a_run() {
    let (folder, out) = (tempfile::tempdir().unwrap(), collect());
    let config = at(2).state_memory(1 << 20).state_dir(folder.path());
    run(accounts(Rounds::new([30_000]), (10_000, 500), &out), config).unwrap();
    assert!(sorted(out.take()) == expected_accounts(30_000, (10_000, 500)));
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[cfg(unix)]
#[test]
fn only_its_user_can_read_it_and_what_a_crash_leaves_is_cleared() {
    use std::io::Write;
    use std::os::unix::fs::PermissionsExt;

    let sandbox = Sandbox::new(RUNNING_TOTALS);
    let flags = "--state-memory 100KiB --state-dir scratch";
    let folders = || {
        fs::read_dir(sandbox.path("scratch"))
            .unwrap()
            .map(|it| it.unwrap().path())
            .collect::<Vec<_>>()
    };
    let mut killed = sandbox.start(&format!("run --input /dev/stdin --output lost {flags}"));
    killed.stdin.as_mut().unwrap().write_all(changes(20_000).as_bytes()).unwrap();
    wait_until(|| {
        files_in(&sandbox.path("scratch"))
            .iter()
            .any(|file| file.parent().unwrap().ends_with("tables"))
    });
    let own = folders().remove(0);
    assert_eq!(own.metadata().unwrap().permissions().mode() & 0o777, 0o700);

    sandbox.write("scratch/chainfuse-state-notes/kept", "");
    sandbox.write("in", changes(3));
    sandbox.succeed(&format!("run --input in --output first {flags}"));
    assert!(own.exists(), "the folder of a running job has been removed");
    killed.kill().and_then(|()| killed.wait()).unwrap();
    sandbox.succeed(&format!("run --input in --output second {flags}"));
    assert_eq!(folders(), [sandbox.path("scratch/chainfuse-state-notes")]);
}

/// A limit on the size of files stands in for a full disk.
#[cfg(unix)]
#[test]
fn a_failure_to_write_it_names_the_folder_and_publishes_nothing() {
    let sandbox = Sandbox::new("sh");
    sandbox.write("in", changes(20_000));
    let run = format!(
        "{RUNNING_TOTALS} run --input in --output out --state-memory 0 --state-dir scratch"
    );
    sandbox.write("limited", format!("trap '' XFSZ; ulimit -f 200; exec {run} --parallelism 1"));
    let error = sandbox.fail("limited");
    assert_contains(&error, "scratch: File too large");
    assert_contains(error, "help: give `--state-dir` a folder with enough room");
    assert_eq!(
        (published(&sandbox.path("out")).len(), files_in(&sandbox.path("scratch")).len()),
        (0, 0)
    );
}

#[test]
fn bad_settings_are_refused_at_the_start() {
    let sandbox = Sandbox::new(RUNNING_TOTALS);
    sandbox.write("in", changes(1));
    let run = |flags| sandbox.fail(&format!("run --input in --output out {flags}"));
    assert_contains(run("--state-dir in/below"), "cannot keep state on disk in in/below: ");
    assert_contains(
        run("--state-dir gs://bucket"),
        "cannot keep state in gs://bucket: it is a URI",
    );
}
