//! What a job takes along to the cluster, and what it shows there.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::CLUSTER_JOBS;
use crate::cluster::Cluster;
use crate::support::{Sandbox, assert_contains, finish, piped, published, sorted, wait_until};

#[test]
fn counts_metrics_logs_and_resources_reach_flink() {
    let (cluster, sandbox) = (Cluster::shared(), Sandbox::new(CLUSTER_JOBS));
    sandbox.write("in/lines", "a\nbb\nccc\n");
    let log = cluster.lines_during("log", || {
        let job = cluster.detach(&sandbox, "measured -D pipeline.name=renamed");
        let details = cluster.get(&format!("/jobs/{job}"));
        assert_eq!(details["name"], "renamed");
        let [reader, printer] = [0, 1].map(|index| &details["vertices"][index]);
        assert_ne!(reader["slotSharingGroupId"], printer["slotSharingGroupId"]);
        for (vertex, name, expected) in [
            (reader, "Source__in.numRecordsOut", "3"),
            (reader, "measure.numRecordsIn", "3"),
            (reader, "measure.numRecordsOut", "6"),
            (reader, "measure.seen", "3"),
            (reader, "measure.last", "3.0"),
            (reader, "measure.length_le_1", "1"),
            (reader, "measure.length_count", "3"),
            (reader, "measure.length_sum", "6.0"),
            (reader, "numRecordsOut", "6"),
            (printer, "numRecordsIn", "6"),
        ] {
            let vertex = vertex["id"].as_str().unwrap();
            let path = format!("/jobs/{job}/vertices/{vertex}/subtasks/0/metrics?get={name}");
            wait_until(|| cluster.get(&path)[0]["value"] == expected);
        }
        cluster.stop(&sandbox, &job, "");
    });
    let has = |parts: [&str; 2]| log.iter().any(|line| parts.iter().all(|it| line.contains(it)));
    assert!(has(["WARN chainfuse - Source: in -> measure (1/1)#0: ", "measuring"]), "{log:#?}");
    assert!(has(["cpuCores=0.25,", "taskOffHeapMemory=300.000mb"]), "{log:#?}");
}

#[test]
fn an_idle_source_holds_no_window_back_timers_fire_and_draining_fires_the_rest() {
    let (cluster, sandbox) = (Cluster::shared(), Sandbox::new(CLUSTER_JOBS));
    sandbox.write("in/times", "100\n200\n1500\n");
    fs::create_dir(sandbox.path("silent")).unwrap();
    let flags = "idle --parallelism 2 --checkpoint-dir saved --checkpoint-interval 50ms";
    let job = cluster.detach(&sandbox, flags);
    let output = || sorted(published(&sandbox.path("out")));
    wait_until(|| output().len() >= 4);
    assert_eq!(output(), ["2 by 1000", "rang 100", "rang 1500", "rang 200"]);
    cluster.stop(&sandbox, &job, "--drain");
    assert_eq!(output(), ["1 by 2000", "2 by 1000", "rang 100", "rang 1500", "rang 200"]);
}

#[test]
fn a_jar_holds_the_user_files_and_the_variables() {
    let (cluster, sandbox) = (Cluster::shared(), Sandbox::new(CLUSTER_JOBS));
    sandbox.write("grüße.txt", "outer");
    sandbox.write("folder/deep/inner", "inner");
    let mut submit = Command::new(CLUSTER_JOBS);
    submit.args("submit --env CLUSTER_TEST surroundings --jar job.jar --parallelism 1".split(' '));
    submit.envs([("CLUSTER_FLAG", "$(flag)"), ("CLUSTER_TEST", "named")]);
    let ended = finish(piped(submit.current_dir(&sandbox.folder)), b"");
    assert_eq!(ended.status, Some(0), "{}", ended.stderr);
    fs::remove_file(sandbox.path("grüße.txt")).unwrap();
    fs::remove_dir_all(sandbox.path("folder")).unwrap();

    let started = cluster.run_jar(&sandbox.path("job.jar"));
    cluster.await_finish(started["jobid"].as_str().unwrap());
    assert_eq!(published(&sandbox.path("out")), ["$(flag) outer inner named"]);
}

#[test]
fn records_of_megabytes_cross_between_processes_and_no_jar_stays() {
    let (cluster, sandbox) = (Cluster::shared(), Sandbox::new(CLUSTER_JOBS));
    assert_contains(sandbox.succeed(&cluster.submit("bulky")).stderr, "finished: ");
    let sizes = published(&sandbox.path("out"));
    assert!(
        sorted(sizes.iter().map(|size| size.parse::<u8>().unwrap()).collect())
            .into_iter()
            .eq(0..12)
    );
    assert_eq!(cluster.get("/jars")["files"], json!([] as [Value; 0]));
}

#[test]
fn writers_combine_records_but_none_that_a_restored_window_takes_for_late() {
    let (cluster, sandbox) = (Cluster::shared(), Sandbox::new(CLUSTER_JOBS));
    let output = || sorted(published(&sandbox.path("out")));
    let flags = "forgetful --parallelism 2 --checkpoint-dir saved --checkpoint-interval 50ms";
    let metric = |job: &str, vertex: usize, name: &str| {
        let vertex = cluster.get(&format!("/jobs/{job}"))["vertices"][vertex]["id"].take();
        let path = format!(
            "/jobs/{job}/vertices/{}/subtasks/metrics?get={name}",
            vertex.as_str().unwrap()
        );
        cluster.get(&path)[0]["sum"].as_f64()
    };
    sandbox.write("in/a", "100\n".repeat(10_000) + "5100\n");
    let job = cluster.detach(&sandbox, flags);
    wait_until(|| {
        output() == ["10000 by 1000"] && metric(&job, 1, "count.numRecordsIn") == Some(10_001.0)
    });
    wait_until(|| {
        metric(&job, 0, "numRecordsOut").is_some_and(|sent| (1.0..1000.0).contains(&sent))
    });

    Cluster::kill(&cluster.children()[0].0);
    wait_until(|| cluster.restores(&job) == 1);
    sandbox.write("in/b", "200\n300\n7100\n");
    wait_until(|| metric(&job, 1, "count.numLateRecordsDropped") == Some(2.0));
    cluster.stop(&sandbox, &job, "--drain");
    assert_eq!(output(), ["1 by 6000", "1 by 8000", "10000 by 1000"]);
}
