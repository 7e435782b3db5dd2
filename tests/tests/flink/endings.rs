//! A job without checkpoints publishes all its output or none.

use std::fs;
use std::process::Child;

use serde_json::Value;

use crate::CLUSTER_JOBS;
use crate::cluster::Cluster;
use crate::support::{
    Sandbox, assert_contains, files_in, finish, published, signal, sorted, stdout_lines, wait_until,
};

/// A job whose sink has written all its input, while another task waits for a verdict.
struct Trial {
    sandbox: Sandbox,
    submit: Child,
    job: String,
}

impl Trial {
    fn start(cluster: &Cluster, flags: &str) -> Self {
        let sandbox = Sandbox::new(CLUSTER_JOBS);
        sandbox.write("in", "a\nb\n");
        let mut submit = sandbox.start(&cluster.submit(&format!("judged {flags}")));
        let job = stdout_lines(&mut submit).recv().unwrap();
        let length = |file| fs::read(file).map_or(0, |bytes| bytes.len());
        wait_until(|| files_in(&sandbox.path("out")).into_iter().map(length).sum::<usize>() == 4);
        Self { sandbox, submit, job }
    }

    /// Returns once the job has heard it.
    fn pronounce(&self, verdict: &str) {
        self.sandbox.write("draft", verdict);
        fs::rename(self.sandbox.path("draft"), self.sandbox.path("verdict")).unwrap();
        wait_until(|| !self.sandbox.path("verdict").exists());
    }

    #[track_caller]
    fn assert_ends(self, status: i32, message: &str, output: &[&str]) {
        let ended = finish(self.submit, b"");
        assert_eq!(sorted(published(&self.sandbox.path("out"))), output);
        assert_eq!(ended.status, Some(status), "{}", ended.stderr);
        assert_contains(ended.stderr, message);
    }
}

#[test]
fn nothing_is_published_if_the_last_task_fails() {
    let cluster = Cluster::shared();
    let trial = Trial::start(&cluster, "");
    trial.pronounce("guilty");
    trial.assert_ends(1, "failed: guilty", &[]);
}

#[test]
fn nothing_is_published_if_the_job_is_cancelled() {
    let cluster = Cluster::shared();
    let trial = Trial::start(&cluster, "");
    cluster.cancel(&trial.sandbox, &trial.job);
    trial.assert_ends(1, "the job has been cancelled", &[]);
}

#[test]
fn nothing_is_published_after_an_interrupt_and_the_status_says_so() {
    let cluster = Cluster::shared();
    for (name, status) in [("INT", 130), ("TERM", 143)] {
        let trial = Trial::start(&cluster, "");
        signal(&trial.submit, name);
        trial.assert_ends(status, "interrupted", &[]);
    }
}

#[test]
fn all_is_published_once_when_a_restart_succeeds() {
    let cluster = Cluster::shared();
    let trial = Trial::start(&cluster, "-D restart-strategy.type=fixed-delay");
    trial.pronounce("guilty");
    assert_eq!(published(&trial.sandbox.path("out")), [""; 0]);
    trial.pronounce("pass");
    trial.assert_ends(0, "finished: ", &["a", "b"]);
}

#[test]
fn a_savepoint_publishes_with_and_without_draining() {
    let cluster = Cluster::shared();
    for flags in ["", "--drain"] {
        let sandbox = Sandbox::new(CLUSTER_JOBS);
        fs::create_dir(sandbox.path("in")).unwrap();
        let job = cluster.detach(&sandbox, "copying");
        let vertices = || cluster.get(&format!("/jobs/{job}"))["vertices"].take();
        let has_written = |vertex: &Value| vertex["metrics"]["write-records"] == 1;
        wait_until(|| vertices().as_array().unwrap().iter().any(has_written));
        cluster.stop(&sandbox, &job, flags);
        assert_eq!(published(&sandbox.path("out")), ["-"]);
    }
}
