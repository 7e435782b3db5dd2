//! Checkpoints, sources and sinks in object storage. Each test starts a server of its own with `tools/s3`.

mod checkpoints;
mod files;
#[allow(dead_code, reason = "the suite uses the rest")]
#[path = "../suite/inputs.rs"]
mod inputs;
mod server;
#[allow(dead_code, reason = "the suite uses the rest")]
#[path = "../suite/support.rs"]
mod support;
