//! What `--from FOLDER` stands for when several runs have left something there.

use std::fs::File;
use std::time::SystemTime;

use crate::CLUSTER_JOBS;
use crate::cluster::Cluster;
use crate::support::{Sandbox, assert_contains, files_in, published, sorted, wait_until};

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
