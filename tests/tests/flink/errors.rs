//! What goes wrong, in the user's words.

use std::io::Write;
use std::net::TcpListener;
use std::process::Command;
use std::{fs, thread};

use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::support::{Sandbox, assert_contains, finish, piped, published, wait_until};
use crate::{CLUSTER_JOBS, JOBS, RUNNING_TOTALS};

#[test]
fn an_error_or_a_panic_fails_the_job_with_its_own_message_and_the_taskmanagers_stay() {
    let (cluster, sandbox) = (Cluster::shared(), Sandbox::new(JOBS));
    let checkpointed = "--checkpoint-dir saved --allow-generated-ids";
    for (flags, verb) in [("", "failed"), ("--panics", "panicked"), (checkpointed, "failed")] {
        let said = sandbox.fail(&cluster.submit(&format!("failing {flags}")));
        let culprit = r#"operator `refuse_three` (uid "refuse", subtask 0)"#;
        assert!(
            said.ends_with(&format!("\nerror: {culprit} {verb}: three is too many\n")),
            "{said}"
        );
    }
    assert_eq!(cluster.get("/overview")["taskmanagers"], 2);
}

#[test]
fn restarts_do_not_start_an_iterator_anew() {
    let (cluster, sandbox) = (Cluster::shared(), Sandbox::new(JOBS));
    for flags in [
        "-D restart-strategy.type=fixed-delay",
        "--checkpoint-dir saved --allow-generated-ids --restarts 2",
        "--checkpoint-interval 1s --allow-generated-ids --restarts 2",
    ] {
        let log = cluster.lines_during("log", || {
            let said = sandbox.fail(&cluster.submit(&format!("failing {flags}")));
            assert_contains(&said, "three is too many");
            assert_contains(&said, "error: the source `iter` cannot replay");
        });
        assert_eq!(log.iter().filter(|line| line.ends_with("close ran")).count(), 1);
    }
}

#[test]
fn a_lost_child_fails_a_job_that_reads_a_socket() {
    let (cluster, sandbox) = (Cluster::shared(), Sandbox::new(CLUSTER_JOBS));
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    let flags =
        format!("listening --port {port} --checkpoint-dir saved --checkpoint-interval 50ms");
    let mut submit = sandbox.start(&cluster.submit(&flags));
    thread::spawn(move || {
        let mut clients = Vec::new();
        for mut client in server.incoming().flatten() {
            _ = writeln!(client, "line {}", clients.len());
            clients.push(client);
        }
    });
    wait_until(|| !published(&sandbox.path("out")).is_empty());
    Cluster::kill(&cluster.children()[0].0);
    wait_until(|| {
        assert_eq!(published(&sandbox.path("out")), ["line 0"]);
        submit.try_wait().unwrap().is_some()
    });
    let ended = finish(submit, b"");
    assert_eq!(ended.status, Some(1));
    assert_contains(&ended.stderr, "was killed by signal 9");
    assert_contains(&ended.stderr, "error: the source `feed` cannot replay");
}

#[test]
fn a_child_that_cannot_do_its_part_says_why() {
    let (cluster, sandbox) = (Cluster::shared(), Sandbox::new(CLUSTER_JOBS));
    assert_contains(sandbox.fail(&cluster.submit("aborting")), "ended with status 7\n  last words");
    assert_contains(Sandbox::new(JOBS).fail(&cluster.submit("echo")), "has no standard input");
    assert_contains(sandbox.fail(&cluster.submit("collecting")), "has no memory for `collect`");

    let mut submit = Command::new(CLUSTER_JOBS);
    submit.args(cluster.submit("fickle").split(' ')).env("CLUSTER_FLAG", "here");
    assert_contains(finish(piped(&mut submit), b"").stderr, "plans another job on the cluster");
}

#[test]
fn an_executable_that_does_not_fit_is_named_for_what_it_is() {
    let (cluster, sandbox) = (Cluster::shared(), Sandbox::new(JOBS));
    let mut foreign = fs::read("/bin/true").unwrap();
    foreign[18] = 40;
    sandbox.write("foreign", foreign);
    for (executable, message) in [
        ("foreign", "the executable is for arm Linux, and the TaskManager runs on "),
        ("/bin/true", "ended with status 0\nhelp: `--executable` has to be this program"),
        ("absent", "the executable absent is not a file"),
    ] {
        let flags = format!("fused --executable {executable}");
        assert_contains(sandbox.fail(&cluster.submit(&flags)), message);
    }
}

#[test]
fn a_job_that_the_cluster_cannot_take_is_refused() {
    let (cluster, sandbox) = (Cluster::shared(), Sandbox::new(RUNNING_TOTALS));
    sandbox.write("in", "");
    sandbox.write("damaged/checkpoint-00000001", "nonsense");
    for (flags, message) in [
        ("--parallelism 100", "the job needs 100 slots, and "),
        ("--from damaged --detach", "checkpoint-00000001 is damaged"),
        ("--from nowhere", "the cluster cannot find file:///"),
        ("--from damaged", "checkpoint-00000001 is damaged"),
        (
            "-D execution.checkpointing.unaligned.enabled=true",
            "unaligned checkpoints are not supported",
        ),
        ("-D execution.checkpointing.interval=soon", "'soon'"),
        ("-D pipeline.vertex-name-include-index-prefix=true", "Flink plans the job otherwise"),
    ] {
        let said = sandbox.fail(&cluster.submit(&format!("--input in --output out {flags}")));
        assert_contains(&said, message);
        assert!(!said.contains("\tat "), "{said}");
    }
    let unknown = format!("cancel {} --flink {}", "0".repeat(32), cluster.url);
    assert_contains(sandbox.fail(&unknown), "knows no such job");
}

#[test]
fn state_that_no_longer_fits_is_refused() {
    let (cluster, sandbox) = (Cluster::shared(), Sandbox::new(CLUSTER_JOBS));
    sandbox.write("in/times", "");
    fs::create_dir(sandbox.path("silent")).unwrap();
    let job = cluster
        .detach(&sandbox, "idle --parallelism 1 --checkpoint-dir saved --checkpoint-interval 50ms");
    cluster.await_checkpoints(&job, 1);
    cluster.stop(&sandbox, &job, "");
    let said = sandbox.fail(&cluster.submit("measured --from savepoints"));
    assert_contains(said, "--drop-unclaimed-state");
    let said = sandbox.fail(&cluster.submit("idle --from savepoints --max-parallelism 7"));
    assert_contains(said, "maximum parallelism");

    let job = cluster.detach(&sandbox, "measured --from savepoints --drop-unclaimed-state -D execution.checkpointing.interval=50ms");
    cluster.await_checkpoints(&job, 1);
    cluster.stop(&sandbox, &job, "");
}

#[test]
fn a_jar_names_the_versions_of_flink_that_it_runs_on() {
    let (cluster, sandbox) = (Cluster::shared(), Sandbox::new(JOBS));
    sandbox.succeed("submit fused --jar job.jar");
    let layout = "chainfuse/job/layout.json";
    let jar = |action| {
        Command::new("jar").args([action, "job.jar", layout]).current_dir(&sandbox.folder).status()
    };
    assert!(jar("xf").unwrap().success());
    let mut content: Value = fs::read_to_string(sandbox.path(layout)).unwrap().parse().unwrap();
    content["flinkVersions"] = json!(["1.2", "7.0"]);
    sandbox.write(layout, content.to_string());
    assert!(jar("uf").unwrap().success());
    let version = cluster.get("/overview")["flink-version"].take();
    let message =
        format!("this is Flink {}, and the jar supports 1.2, 7.0", version.as_str().unwrap());
    assert_contains(cluster.run_jar(&sandbox.path("job.jar")), &message);
}

#[test]
fn a_missing_jdk_is_named() {
    let empty = tempfile::tempdir().unwrap();
    let mut submit = Command::new(JOBS);
    submit.args(["submit", "fused", "--jar", "job.jar"]).current_dir(&empty);
    let ended =
        finish(piped(submit.env("PATH", empty.path()).env("XDG_CACHE_HOME", empty.path())), b"");
    assert_eq!(ended.status, Some(1));
    assert_contains(ended.stderr, "`submit` needs a JDK, version 17 or later, and Maven");
}

#[test]
fn a_storage_from_code_is_refused_unless_a_flag_replaces_it() {
    let sandbox = Sandbox::new(crate::JOBS);
    let submit = |flags: &[&str]| {
        let mut command = std::process::Command::new(crate::JOBS);
        command.args(["submit", "fused", "--jar", "job.jar", "--parallelism", "1"]);
        command.args(flags).env("FROM_CODE", "1");
        command.current_dir(&sandbox.folder).output().unwrap()
    };
    assert_contains(
        String::from_utf8_lossy(&submit(&[]).stderr),
        "does not take the checkpoint storage",
    );
    assert!(submit(&["--checkpoint-dir", "saved"]).status.success());
}
