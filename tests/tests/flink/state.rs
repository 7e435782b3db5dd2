//! State in Flink's checkpoints: large, shared between them, from other releases, and opened without a cluster.

use std::fs;
use std::ops::Range;
use std::path::Path;

use serde_json::Value;

use crate::cluster::Cluster;
use crate::support::{
    Sandbox, assert_contains, copy_folder, files_in, finish, published, signal, sorted, wait_until,
};
use crate::{CLUSTER_JOBS, SHOP};

const KEYS: u64 = 20_000;

/// Has the job `ledger` visit the `keys`, and waits until it has published that.
fn visit(sandbox: &Sandbox, keys: Range<u64>, expected: &mut Vec<String>) {
    let visits =
        |key| 1 + expected.iter().filter(|line| line.starts_with(&format!("{key} "))).count();
    let times = visits(keys.start);
    sandbox.write(&format!("in/{}", expected.len()), format!("[{},{}]\n", keys.start, keys.end));
    expected.extend(keys.map(|key| format!("{key} {times}")));
    wait_until(|| published(&sandbox.path("out")).len() >= expected.len());
    assert!(sorted(published(&sandbox.path("out"))) == sorted(expected.clone()));
}

fn bytes_in(folder: &Path) -> u64 {
    files_in(folder).iter().filter_map(|file| fs::metadata(file).ok()).map(|it| it.len()).sum()
}

#[test]
fn large_state_spills_is_shared_between_checkpoints_and_moves_to_a_local_run_and_back() {
    let (cluster, sandbox, mut expected) =
        (Cluster::shared(), Sandbox::new(CLUSTER_JOBS), Vec::new());
    fs::create_dir(sandbox.path("in")).unwrap();
    let flags = "ledger --checkpoint-interval 50ms --state-memory 2MiB --state-dir scratch";
    let job = cluster.detach(
        &sandbox,
        &format!("{flags} --checkpoint-dir first --keep-checkpoints 1 --parallelism 2"),
    );
    let is_incremental = |job: &str| {
        let latest = cluster.get(&format!("/jobs/{job}/checkpoints"))["latest"]["completed"].take();
        latest["state_size"].as_u64() > Some(KEYS * 1024)
            && latest["checkpointed_size"].as_u64() < Some(200_000)
    };
    visit(&sandbox, 0..KEYS, &mut expected);
    wait_until(|| is_incremental(&job));
    assert!(
        bytes_in(&sandbox.path("scratch")) > KEYS * 1400,
        "both the spilled rows and the runs are there"
    );
    for round in 0..3 {
        visit(&sandbox, 100 * round..100 * (round + 1), &mut expected);
        cluster.await_checkpoints(&job, 2);
        Cluster::kill(&cluster.children()[0].0);
        wait_until(|| cluster.restores(&job) == round + 1);
    }
    visit(&sandbox, 300..KEYS, &mut expected);
    // Flink deletes the runs that no checkpoint has any more.
    wait_until(|| bytes_in(&sandbox.path("first")) < KEYS * 1500);
    cluster.cancel(&sandbox, &job);

    let job = cluster
        .detach(&sandbox, &format!("{flags} --checkpoint-dir second --from first --parallelism 2"));
    visit(&sandbox, 0..100, &mut expected);
    wait_until(|| is_incremental(&job));
    // The job does not own what it has started from, and so shares nothing with that.
    fs::remove_dir_all(sandbox.path("first")).unwrap();
    cluster.cancel(&sandbox, &job);
    let job = cluster
        .detach(&sandbox, &format!("{flags} --checkpoint-dir third --from second --parallelism 3"));
    visit(&sandbox, 100..KEYS, &mut expected);
    cluster.stop(&sandbox, &job, "");
    assert_eq!(bytes_in(&sandbox.path("scratch")), 0);

    fs::rename(sandbox.path("savepoints"), sandbox.path("moved")).unwrap();
    assert_contains(sandbox.succeed("check ledger --from moved").stdout, "kept      `entry`");
    let listed = sandbox.succeed("state list moved").stdout;
    let mut states = listed.lines().map(|line| line.parse::<Value>().unwrap());
    assert!(states.any(|state| state["entries"] == KEYS), "{listed}");
    let local = sandbox
        .start(&format!("run {flags} --checkpoint-dir fourth --from moved --savepoint local"));
    visit(&sandbox, 0..KEYS, &mut expected);
    signal(&local, "TERM");
    assert_contains(finish(local, b"").stderr, "stopped: ");

    let job = cluster
        .detach(&sandbox, &format!("{flags} --checkpoint-dir fifth --from local --parallelism 1"));
    visit(&sandbox, 0..100, &mut expected);
    assert_contains(
        sandbox.succeed(&format!("stop {job} --flink {}", cluster.url)).stdout,
        "/fifth/savepoint-",
    );
}

#[test]
fn state_that_outgrows_the_memory_of_the_jobmanager_fails_the_job_by_name() {
    let (cluster, sandbox) = (Cluster::shared(), Sandbox::new(CLUSTER_JOBS));
    sandbox.write("in/keys", "[0,8000]\n");
    let said = sandbox.fail(&cluster.submit("ledger --checkpoint-interval 3s --parallelism 1"));
    assert_contains(said, "where this cluster keeps checkpoints\nhelp: pass `--checkpoint-dir`");
}

/// Goes on from a stored savepoint of the job `shop`.
fn assert_restores(fixture: &str) {
    let (cluster, sandbox) = (Cluster::shared(), Sandbox::new(SHOP));
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("data/savepoints");
    copy_folder(&fixtures.join(fixture), sandbox.folder.path());
    copy_folder(&fixtures.join("1/in"), &sandbox.path("in"));
    sandbox.succeed(&cluster.submit("--input in --output out --from savepoint --parallelism 3"));
    let expected = fs::read_to_string(fixtures.join("1/expected.txt")).unwrap();
    assert!(sorted(published(&sandbox.path("out"))).iter().eq(expected.lines()));
}

#[test]
fn what_the_first_release_stored_on_the_newest_flink_restores() {
    assert_restores("flink-1");
}

#[test]
fn a_job_that_has_left_off_without_a_stamp_is_known_by_its_operators() {
    let (cluster, sandbox) = (Cluster::shared(), Sandbox::new(SHOP));
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("data/savepoints");
    copy_folder(&fixtures.join("flink-1/savepoint"), &sandbox.path("saved/job/chk-7"));
    copy_folder(&fixtures.join("1/in"), &sandbox.path("in"));
    let said = sandbox.fail(&cluster.submit("--input in --output out --checkpoint-dir saved"));
    assert_contains(said, "saved/job to `--from`");

    let other = Sandbox::new(CLUSTER_JOBS);
    other.write("in/a", "1000\n");
    let folder = sandbox.path("saved");
    other.succeed(&cluster.submit(&format!("seconds --checkpoint-dir {}", folder.display())));
}

#[test]
fn a_savepoint_from_the_oldest_flink_restores() {
    assert_restores("flink-2");
}

#[test]
fn a_source_without_a_uid_does_not_block_a_restore_after_its_chain_has_changed() {
    let (cluster, sandbox) = (Cluster::shared(), Sandbox::new(CLUSTER_JOBS));
    for (line, flags) in
        [("a", ""), ("b", "--from savepoints --no-chaining"), ("c", "--from savepoints")]
    {
        sandbox.write(&format!("in/{line}"), format!("{line}\n"));
        let job = cluster.detach(
            &sandbox,
            &format!("anonymous --checkpoint-dir saved --checkpoint-interval 50ms {flags}"),
        );
        wait_until(|| published(&sandbox.path("out")).contains(&line.to_owned()));
        cluster.stop(&sandbox, &job, "");
    }
    assert_eq!(sorted(published(&sandbox.path("out"))), ["a", "b", "c"]);
    assert_contains(sandbox.fail("state list savepoints"), "name the one to go on from");
}
