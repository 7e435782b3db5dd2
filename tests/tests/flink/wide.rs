//! A writer with more readers than the cluster has slots. The test plays its bridge.

use std::fs;
use std::io::{Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Command;
use std::time::Instant;

use serde_json::{Value, json};

use crate::CLUSTER_JOBS;
use crate::support::{Sandbox, finish};

const CHANNELS: usize = 128;

// The protocol's version, and some of its kinds of frame.
const VERSION: i64 = 4;
const START: u8 = 0;
const OPEN: u8 = 2;
const SPLITS: u8 = 3;
const BATCH: u8 = 4;
const EXHAUSTED: u8 = 10;
const FAILED: u8 = 12;

fn send(mut link: &UnixStream, kind: u8, number: i64, body: &[u8]) {
    let length = u32::try_from(body.len()).unwrap().to_be_bytes();
    link.write_all(&[&[kind, 0, 0, 0, 0], &number.to_be_bytes()[..], &length, body].concat())
        .unwrap();
}

fn receive(mut link: &UnixStream) -> (u8, Vec<u8>) {
    let mut header = [0; 17];
    link.read_exact(&mut header).unwrap();
    let mut body = vec![0; u32::from_be_bytes(*header.last_chunk().unwrap()) as usize];
    link.read_exact(&mut body).unwrap();
    (header[0], body)
}

#[test]
fn channels_without_records_get_at_most_one_batch_a_millisecond_between_them() {
    let sandbox = Sandbox::new(CLUSTER_JOBS);
    sandbox.succeed("submit ticking --max-parallelism 128 --jar job.jar");
    assert!(
        Command::new("jar")
            .args(["xf", "job.jar"])
            .current_dir(&sandbox.folder)
            .status()
            .unwrap()
            .success()
    );
    let folder = sandbox.path("chainfuse/job");
    let layout: Value = fs::read_to_string(folder.join("layout.json")).unwrap().parse().unwrap();
    let mut edges = layout["nodes"].as_array().unwrap().iter().map(|node| &node["inputs"][0][0]);
    let edge = &edges.find(|edge| edge["partitioner"] == "HASH").unwrap()["name"];
    let assignment = json!({
        "folder": folder, "jobId": "", "node": 0, "index": 0, "parallelism": 1, "inputChannels": 0, "checkpointed": false,
        "outputs": [{ "edge": edge, "channels": CHANNELS }], "memory": { "managed": 0, "offHeap": 0 },
    });

    let (server, began) = (UnixListener::bind(sandbox.path("socket")).unwrap(), Instant::now());
    let child = sandbox.start("flink-subtask socket");
    let [link, lifeline] = [(); 2].map(|()| server.accept().unwrap().0);
    send(&link, START, VERSION, assignment.to_string().as_bytes());
    send(&link, OPEN, 0, &[]);
    let mut batches = [0; CHANNELS];
    loop {
        match receive(&link) {
            (SPLITS, splits) => send(&link, SPLITS, 0, &splits),
            (BATCH, batch) => batches[usize::from(batch[3])] += 1,
            (FAILED, error) => panic!("{}", String::from_utf8_lossy(&error)),
            (EXHAUSTED, _) => break,
            _ => {}
        }
    }
    let pauses = began.elapsed().as_millis() / CHANNELS as u128;
    drop(lifeline);
    finish(child, b"");
    batches.sort_unstable();
    // Each also gets a first batch, a last one, and the end of the stream. One has all the records.
    assert!(
        batches[..CHANNELS - 1].iter().all(|count| (4..=pauses + 3).contains(count)),
        "{pauses}: {batches:?}"
    );
}
