//! `submit` and `stop` against mocks of a JobManager, for what a real one does too rarely.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::mpsc::{self, Receiver};
use std::{fs, thread};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::JOBS;
use crate::bridge::unpack;
use crate::support::{Ended, Sandbox, assert_contains, files_in, piped, wait_until};

const JOB: &str = "0123456789abcdef0123456789abcdef";

/// A status and a body. The status 0 stands for a connection that breaks.
type Answer = (u16, Value);

/// A server that gives these answers in turn, and then the last again. It tells each request that it gets.
fn mock(answers: Vec<Answer>) -> (String, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, (sender, requests)) =
        (listener.local_addr().unwrap().to_string(), mpsc::channel());
    thread::spawn(move || {
        for (turn, mut stream) in listener.incoming().flatten().enumerate() {
            _ = sender.send(read_request(&stream));
            if let (status @ 1.., body) = &answers[turn.min(answers.len() - 1)] {
                let body = body.to_string();
                _ = write!(
                    stream,
                    "HTTP/1.1 {status} Mock\r\nContent-Length: {}\r\n\r\n{body}",
                    body.len()
                );
            }
        }
    });
    (address, requests)
}

fn read_request(stream: &TcpStream) -> String {
    let (mut reader, mut request) = (BufReader::new(stream), String::new());
    while reader.read_line(&mut request).unwrap() > 2 {}
    let length =
        request.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    reader.take(length.unwrap_or(0)).read_to_string(&mut request).unwrap();
    request
}

fn state(name: &str) -> Answer {
    (200, json!({ "state": name, "duration": 1 }))
}

fn accepted() -> Answer {
    (202, json!({}))
}

fn written() -> Answer {
    (200, json!({ "operation": { "location": "file:/saved" } }))
}

fn failed(trace: &str) -> Answer {
    (200, json!({ "operation": { "failure-cause": { "stack-trace": trace } } }))
}

fn version(name: &str) -> Answer {
    (200, json!({ "flink-version": name, "slots-total": 8, "slots-available": 8 }))
}

/// How `stop` ends, and the bodies of its requests to stop.
fn stop(answers: Vec<Answer>) -> (Ended, Vec<String>) {
    let (url, requests) = mock(answers);
    let ended = Sandbox::new(JOBS).call(&format!("stop {JOB} --flink {url} --savepoint saved"));
    (ended, requests.try_iter().filter(|request| request.starts_with("POST")).collect())
}

#[test]
fn stop_waits_for_tasks_and_rides_out_lost_answers_and_the_end_of_the_cluster() {
    let starting =
        (200, json!({ "state": "RUNNING", "vertices": [{ "tasks": { "INITIALIZING": 1 } }] }));
    let (lost, no_leader) = (|| (0, Value::Null), (503, json!({ "errors": ["leader election"] })));
    let (ended, posts) = stop(vec![
        state("RESTARTING"),
        starting,
        state("RUNNING"),
        accepted(),
        failed("CheckpointException: Not all required tasks are currently running."),
        state("RUNNING"),
        lost(),
        accepted(),
        lost(),
        (502, Value::Null),
        no_leader,
        (500, json!({ "errors": ["Ask timed out"] })),
        written(),
        lost(),
    ]);
    assert_eq!((ended.status, &*ended.stdout), (Some(0), "file:/saved\n"), "{}", ended.stderr);
    assert!(
        matches!(&posts[..], [first, second, again] if first != second && second == again),
        "{posts:#?}"
    );
}

#[test]
fn stop_names_a_savepoint_that_was_written_whatever_follows() {
    let trace = format!(
        "A savepoint has been created at: file:/saved, but the corresponding job {JOB} failed\nCaused by: full"
    );
    let (ended, _) = stop(vec![state("RUNNING"), accepted(), failed(&trace)]);
    assert_eq!((ended.status, &*ended.stdout), (Some(1), "file:/saved\n"));
    assert_contains(ended.stderr, "is whole, but the job has failed after it: full");

    let forgotten =
        (404, json!({ "errors": ["There is no savepoint operation with that triggerId"] }));
    let latest = json!({ "latest": { "savepoint": { "checkpoint_type": "SYNC_SAVEPOINT", "external_path": "file:/saved" } } });
    let (ended, _) = stop(vec![
        state("RUNNING"),
        accepted(),
        forgotten,
        state("FINISHED"),
        (200, latest),
        state("FINISHED"),
    ]);
    assert_eq!((ended.status, &*ended.stdout), (Some(0), "file:/saved\n"), "{}", ended.stderr);

    let (ended, _) = stop(vec![state("RUNNING"), accepted(), failed("Caused by: no such folder")]);
    assert_contains(ended.stderr, "cannot write the savepoint: Caused by: no such folder");
}

#[test]
fn an_unreachable_strange_or_unsupported_cluster_is_refused() {
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let supported = "and this build supports 1.20, 2.0, 2.1, 2.2, 2.3";
    for (url, message) in [
        (format!("http://me:secret@{closed}"), format!("cannot reach Flink at http://{closed}: ")),
        (mock(vec![(404, Value::Null)]).0, "does not answer as Flink does, but with 404".into()),
        (
            mock(vec![(401, Value::Null)]).0,
            "401 Unauthorized\nhelp: check the `user:password@`".into(),
        ),
        (mock(vec![version("1.19.3")]).0, format!("runs Flink 1.19.3, {supported}")),
        (mock(vec![version("2.10.0")]).0, format!("runs Flink 2.10.0, {supported}")),
    ] {
        let said = Sandbox::new(JOBS).fail(&format!("submit fused --flink {url}"));
        assert_contains(&said, &message);
        assert!(!said.contains("secret"));
    }
    let ended = Sandbox::new(JOBS).call("submit fused");
    assert_eq!(ended.status, Some(2));
    assert_contains(ended.stderr, "name a cluster with `--flink URL`");
}

#[test]
fn a_mistyped_port_is_refused() {
    for port in ["81x81", "80810", ""] {
        let said = Sandbox::new(JOBS)
            .fail(&format!("submit fused --jar job.jar --flink 127.0.0.1:{port}"));
        assert_contains(said, "its port is not a number");
    }
}

#[test]
fn any_password_or_a_token_reaches_the_cluster() {
    let basic = |login: &str| format!("Basic {}", BASE64_STANDARD.encode(login));
    for (before, flags, expected) in [
        ("http://me:a/b#c?d@e@", "", basic("me:a/b#c?d@e")),
        ("me:a%2Fb%23://@", "", basic("me:a/b#://")),
        ("", "--flink-token abc.def", "Bearer abc.def".into()),
    ] {
        let (address, requests) = mock(vec![version("0.1")]);
        Sandbox::new(JOBS)
            .fail(&format!("submit fused --flink {before}{address}/#/overview {flags}"));
        let request = requests.recv().unwrap();
        assert_contains(&request, "GET /overview ");
        assert_contains(&request, &format!("authorization: {expected}\r\n"));
    }
}

#[test]
fn the_credentials_of_the_cluster_stay_out_of_the_jar() {
    for flags in [
        "--flink http://me:open/sesame@127.0.0.1:1",
        "--flink=http://me:open/sesame@127.0.0.1:1",
        "--flink http://127.0.0.1:1 --flink-token open/sesame",
        "--flink http://127.0.0.1:1 --flink-token=open/sesame",
    ] {
        let sandbox = Sandbox::new(JOBS);
        sandbox.succeed(&format!("submit fused --jar job.jar {flags}"));
        unpack(&sandbox);
        let files = files_in(sandbox.folder.path());
        let texts: String = files.iter().filter_map(|file| fs::read_to_string(file).ok()).collect();
        assert_contains(&texts, "http://127.0.0.1:1");
        assert!(!texts.contains("open/sesame"));
    }
}

#[test]
fn a_client_certificate_and_an_authority_of_ones_own_are_used() {
    let sandbox = Sandbox::new(JOBS);
    let make = concat!(
        "home=.; source ",
        env!("CARGO_MANIFEST_DIR"),
        "/../tools/servers.sh; make_certificate"
    );
    assert!(
        Command::new("bash")
            .args(["-c", make])
            .current_dir(&sandbox.folder)
            .status()
            .unwrap()
            .success()
    );
    let body = version("0.1").1.to_string();
    sandbox.write(
        "overview",
        format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{body}", body.len()),
    );
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let serve = format!(
        "s_server -accept {address} -HTTP -cert certificate.pem -key key.pem -CAfile authority.pem -Verify 1"
    );
    let mut server =
        piped(Command::new("openssl").args(serve.split(' ')).current_dir(&sandbox.folder));
    wait_until(|| TcpStream::connect(address).is_ok());
    let said = [
        "--flink-ca authority.pem --flink-cert certificate.pem --flink-key key.pem",
        "--flink-ca authority.pem",
        "--flink-cert certificate.pem --flink-key key.pem",
        "--flink-cert certificate.pem",
    ]
    .map(|flags| sandbox.call(&format!("submit fused --flink https://{address} {flags}")).stderr);
    server.kill().unwrap();
    server.wait().unwrap();
    assert_contains(&said[0], "runs Flink 0.1");
    assert_contains(&said[1], "cannot reach Flink");
    assert_contains(&said[2], "`--flink-ca` names the authority");
    assert_contains(&said[3], "certificate.pem has no unencrypted private key");
}
