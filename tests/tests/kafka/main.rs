//! The Kafka connectors, against the broker of `tools/kafka start` and librdkafka's mock cluster.

mod backfill;
mod batch;
mod broker;
mod crashes;
mod errors;
mod limits;
mod losses;
mod order;
mod records;
mod sales;
mod shop;
mod sink;
mod source;
mod stalls;
mod stored;
#[allow(dead_code, reason = "it serves the whole suite")]
#[path = "../suite/support.rs"]
mod support;
mod time;
