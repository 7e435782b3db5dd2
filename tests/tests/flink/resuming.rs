//! What `--from FOLDER` stands for when several runs have left something there.

use std::fs::{self, File};
use std::path::PathBuf;
use std::time::SystemTime;

use crate::CLUSTER_JOBS;
use crate::cluster::Cluster;
use crate::support::{
    Sandbox, assert_contains, files_in, finish, published, signal, sorted, wait_until,
};

const FLAGS: &str = "copying --checkpoint-dir saved --checkpoint-interval 50ms";

/// Adds `line` to the input, and starts a job. Returns its id once it has published the line.
fn copy(cluster: &Cluster, sandbox: &Sandbox, line: &str, flags: &str) -> String {
    sandbox.write(&format!("in/{line}"), format!("{line}\n"));
    let job = cluster.detach(sandbox, &format!("{FLAGS} {flags}"));
    wait_until(|| published(&sandbox.path("out")).iter().any(|found| found == line));
    cluster.await_checkpoints(&job, 2);
    job
}

#[test]
fn an_older_run_does_not_stand_in_for_one_whose_checkpoints_flink_has_deleted() {
    let (cluster, sandbox) = (Cluster::shared(), Sandbox::new(CLUSTER_JOBS));
    let first = copy(&cluster, &sandbox, "a", "");
    cluster.cancel(&sandbox, &first);
    let second = copy(&cluster, &sandbox, "b", "--from saved");
    cluster.stop(&sandbox, &second, "");
    for folder in ["saved".to_owned(), format!("saved/{first}"), format!("saved/{second}")] {
        let said = sandbox.fail(&cluster.submit(&format!("{FLAGS} --from {folder} --detach")));
        assert_contains(said, &format!("the job {second} has ended"));
    }
    cluster.cancel(&sandbox, &copy(&cluster, &sandbox, "c", "--from savepoints"));
    assert_eq!(sorted(published(&sandbox.path("out"))), ["-", "a", "b", "c"]);
}

#[test]
fn the_newest_checkpoint_is_found_whatever_a_copy_has_done_to_the_times_of_files() {
    let (cluster, sandbox) = (Cluster::shared(), Sandbox::new(CLUSTER_JOBS));
    let first = copy(&cluster, &sandbox, "a", "");
    cluster.cancel(&sandbox, &first);
    cluster.cancel(&sandbox, &copy(&cluster, &sandbox, "b", "--from saved"));
    for file in files_in(&sandbox.path(format!("saved/{first}"))) {
        File::open(file).unwrap().set_modified(SystemTime::now()).unwrap();
    }
    cluster.cancel(&sandbox, &copy(&cluster, &sandbox, "c", "--from saved"));
    assert_eq!(sorted(published(&sandbox.path("out"))), ["-", "a", "b", "c"]);
}

#[test]
fn the_command_that_started_a_job_from_a_folder_also_resumes_it() {
    let (cluster, sandbox) = (Cluster::shared(), Sandbox::new(CLUSTER_JOBS));
    cluster.stop(&sandbox, &copy(&cluster, &sandbox, "a", ""), "");
    for line in ["b", "c", "d"] {
        cluster.cancel(&sandbox, &copy(&cluster, &sandbox, line, "--from savepoints"));
    }
    assert_eq!(sorted(published(&sandbox.path("out"))), ["-", "a", "b", "c", "d"]);
}

/// Like [`copy`], in a local run that is then stopped.
fn copy_locally(sandbox: &Sandbox, line: &str, flags: &str) {
    sandbox.write(&format!("in/{line}"), format!("{line}\n"));
    let mut child = sandbox.start(&format!("run {FLAGS} {flags}"));
    let is_copied = || published(&sandbox.path("out")).iter().any(|found| found == line);
    wait_until(|| is_copied() || child.try_wait().unwrap().is_some());
    signal(&child, "TERM");
    assert_contains(finish(child, b"").stderr, "stopped: ");
}

#[test]
fn a_local_run_does_not_go_back_behind_a_cluster_that_has_used_its_folder() {
    let (cluster, sandbox) = (Cluster::shared(), Sandbox::new(CLUSTER_JOBS));
    let assert_refused = |flags| {
        let said = sandbox.fail(&format!("run {FLAGS} {flags}"));
        assert_contains(said, "a cluster has used saved, so it is unclear what is newest");
    };
    copy_locally(&sandbox, "a", "");
    let first = cluster.stop(&sandbox, &copy(&cluster, &sandbox, "b", "--from saved"), "");
    assert_refused(String::new());
    copy_locally(&sandbox, "c", &format!("--from {first}"));
    copy_locally(&sandbox, "d", "");

    // The folder leads to that savepoint, and so to the local checkpoints that descend from it.
    let second = cluster.stop(&sandbox, &copy(&cluster, &sandbox, "e", "--from savepoints"), "");
    assert_refused(String::new());
    assert_refused(format!("--from {first}"));
    copy_locally(&sandbox, "f", &format!("--from {second}"));
    assert_eq!(sorted(published(&sandbox.path("out"))), ["-", "a", "b", "c", "d", "e", "f"]);
}

#[test]
fn the_command_that_started_a_local_run_from_a_folder_resumes_it_on_a_cluster() {
    let (cluster, sandbox) = (Cluster::shared(), Sandbox::new(CLUSTER_JOBS));
    copy_locally(&sandbox, "a", "--savepoint handover");
    copy_locally(&sandbox, "b", "--from handover");
    cluster.cancel(&sandbox, &copy(&cluster, &sandbox, "c", "--from handover"));
    let job = copy(&cluster, &sandbox, "d", "--from handover --keep-checkpoints 1");
    cluster.cancel(&sandbox, &job);
    let assert_unclear = || {
        let said = sandbox.fail(&cluster.submit(&format!("{FLAGS} --from handover --detach")));
        assert_contains(said, "cannot tell whether");
    };

    // A copy makes the local checkpoints look newer than the cluster's.
    let is_local = |file: &PathBuf| file.to_string_lossy().contains("saved/checkpoint-");
    for file in files_in(&sandbox.path("saved")).into_iter().filter(is_local) {
        File::open(file).unwrap().set_modified(SystemTime::now()).unwrap();
    }
    assert_unclear();

    // The local checkpoints that link the cluster's to the savepoint are pruned.
    let mut all = files_in(&sandbox.path(format!("saved/{job}"))).into_iter();
    let last = all.rfind(|file| file.ends_with("_metadata")).unwrap();
    copy_locally(&sandbox, "e", &format!("--from {} --keep-checkpoints 1", last.display()));
    assert_unclear();
    cluster.cancel(&sandbox, &copy(&cluster, &sandbox, "f", "--from saved"));
    assert_eq!(sorted(published(&sandbox.path("out"))), ["-", "a", "b", "c", "d", "e", "f"]);
}

#[test]
fn a_savepoint_is_named_and_resumes_a_job_that_has_failed_after_it() {
    let (cluster, sandbox) = (Cluster::shared(), Sandbox::new(CLUSTER_JOBS));
    sandbox.write("in/a", "a\n");
    let job = cluster.detach(&sandbox, &FLAGS.replace("copying", "jamming"));
    wait_until(|| published(&sandbox.path("out")) == ["a"]);
    let ended = sandbox.call(&format!("stop {job} --flink {}", cluster.url));
    assert_eq!(ended.status, Some(1));
    assert_contains(ended.stderr, "the door jams");
    cluster.cancel(&sandbox, &copy(&cluster, &sandbox, "b", &format!("--from {}", ended.stdout)));
    assert_eq!(sorted(published(&sandbox.path("out"))), ["-", "a", "b"]);
}

#[test]
fn a_local_savepoint_leads_to_the_job_that_has_gone_on_from_its_twin_whatever_the_clocks_say() {
    let (cluster, sandbox) = (Cluster::shared(), Sandbox::new(CLUSTER_JOBS));
    copy_locally(&sandbox, "a", "--savepoint first");
    let from_the_future = r#"{"job":"other","takenAt":9000000000000,"origin":null}"#;
    sandbox.write("saved/other/chainfuse-last-checkpoint", from_the_future);
    let said = sandbox.fail(&format!("run {FLAGS} --from first"));
    assert_contains(said, "to go back to first, use another checkpoint folder");
    copy_locally(&sandbox, "b", "--from first/checkpoint-00000001 --savepoint second");

    cluster.cancel(&sandbox, &copy(&cluster, &sandbox, "c", "--from saved"));
    cluster.cancel(&sandbox, &copy(&cluster, &sandbox, "d", "--from second"));
    assert_contains(sandbox.fail(&format!("run {FLAGS}")), "a cluster has used saved");
    assert_eq!(sorted(published(&sandbox.path("out"))), ["-", "a", "b", "c", "d"]);
}

#[test]
fn a_job_that_is_running_is_not_started_again_here_or_there() {
    let (cluster, sandbox) = (Cluster::shared(), Sandbox::new(CLUSTER_JOBS));
    copy_locally(&sandbox, "a", "--savepoint handover");
    let submit = cluster.submit(&format!("{FLAGS} --from handover --detach"));
    sandbox.write("in/b", "b\n");
    let local = sandbox.start(&format!("run {FLAGS} --from handover"));
    wait_until(|| published(&sandbox.path("out")).len() == 3);
    assert_contains(sandbox.fail(&submit), "saved: a local run is using it");
    signal(&local, "TERM");
    finish(local, b"");

    let job = copy(&cluster, &sandbox, "c", "--from handover");
    assert_contains(sandbox.fail(&submit), &format!("is running already, as {job}"));
    assert_contains(sandbox.fail(&format!("run {FLAGS}")), "another job is using it");
    cluster.cancel(&sandbox, &job);
    copy_locally(&sandbox, "d", &format!("--from saved/{job}"));
    assert_eq!(sorted(published(&sandbox.path("out"))), ["-", "a", "b", "c", "d"]);
}

#[test]
fn a_job_that_has_left_off_is_not_started_from_nothing() {
    let (cluster, sandbox) = (Cluster::shared(), Sandbox::new(CLUSTER_JOBS));
    std::os::unix::fs::symlink("saved", sandbox.path("link")).unwrap();
    let assert_refused = |help: &str| {
        for folder in ["saved", "./in/../link/"] {
            let said =
                sandbox.fail(&cluster.submit(&(FLAGS.replace("saved", folder) + " --detach")));
            assert_contains(&said, "a start from nothing would repeat its output");
            assert_contains(&said, help);
        }
    };
    copy_locally(&sandbox, "a", "");
    assert_refused("a local run has left off");
    let job = copy(&cluster, &sandbox, "b", "--from saved");
    cluster.cancel(&sandbox, &job);
    assert_refused(&format!("/{job} to `--from`"));
    let from = format!("--from saved/{job}");
    cluster.cancel(&sandbox, &copy(&cluster, &sandbox, "c", &from));
    cluster.stop(&sandbox, &copy(&cluster, &sandbox, "d", &from), "");
    assert_refused("the savepoint that it was stopped with");
    assert_eq!(sorted(published(&sandbox.path("out"))), ["-", "a", "b", "c", "d"]);
}

#[test]
fn jobs_share_a_checkpoint_folder_and_one_that_has_finished_runs_again() {
    let (cluster, sandbox) = (Cluster::shared(), Sandbox::new(CLUSTER_JOBS));
    cluster.cancel(&sandbox, &copy(&cluster, &sandbox, "1000", ""));
    for _ in 0..2 {
        fs::remove_dir_all(sandbox.path("out")).unwrap();
        sandbox.succeed(&cluster.submit(&FLAGS.replace("copying", "seconds")));
        assert_eq!(published(&sandbox.path("out")), ["1 by 2000"]);
    }
}

#[test]
fn a_shared_folder_does_not_stand_for_the_checkpoint_of_another_job() {
    let (cluster, ours, theirs) =
        (Cluster::shared(), Sandbox::new(CLUSTER_JOBS), Sandbox::new(CLUSTER_JOBS));
    let job = copy(&cluster, &ours, "a", "");
    cluster.cancel(&ours, &job);
    std::os::unix::fs::symlink(ours.path("saved"), theirs.path("saved")).unwrap();
    cluster.cancel(&theirs, &copy(&cluster, &theirs, "other", ""));
    let said = ours.fail(&cluster.submit(&format!("{FLAGS} --from saved --detach")));
    assert_contains(&said, "of a job with another name or other files");
    assert_contains(&said, &format!("saved/{job} to `--from`"));
    cluster.cancel(&ours, &copy(&cluster, &ours, "b", &format!("--from saved/{job}")));
    assert_eq!(sorted(published(&ours.path("out"))), ["-", "a", "b"]);
}

#[test]
fn a_job_does_not_go_on_from_another_that_was_started_from_the_same_savepoint() {
    let (cluster, ours, theirs) =
        (Cluster::shared(), Sandbox::new(CLUSTER_JOBS), Sandbox::new(CLUSTER_JOBS));
    let savepoint = cluster.stop(&ours, &copy(&cluster, &ours, "a", ""), "");
    let job = copy(&cluster, &ours, "b", "--from savepoints");
    cluster.cancel(&ours, &job);
    std::os::unix::fs::symlink(ours.path("saved"), theirs.path("saved")).unwrap();
    cluster.cancel(&theirs, &copy(&cluster, &theirs, "other", &format!("--from {savepoint}")));
    let said = ours.fail(&cluster.submit(&format!("{FLAGS} --from savepoints --detach")));
    assert_contains(&said, &format!("saved/{job} to `--from`"));
    cluster.cancel(&ours, &copy(&cluster, &ours, "c", &format!("--from saved/{job}")));
    assert_eq!(sorted(published(&ours.path("out"))), ["-", "a", "b", "c"]);
}
