//! The PostgreSQL sink. Each test starts a server of its own with `tools/postgres`.

mod connection;
mod database;
mod delivery;
mod recovery;
#[allow(dead_code, reason = "it serves the whole suite")]
#[path = "../suite/support.rs"]
mod support;
mod values;
