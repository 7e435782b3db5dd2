//! Runs a job on an Apache Flink cluster.
//!
//! Depend on the `chainfuse` crate with its feature `flink`, which adds the commands.
//!
//! [`Submission`] packs the job into a jar with the Java bridge in `bridge/`, and [`Cluster`] starts
//! that. For each subtask the bridge then starts this executable again, which comes to [`serve`].

#[cfg(unix)]
mod child;
mod launch;
mod submit;

#[cfg(unix)]
pub use child::{COMMAND, serve};
pub use submit::{Cluster, Credentials, Progress, Stopped, Submission};
