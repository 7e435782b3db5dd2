//! Runs a planned job in this process.
//!
//! Depend on the `chainfuse` crate, which re-exports what is stable.

#[cfg(feature = "async")]
pub mod asynchronous;
mod attempt;
pub mod checkpoint;
mod config;
mod control;
mod deploy;
mod exchange;
mod gate;
mod harness;
mod host;
mod job;
mod pace;
mod recovery;
mod running;
mod splits;
mod status;
mod summary;
mod supervisor;
mod task;
mod worker;

pub use config::Config;
pub use harness::{Emitted, Harness};
pub use job::Job;
pub use running::{RunningJob, Stopper};
pub use summary::{CheckpointCost, Summary};
