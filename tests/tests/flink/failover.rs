//! Jobs whose JobManager is replaced.

use std::fs;
use std::io::Write;
use std::net::TcpListener;

use crate::CLUSTER_JOBS;
use crate::cluster::Cluster;
use crate::support::{Sandbox, assert_contains, published, sorted, wait_until};

const FLAGS: &str = "--checkpoint-dir saved --checkpoint-interval 200ms";

/// One failover serves all the jobs, since it takes a while.
#[test]
fn a_job_goes_on_exactly_under_a_new_jobmanager_or_fails_by_name() {
    let cluster = Cluster::highly_available();
    let [replaying, listening, publishing, unsaved] = [(); 4].map(|()| Sandbox::new(CLUSTER_JOBS));
    let await_lines = |sandbox: &Sandbox, count| {
        wait_until(|| published(&sandbox.path("out")).len() >= count);
    };

    replaying.write("in/a", "a\n");
    let first = cluster.detach(&replaying, &format!("copying {FLAGS}"));
    await_lines(&replaying, 2);
    cluster.stop(&replaying, &first, "");
    let replayer = cluster.detach(&replaying, &format!("copying {FLAGS} --from savepoints"));
    cluster.await_checkpoints(&replayer, 1);
    fs::remove_dir_all(replaying.path("savepoints")).unwrap();

    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    let listener = cluster.detach(&listening, &format!("listening --port {port} {FLAGS}"));
    let (mut client, _) = server.accept().unwrap();
    writeln!(client, "heard").unwrap();
    await_lines(&listening, 1);

    publishing.write("in", "a\n");
    let publisher = cluster.detach(&publishing, "lingering");
    await_lines(&publishing, 1);

    unsaved.write("in/numbers", "1\n2\n");
    let summer = cluster.detach(&unsaved, "summing --parallelism 1");

    cluster.fail_over();
    assert_contains(cluster.await_failure(&listener), "the source `feed` cannot replay");
    assert_contains(cluster.await_failure(&publisher), "has failed while it was publishing");
    assert_eq!(published(&publishing.path("out")), ["a"]);
    replaying.write("in/b", "b\n");
    await_lines(&replaying, 3);
    cluster.stop(&replaying, &replayer, "");
    assert_eq!(sorted(published(&replaying.path("out"))), ["-", "a", "b"]);
    let vertices = || cluster.get(&format!("/jobs/{summer}"))["vertices"].take();
    wait_until(|| vertices()[1]["metrics"]["read-records"].as_u64() >= Some(2));
    cluster.stop(&unsaved, &summer, "");
    assert_eq!(published(&unsaved.path("out")), ["1", "3"]);
    wait_until(|| [&listener, &publisher].iter().all(|job| cluster.files_of(job).is_empty()));
}
