//! Which sources a job can restart over, by itself.

use std::io::Write;
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use chainfuse::prelude::*;
use chainfuse::{Error, Summary};

use super::Sandbox;
use super::resumed::{run_until_stopped, stops};
use crate::support::{
    Ended, assert_contains, at, finish, folder, job, numbers, published, run, sorted, wait_until,
};

const TEN: &str = "0\n1\n2\n3\n4\n5\n6\n7\n8\n9\n";

fn flaky(input: &str, stdin: &str) -> (Sandbox, Ended) {
    let sandbox = Sandbox::new(env!("CARGO_BIN_EXE_interrupted-jobs"));
    sandbox.write("in", TEN);
    let flags = "--restarts 1 --checkpoint-dir saved --checkpoint-interval 1h --parallelism 1";
    let child = sandbox.start(&format!("run flaky --input {input} {flags}"));
    let ended = finish(child, stdin.as_bytes());
    (sandbox, ended)
}

#[test]
fn a_source_that_would_skip_records_is_named_after_the_first_error() {
    let mut cases = vec![("stdin", TEN, "stdin_text"), ("iter", "", "iter")];
    if cfg!(unix) {
        cases.push(("/dev/stdin", TEN, "files"));
    }
    for (input, stdin, name) in cases {
        let (sandbox, ended) = flaky(input, stdin);
        assert_eq!(ended.status, Some(1), "{input}: {}", ended.stderr);
        assert_contains(&ended.stderr, "error: operator `fail_once` (subtask 0) failed: a passing");
        assert_contains(&ended.stderr, &format!("not restarted, since the source `{name}`"));
        assert!(published(&sandbox.path("out")).is_empty());
    }
}

#[test]
fn a_file_replays_and_a_function_starts_over_before_the_first_checkpoint() {
    for (input, records) in [("in", 10), ("function", 1_000_000)] {
        let (sandbox, ended) = flaky(input, "");
        assert_contains(ended.stderr, "1 restart");
        assert_eq!(published(&sandbox.path("out")).len(), records);
    }
}

/// Runs `source` beside a watched folder. Once `ready` lines are published, and a further checkpoint
/// is complete, a file appears whose record fails once.
fn fail_later(
    ready: usize,
    source: impl FnOnce(&Env) -> BoxStream<String>,
) -> Result<(Summary, Vec<String>), Error> {
    let root = folder(&[("in/.late", b"late\n")]);
    let [inbox, out, saved] = ["in", "out", "saved"].map(|name| root.path().join(name));
    let has_failed = Arc::new(AtomicBool::new(false));
    let job = job(|env| {
        let watched = env.source(files(&inbox).lines().watch(SECOND / 100)).uid("in");
        let flaky = watched.filter(move |_| {
            assert!(has_failed.swap(true, Ordering::Relaxed), "a passing fault");
            true
        });
        flaky.union(source(env)).sink(file_sink(&out).lines()).uid("out");
    });
    let config = at(1).checkpoint_dir(saved).checkpoint_interval(SECOND / 100).restarts(1);
    let running = job.start(config)?;
    wait_until(|| published(&out).len() >= ready);
    let checkpoints = running.progress().checkpoints;
    wait_until(|| running.progress().checkpoints > checkpoints + 1);
    std::fs::rename(inbox.join(".late"), inbox.join("late")).unwrap();
    let is_published = || published(&out).iter().any(|line| line == "late");
    wait_until(|| running.ends_within(Duration::ZERO) || is_published());
    running.stopper().stop();
    Ok((running.wait()?, sorted(published(&out))))
}

#[test]
fn a_source_that_had_ended_is_no_obstacle_and_is_not_read_again() {
    let ended = |env: &Env| env.source(numbers(2)).map(|n| n.to_string()).boxed();
    let (summary, lines) = fail_later(2, ended).unwrap();
    assert_eq!(summary.restarts, 1);
    assert_eq!(lines, ["0", "1", "late"]);
}

#[test]
fn a_function_that_would_repeat_records_rules_out_a_restart() {
    let endless = |env: &Env| {
        env.source(numbers(u64::MAX)).filter(|&n| n == 0).map(|n| n.to_string()).boxed()
    };
    let error = fail_later(1, endless).unwrap_err();
    assert_eq!(error.operator(), Some("filter"));
    assert_contains(error, "not restarted, since the source `numbers` would repeat");
}

#[test]
fn an_open_socket_rules_out_a_restart() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    let serving = std::thread::spawn(move || {
        let (mut client, _) = server.accept().unwrap();
        client.write_all(b"first\n").unwrap();
        (server, client)
    });
    let error = fail_later(1, |env| env.source(socket_text("127.0.0.1", port)).boxed());
    assert_contains(error.unwrap_err(), "not restarted, since the source `socket_text`");
    drop(serving.join());
}

#[test]
fn a_socket_that_was_never_connected_is_tried_again() {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let saved = folder(&[]);
    let job = job(|env| _ = env.source(socket_text("127.0.0.1", port)).for_each(drop));
    let error = run(job, at(1).checkpoint_dir(saved.path()).restarts(1)).unwrap_err().to_string();
    assert!(error.contains("cannot connect") && !error.contains("not restarted"), "{error}");
}

#[cfg(feature = "async")]
#[test]
fn a_channel_that_was_quiet_since_the_checkpoint_is_no_obstacle() {
    let (sender, receiver) = tokio::sync::mpsc::channel(1);
    sender.try_send("first".to_owned()).unwrap();
    let quiet = |env: &Env| env.source(chainfuse::connectors::from_channel(receiver)).boxed();
    assert_eq!(fail_later(1, quiet).unwrap().1, ["first", "late"]);
}

#[test]
fn a_later_run_does_not_start_a_bounded_iterator_again() {
    for uid in [None, Some("first")] {
        let saved = folder(&[]);
        let joined = |uid: Option<&'static str>, words: [&str; 3]| {
            run_until_stopped(at(2).checkpoint_dir(saved.path()), |env, brake| {
                let words = env.source(iter(words.map(String::from)));
                let words = match uid {
                    Some(uid) => words.uid(uid).boxed(),
                    None => words.boxed(),
                };
                let keyed = words.filter(stops(brake)).parallelism(1).key_by(|_| &());
                keyed.reduce(|all, word| *all += &word).uid("joined").boxed()
            })
        };
        assert_eq!(joined(uid, ["a", "stop", "b"]).unwrap(), ["a", "astop"]);
        let refusal = joined(uid, ["a", "stop", "b"]).unwrap_err();
        assert_contains(refusal.to_string(), "the source `iter` was in the middle of its input");
        assert_eq!(joined(Some("second"), ["b", "c", "d"]).unwrap()[2], "astopbcd");
    }
}
