//! Jobs that both tests and programs describe: random ones, and those with answers recorded from Flink
//! under `data/`.

pub mod plan_cases;
pub mod sequences;
pub mod time_cases;
pub mod topologies;
