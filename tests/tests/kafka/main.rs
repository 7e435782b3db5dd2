//! The Kafka connectors, against the broker of `tools/kafka start` and librdkafka's mock cluster.

mod avro;
mod backfill;
mod batch;
mod broker;
mod crashes;
#[allow(dead_code, reason = "it serves the tests of PostgreSQL")]
#[path = "../postgres/database.rs"]
mod database;
mod errors;
mod limits;
mod losses;
mod order;
mod records;
mod registry;
mod sales;
mod security;
mod shop;
mod shop_totals;
mod sink;
mod source;
mod stalls;
mod stored;
#[allow(dead_code, reason = "it serves the whole suite")]
#[path = "../suite/support.rs"]
mod support;
mod time;
mod typed;
