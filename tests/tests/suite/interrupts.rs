//! What Ctrl-C and SIGTERM leave behind.
#![cfg(unix)]

use std::io::Write;

use chainfuse::prelude::*;

use crate::support::{
    DEADLINE, Ended, Sandbox, assert_contains, at, files_in, folder, job, published, signal,
    stdout_lines, wait_until,
};

/// Sends the signal once the job has printed so many `lines`. Its standard input stays open.
fn interrupt(arguments: &str, name: &str, lines: usize) -> (Sandbox, Ended) {
    let sandbox = Sandbox::new(env!("CARGO_BIN_EXE_interrupted-jobs"));
    sandbox.write("in/long", "line\n".repeat(100_000));
    sandbox.write("short", "line\n");
    let mut child = sandbox.start(&format!("run {arguments}"));
    let (mut stdin, printed) = (child.stdin.take().unwrap(), stdout_lines(&mut child));
    stdin.write_all("line\n".repeat(lines).as_bytes()).unwrap();
    (0..lines).for_each(|_| _ = printed.recv_timeout(DEADLINE).unwrap());
    signal(&child, name);
    let output = child.wait_with_output().unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    (sandbox, Ended { status: output.status.code(), stdout: String::new(), stderr })
}

#[track_caller]
fn assert_discards(arguments: &str, name: &str, status: i32) {
    let (sandbox, ended) = interrupt(arguments, name, 10);
    assert_eq!(ended.status, Some(status), "{arguments}: {}", ended.stderr);
    assert_contains(ended.stderr, "nothing was published");
    assert!(files_in(&sandbox.path("out")).is_empty(), "{arguments}");
}

#[track_caller]
fn assert_publishes(arguments: &str) {
    let (sandbox, ended) = interrupt(&format!("{arguments} --parallelism 1"), "TERM", 3);
    assert_eq!(ended.status, Some(0), "{arguments}: {}", ended.stderr);
    assert!(published(&sandbox.path("out")).len() >= 3, "{arguments}");
}

#[test]
fn a_bounded_run_publishes_nothing() {
    for input in ["in", "iter", "function", "short --input iter"] {
        assert_discards(&format!("slow --input {input} --parallelism 1"), "INT", 130);
        assert_discards(
            &format!("slow --input {input} --parallelism 3 --no-chaining"),
            "TERM",
            143,
        );
    }
}

#[test]
fn a_timer_that_never_stops_does_not_hold_it_up() {
    assert_discards("ticker --input short --parallelism 2", "TERM", 143);
}

#[test]
fn a_run_that_cannot_be_repeated_publishes_what_it_has_read() {
    for input in ["stdin", "/dev/stdin", "endless", "watched", "stdin --input in"] {
        assert_publishes(&format!("slow --input {input}"));
    }
}

#[test]
fn so_does_one_that_is_drained_or_can_be_resumed() {
    for flag in ["--drain", "--checkpoint-dir saved", "--savepoint saved"] {
        assert_publishes(&format!("slow --input in {flag}"));
    }
}

#[test]
fn so_does_one_that_is_stopped_from_code() {
    let out = folder(&[]);
    let copy = job(|env| _ = env.source(iter(0..u64::MAX)).sink(file_sink(out.path()).lines()));
    let running = copy.start(at(1)).unwrap();
    wait_until(|| running.progress().records_out > 0);
    running.stopper().stop();
    let records = running.wait().unwrap().records_in;
    assert_eq!(published(out.path()).len() as u64, records);
}
