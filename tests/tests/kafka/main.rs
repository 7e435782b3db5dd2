//! The Kafka connectors, against the broker of `tools/kafka start`.

mod broker;
mod crashes;
mod errors;
mod order;
mod sales;
mod shop;
mod sink;
mod source;
mod stored;
#[allow(dead_code, reason = "it serves the whole suite")]
#[path = "../suite/support.rs"]
mod support;
mod time;
