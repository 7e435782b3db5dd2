//! One subtask of one chain, whether the rest of its job runs in this process or on a cluster.

pub mod chain;
pub mod control;
mod ended;
pub mod gate;
mod hazard;
pub mod host;
pub mod log;
pub mod pace;
mod source;
pub mod splits;
pub mod view;
