//! `async fn` operators.
//!
//! The task polls its own requests, so they may borrow the operator and need not be `Send`. Each
//! subtask has a tokio runtime of one thread, which drives sockets, timers and whatever is spawned.

mod attempts;
mod operator;
mod options;
mod queue;
mod requests;

pub use operator::{Asynchronous, block_on};
pub use options::AsyncOptions;
pub use requests::AsyncCall;
