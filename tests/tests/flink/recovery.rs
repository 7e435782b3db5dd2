//! Every record exactly once, through kills, savepoints and moves.

use std::fs;

use crate::cluster::Cluster;
use crate::inputs::{Changes, SCALE, stock_shop};
use crate::support::{
    Sandbox, assert_contains, files_in, finish, is_hidden, published, signal, sorted, stdout_lines,
    wait_until,
};
use crate::{CLUSTER_JOBS, RUNNING_TOTALS, SHOP};

const FLAGS: &str = "--input in --output out --checkpoint-dir saved --checkpoint-interval 50ms";

/// Enough that the job is still running after each of a test's steps.
const CHANGES: u64 = 1_500_000 * SCALE;

/// Waits until the job publishes another file.
fn await_output(sandbox: &Sandbox) {
    let count = || files_in(&sandbox.path("out")).iter().filter(|file| !is_hidden(file)).count();
    let before = count();
    wait_until(|| count() > before);
}

#[track_caller]
fn assert_published(sandbox: &Sandbox, expected: &[String]) {
    let found = sorted(published(&sandbox.path("out")));
    let difference = found.iter().zip(expected).find(|(found, expected)| found != expected);
    assert_eq!((difference, found.len()), (None, expected.len()));
}

/// Starts the job in a process of its own, and stops it with a savepoint into `local`.
fn start_locally(sandbox: &Sandbox, flags: &str) {
    let child = sandbox.start(&format!("run {FLAGS} --savepoint local --parallelism 1 {flags}"));
    await_output(sandbox);
    signal(&child, "TERM");
    assert_contains(finish(child, b"").stderr, "stopped: ");
}

#[test]
fn running_totals_survives_the_kill_of_a_child_and_of_a_taskmanager() {
    let (cluster, sandbox) = (Cluster::shared(), Sandbox::new(RUNNING_TOTALS));
    let changes = Changes::write(&sandbox, CHANGES);
    let job = cluster.detach(&sandbox, &format!("{FLAGS} --parallelism 2"));
    await_output(&sandbox);
    Cluster::kill(&cluster.children()[0].0);
    wait_until(|| cluster.restores(&job) == 1);
    cluster.await_checkpoints(&job, 1);
    Cluster::kill(&cluster.children()[0].1);
    cluster.await_finish(&job);
    assert!(cluster.restores(&job) >= 2);
    cluster.revive();
    changes.assert_totalled_once(&published(&sandbox.path("out")));
    assert!(!files_in(&sandbox.path("out")).iter().any(|file| is_hidden(file)));
}

#[test]
fn running_totals_moves_to_the_cluster_and_from_parallelism_2_to_3_to_unchained() {
    let (cluster, sandbox) = (Cluster::shared(), Sandbox::new(RUNNING_TOTALS));
    let changes = Changes::write(&sandbox, CHANGES);
    start_locally(&sandbox, "");
    let mut savepoint = "local".to_owned();
    for parallelism in [2, 3] {
        let flags = format!("{FLAGS} --from {savepoint} --parallelism {parallelism}");
        let job = cluster.detach(&sandbox, &flags);
        await_output(&sandbox);
        savepoint = cluster.stop(&sandbox, &job, "");
    }
    let before = published(&sandbox.path("out")).len();
    // The folder stands for the newest savepoint in it.
    sandbox.succeed(&cluster.submit(&format!("{FLAGS} --from savepoints --no-chaining")));
    let lines = published(&sandbox.path("out"));
    assert!(lines.len() > before);
    changes.assert_totalled_once(&lines);
}

#[test]
fn every_kind_of_state_survives_a_move_a_kill_a_cancellation_and_rescaling() {
    let (cluster, sandbox) = (Cluster::shared(), Sandbox::new(SHOP));
    let expected = stock_shop(&sandbox, 4000);
    let slow = "--pause 10ms --roll-at-bytes 5000 --max-parallelism 50";
    start_locally(&sandbox, slow);

    let job = cluster.detach(&sandbox, &format!("{FLAGS} {slow} --from local --parallelism 2"));
    cluster.await_checkpoints(&job, 2);
    Cluster::kill(&cluster.children().last().unwrap().0);
    wait_until(|| cluster.restores(&job) == 1);
    cluster.await_checkpoints(&job, 2);
    cluster.cancel(&sandbox, &job);

    let flags = format!("{FLAGS} {slow} --from saved/{job} --parallelism 3");
    let mut child = sandbox.start(&cluster.submit(&flags));
    let lines = stdout_lines(&mut child);
    cluster.await_checkpoints(&lines.recv().unwrap(), 2);
    signal(&child, "INT");
    let savepoint = lines.recv().unwrap();
    assert_contains(finish(child, b"").stderr, "stopped: ");
    assert!(published(&sandbox.path("out")).len() < expected.len());

    let flags = format!("{FLAGS} --max-parallelism 50 --from {savepoint} --parallelism 1");
    sandbox.succeed(&cluster.submit(&flags));
    assert_published(&sandbox, &expected);
}

#[test]
fn output_that_several_savepoints_have_prepared_is_published_once() {
    let (cluster, sandbox) = (Cluster::shared(), Sandbox::new(SHOP));
    let expected = stock_shop(&sandbox, 4000);
    let flags = "--input in --output out --roll-at-bytes 100000000 --parallelism 1";
    let job = cluster.detach(&sandbox, &format!("{flags} --pause 10ms"));
    let folder = sandbox.path("savepoints");
    let size = || files_in(&sandbox.path("out")).iter().map(|it| fs::read(it).unwrap().len()).sum();
    let mut sizes: Vec<usize> = vec![0];
    // Flink tells no task that a savepoint is complete if the job goes on.
    while sizes.len() < 3 {
        let request = serde_json::json!({ "target-directory": folder }).to_string();
        let path = format!("/jobs/{job}/savepoints");
        let trigger = cluster.request("POST", &path, "application/json", request.as_bytes());
        let path = format!("{path}/{}", trigger["request-id"].as_str().unwrap());
        wait_until(|| cluster.get(&path)["status"]["id"] == "COMPLETED");
        sizes.push(size());
        sizes.dedup();
    }
    cluster.cancel(&sandbox, &job);
    assert_eq!(published(&sandbox.path("out")), [""; 0]);
    sandbox.succeed(&cluster.submit(&format!("{flags} --from savepoints")));
    assert_published(&sandbox, &expected);
}

/// The subtask without a key has seen no time pass, while the other has fired windows.
#[test]
fn a_key_keeps_the_watermark_of_its_own_subtask_through_a_rescale() {
    let (cluster, sandbox) = (Cluster::shared(), Sandbox::new(CLUSTER_JOBS));
    // This key belongs to the second of two subtasks.
    sandbox.write("in/key", "a\n");
    let flags = "sliding --checkpoint-dir saved --checkpoint-interval 50ms";
    for more in ["--parallelism 2", "--parallelism 1 --from savepoints"] {
        let job = cluster.detach(&sandbox, &format!("{flags} {more}"));
        await_output(&sandbox);
        cluster.stop(&sandbox, &job, "");
    }
    let ends = published(&sandbox.path("out"));
    let ends: Vec<i64> = sorted(ends.iter().map(|end| end.parse().unwrap()).collect());
    assert!(ends.windows(2).all(|pair| pair[1] - pair[0] == 100), "{ends:?}");
}

#[test]
fn the_state_of_a_reduce_is_migrated_once() {
    let (cluster, sandbox) = (Cluster::shared(), Sandbox::new(CLUSTER_JOBS));
    let runs = [
        ("summing --parallelism 1", "1\n2\n", "3"),
        ("spelling --parallelism 2 --from savepoints", "4\n", "3+4"),
        ("spelling --parallelism 1 --from savepoints", "5\n", "3+4+5"),
    ];
    for (command, numbers, sum) in runs {
        sandbox.write(&format!("in/{sum}"), numbers);
        let flags = "--checkpoint-dir saved --checkpoint-interval 50ms";
        let job = cluster.detach(&sandbox, &format!("{command} {flags}"));
        wait_until(|| published(&sandbox.path("out")).iter().any(|line| line == sum));
        cluster.stop(&sandbox, &job, "");
    }
    assert_published(&sandbox, &["1", "3", "3+4", "3+4+5"].map(str::to_owned));
}

#[test]
fn an_iterator_that_had_ended_does_not_stand_in_the_way_of_a_restart() {
    let (cluster, sandbox) = (Cluster::shared(), Sandbox::new(CLUSTER_JOBS));
    let output = || sorted(published(&sandbox.path("out")));
    sandbox.write("in/a", "a\n");
    let job = cluster.detach(&sandbox, "copying --checkpoint-dir saved --checkpoint-interval 50ms");
    wait_until(|| output().len() == 2);
    cluster.await_checkpoints(&job, 2);
    Cluster::kill(&cluster.children()[0].0);
    sandbox.write("in/b", "b\n");
    wait_until(|| cluster.restores(&job) > 0 && output().len() > 2);
    cluster.stop(&sandbox, &job, "");
    assert_eq!(output(), ["-", "a", "b"]);
}
