//! One subtask of one chain, whether its job runs in this process, on a cluster or in a `Harness`.
//!
//! A [`TaskSpec`](spec::TaskSpec) takes its code and its state to its thread, and builds the
//! [`Task`](driver::Task) there. Whoever brings that its input calls `step` on it, over and over.

pub mod control;
pub mod driver;
mod ended;
mod hazard;
pub mod host;
mod input_gate;
pub mod intake;
pub mod log;
pub mod pace;
pub mod replay;
mod source;
pub mod spec;
pub mod splits;
pub mod view;
