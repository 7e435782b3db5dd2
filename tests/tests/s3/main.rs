//! Checkpoints, sources and sinks in object storage. Each test starts a server of its own with `tools/s3`.

#[cfg(feature = "flink")]
#[path = "../flink/bridge.rs"]
mod bridge;
mod checkpoints;
#[cfg(feature = "flink")]
mod children;
mod files;
#[allow(dead_code, reason = "the suite uses the rest")]
#[path = "../suite/inputs.rs"]
mod inputs;
mod server;
#[allow(dead_code, reason = "the suite uses the rest")]
#[path = "../suite/support.rs"]
mod support;
