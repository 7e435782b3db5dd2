//! Plays the bridge to one child, for what a real cluster cannot be brought to do.

use std::fs;
use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::{Child, Command};

use serde_json::{Value, json};

use crate::support::{Sandbox, finish};

// The protocol's version, and some of its kinds of frame.
const VERSION: i64 = 4;
const START: u8 = 0;
const OPEN: u8 = 2;
const SPLITS: u8 = 3;
const BATCH: u8 = 4;
const FINISH: u8 = 8;
const EXHAUSTED: u8 = 10;
const FAILED: u8 = 12;
const PREPARE: u8 = 13;

/// The arguments with which a child has to be started in its sandbox.
pub const ARGUMENTS: &str = "flink-subtask socket";

/// Unpacks the sandbox's `job.jar` there.
pub fn unpack(sandbox: &Sandbox) {
    let mut jar = Command::new("jar");
    assert!(jar.args(["xf", "job.jar"]).current_dir(&sandbox.folder).status().unwrap().success());
}

pub struct Bridge {
    child: Child,
    link: UnixStream,
    pub lifeline: UnixStream,
}

impl Bridge {
    /// Has the child that `spawn` starts run the first chain in `job.jar`, with so many `channels` on each keyed edge.
    pub fn open(sandbox: &Sandbox, channels: usize, spawn: impl FnOnce() -> Child) -> Self {
        unpack(sandbox);
        let folder = sandbox.path("chainfuse/job");
        let layout: Value =
            fs::read_to_string(folder.join("layout.json")).unwrap().parse().unwrap();
        let edges = layout["nodes"].as_array().unwrap().iter().map(|node| &node["inputs"][0][0]);
        let keyed = edges.filter(|edge| edge["partitioner"] == "HASH");
        let outputs: Vec<_> =
            keyed.map(|edge| json!({ "edge": edge["name"], "channels": channels })).collect();
        let assignment = json!({
            "folder": folder, "jobId": "", "node": 0, "index": 0, "parallelism": 1, "inputChannels": 0, "checkpointed": false,
            "outputs": outputs, "memory": { "managed": 0, "offHeap": 0 },
        });

        let server = UnixListener::bind(sandbox.path("socket")).unwrap();
        let child = spawn();
        let [link, lifeline] = [(); 2].map(|()| server.accept().unwrap().0);
        let this = Self { child, link, lifeline };
        this.send(START, VERSION, assignment.to_string().as_bytes());
        this.send(OPEN, 0, &[]);
        this
    }

    /// The batches that the child sends until its sources end, or else its error.
    pub fn read_input(&self) -> Result<Vec<Vec<u8>>, String> {
        self.batches_before(EXHAUSTED)
    }

    /// Has the child's sinks prepare all their output, which then awaits a commit.
    pub fn prepare(&self) {
        for (kind, number) in [(FINISH, 0), (PREPARE, 1)] {
            self.send(kind, number, &[]);
            self.batches_before(kind).unwrap();
        }
    }

    /// Goes as a TaskManager that dies does, and waits for the child to end.
    pub fn abandon(self) {
        self.lifeline.shutdown(Shutdown::Both).unwrap();
        finish(self.child, b"");
    }

    fn batches_before(&self, last: u8) -> Result<Vec<Vec<u8>>, String> {
        let mut batches = Vec::new();
        loop {
            match self.receive() {
                (SPLITS, splits) => self.send(SPLITS, 0, &splits),
                (BATCH, batch) => batches.push(batch),
                (FAILED, error) => return Err(String::from_utf8(error).unwrap()),
                (kind, _) if kind == last => return Ok(batches),
                _ => {}
            }
        }
    }

    fn send(&self, kind: u8, number: i64, body: &[u8]) {
        let length = u32::try_from(body.len()).unwrap().to_be_bytes();
        let frame = [&[kind, 0, 0, 0, 0], &number.to_be_bytes()[..], &length, body].concat();
        (&self.link).write_all(&frame).unwrap();
    }

    fn receive(&self) -> (u8, Vec<u8>) {
        let mut header = [0; 17];
        (&self.link).read_exact(&mut header).unwrap();
        let mut body = vec![0; u32::from_be_bytes(*header.last_chunk().unwrap()) as usize];
        (&self.link).read_exact(&mut body).unwrap();
        (header[0], body)
    }
}
