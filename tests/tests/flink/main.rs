//! Jobs on the cluster of `tools/flink start`. Some also need the broker of `tools/kafka start`.

#[allow(dead_code, reason = "it serves the tests of object storage too")]
mod bridge;
#[allow(dead_code, reason = "it serves the tests of Kafka")]
#[path = "../kafka/broker.rs"]
mod broker;
mod cluster;
mod connectors;
#[allow(dead_code, reason = "it serves the tests of PostgreSQL")]
#[path = "../postgres/database.rs"]
mod database;
mod endings;
mod errors;
mod failover;
mod features;
mod guarantees;
#[path = "../suite/inputs.rs"]
mod inputs;
mod recovery;
#[allow(dead_code, reason = "it serves the tests of Kafka")]
#[path = "../kafka/registry.rs"]
mod registry;
mod rest;
mod results;
mod resuming;
#[path = "../kafka/shop.rs"]
mod shop;
mod state;
#[allow(dead_code, reason = "it serves the whole suite")]
#[path = "../suite/support.rs"]
mod support;
mod wide;

const CLUSTER_JOBS: &str = env!("CARGO_BIN_EXE_cluster-jobs");
const JOBS: &str = env!("CARGO_BIN_EXE_jobs");
const RUNNING_TOTALS: &str = env!("CARGO_BIN_EXE_example-running-totals");
const SHOP: &str = env!("CARGO_BIN_EXE_shop");
