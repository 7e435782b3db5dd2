//! All the subtasks of a job as threads of this process, and the channels between them.

pub mod attempt;
pub mod deploy;
mod inbox;
mod seam;
mod sender;
pub mod stages;
mod task;
mod worker;
