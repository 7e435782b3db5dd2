//! Order and time hold on a cluster as they do in one process.

use std::io::Write;
use std::net::TcpListener;

use chainfuse::checkpoint::Checkpoint;
use chainfuse_tests::sequences::{Event, Scenario};

use crate::CLUSTER_JOBS;
use crate::cluster::Cluster;
use crate::support::{Sandbox, assert_contains, finish, published, sorted, wait_until};

const SEQUENCES: &str = env!("CARGO_BIN_EXE_sequences");

#[track_caller]
fn assert_equals_model(sandbox: &Sandbox, scenario: &Scenario, case: &str) {
    let (found, expected) = (sorted(published(&sandbox.path("out"))), scenario.expected());
    let difference = found.iter().zip(&expected).find(|(found, expected)| found != expected);
    assert_eq!((difference, found.len()), (None, expected.len()), "{case}");
}

#[test]
fn order_sensitive_jobs_equal_their_model_across_a_kill_and_a_rescale() {
    let cluster = Cluster::shared();
    for (seed, before, after, chaining) in
        [(0, 2, 3, ""), (1, 3, 2, "--no-chaining"), (5, 1, 3, ""), (6, 3, 2, ""), (10, 2, 3, "")]
    {
        let (scenario, sandbox) = (Scenario::new(seed), Sandbox::new(SEQUENCES));
        scenario.write_files(&sandbox.path("in")).unwrap();
        let job = format!("--seed {seed} {chaining} --parallelism");
        let mut local = sandbox.start(&format!(
            "run {job} {before} --checkpoint-dir saved --checkpoint-interval 10ms --reach {} --stall",
            scenario.events().len() * 2 / 3
        ));
        wait_until(|| sandbox.path("reached").exists());
        local.kill().unwrap();
        assert_eq!(finish(local, b"").status, None);
        // A barrier may still have been on its way.
        let from =
            if Checkpoint::open(sandbox.path("saved")).is_ok() { "--from saved" } else { "" };
        sandbox.succeed(&cluster.submit(&format!("{job} {after} {from}")));
        assert_equals_model(&sandbox, &scenario, &job);
    }
}

#[test]
fn the_lines_of_a_socket_keep_their_order() {
    let (cluster, scenario) = (Cluster::shared(), Scenario::new(3));
    let (sandbox, server) = (Sandbox::new(SEQUENCES), TcpListener::bind("127.0.0.1:0").unwrap());
    let job = format!("--seed 3 --parallelism 3 --port {}", server.local_addr().unwrap().port());
    let submit = sandbox.start(&cluster.submit(&job));
    let lines: String = scenario.events().iter().map(Event::line).collect();
    server.accept().unwrap().0.write_all(lines.as_bytes()).unwrap();
    let ended = finish(submit, b"");
    assert_eq!(ended.status, Some(0), "{}", ended.stderr);
    assert_equals_model(&sandbox, &scenario, &job);
}

const UNSORTED: &str = "100\n5100\n200\n300\n6100\n";

#[test]
fn late_records_in_bounded_input_fail_the_job_and_nothing_is_published() {
    let (cluster, sandbox) = (Cluster::shared(), Sandbox::new(CLUSTER_JOBS));
    sandbox.write("in", UNSORTED);
    let ended = finish(sandbox.start(&cluster.submit("seconds --parallelism 1")), b"");
    assert_eq!(ended.status, Some(1));
    assert_contains(&ended.stderr, "(uid \"count\"");
    assert_contains(&ended.stderr, "it dropped 2 late records, and a bound of 5s would have kept");
    assert_eq!(published(&sandbox.path("out")), [""; 0]);
}

#[test]
fn late_records_do_not_fail_an_endless_job_that_is_drained() {
    let (cluster, sandbox) = (Cluster::shared(), Sandbox::new(CLUSTER_JOBS));
    sandbox.write("in/a", UNSORTED);
    let job = cluster
        .detach(&sandbox, "seconds --watch --checkpoint-dir saved --checkpoint-interval 100ms");
    wait_until(|| published(&sandbox.path("out")).len() == 2);
    cluster.stop(&sandbox, &job, "--drain");
    assert_eq!(sorted(published(&sandbox.path("out"))), ["1 by 1000", "1 by 6000", "1 by 7000"]);
}
