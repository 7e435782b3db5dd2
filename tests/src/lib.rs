//! Adapters between Chainfuse and the answers recorded from Flink under `data/`.

pub mod plan_cases;
pub mod time_cases;
