//! Runs a planned job in this process.
//!
//! Depend on the `chainfuse` crate, which re-exports what is stable.

#[cfg(feature = "async")]
pub mod asynchronous;
mod attempt;
#[doc(hidden)]
mod chain;
pub mod checkpoint;
mod config;
#[doc(hidden)]
mod control;
mod deploy;
mod exchange;
mod gate;
mod harness;
#[doc(hidden)]
mod host;
mod job;
pub mod metrics;
mod pace;
mod recovery;
#[doc(hidden)]
pub mod remote;
mod running;
mod splits;
mod status;
mod summary;
mod supervisor;
mod task;
#[doc(hidden)]
mod view;
mod worker;

pub use config::Config;
pub use harness::{Emitted, Harness};
pub use job::Job;
pub use running::{RunningJob, Stopper};
pub use summary::Summary;
