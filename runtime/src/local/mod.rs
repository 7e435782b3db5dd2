//! All the subtasks of a job as threads of this process, and the channels between them.

pub mod attempt;
pub mod deploy;
mod inbox;
mod sender;
mod task;
mod worker;
