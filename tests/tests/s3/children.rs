//! Two attempts of one subtask on a cluster, which write to the same prefix.

use std::io::{Read, Write};
use std::{fs, thread};

use crate::bridge::{ARGUMENTS, Bridge};
use crate::server::Server;
use crate::support::{Sandbox, assert_contains};

// How a bridge answers a child that asks whether it is the newest attempt.
const NEWEST: u8 = 2;
const REPLACED: u8 = 3;

#[test]
fn only_the_newest_attempt_removes_what_another_has_prepared() {
    let server = Server::start();
    server.put("in/rows", "{\"id\":1,\"text\":\"one\"}\n");
    let sandbox = Sandbox::new(env!("CARGO_BIN_EXE_convert"));
    server.expect(0, &sandbox, "submit --input @in --output @out --parallelism 1 --jar job.jar");
    let attempt = |answer: u8| {
        let bridge = Bridge::open(&sandbox, 1, || server.spawn(&sandbox, ARGUMENTS));
        fs::remove_file(sandbox.path("socket")).unwrap();
        let mut lifeline = bridge.lifeline.try_clone().unwrap();
        thread::spawn(move || {
            while lifeline.read_exact(&mut [0]).and_then(|()| lifeline.write_all(&[answer])).is_ok()
            {
            }
        });
        let outcome = bridge.read_input().map(|_| bridge.prepare());
        bridge.abandon();
        outcome.map(|()| server.keys("out"))
    };

    let prepared = attempt(NEWEST).unwrap();
    assert_eq!(prepared.len(), 1);
    assert_contains(
        attempt(REPLACED).unwrap_err(),
        "Flink has started this subtask anew elsewhere",
    );
    assert_eq!(server.keys("out"), prepared);
    let replaced = attempt(NEWEST).unwrap();
    assert!(replaced.len() == 1 && replaced != prepared, "{replaced:?}");
}
