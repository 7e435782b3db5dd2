//! Jobs that both tests and programs describe: random ones, and those with answers recorded from Flink
//! under `data/`. Also the family of types that tests send through state and formats.

pub mod family;
pub mod plan_cases;
pub mod sequences;
pub mod time_cases;
pub mod topologies;
