//! Runs a planned job in this process.
//!
//! Depend on the `chainfuse` crate, which re-exports what is stable.

mod admission;
#[cfg(feature = "async")]
pub mod asynchronous;
pub mod checkpoint;
mod clock;
mod config;
mod dataset;
mod harness;
mod job;
mod late;
mod local;
pub mod metrics;
mod panic;
mod recovery;
#[doc(hidden)]
pub mod remote;
mod spill;
mod task;

pub use config::Config;
pub use harness::{Emitted, Harness};
pub use job::{Job, Monitor, RunningJob, Stopper, Summary};
#[doc(hidden)]
pub use task::log::{LogFormat, log_to_stderr};
