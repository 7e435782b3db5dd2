//! `async fn` operators and sinks.
//!
//! The task polls its own requests, so they may borrow the operator and need not be `Send`. Each
//! subtask has a tokio runtime of one thread, which drives sockets, timers and whatever is spawned.

mod attempts;
mod operator;
mod options;
mod queue;
mod requests;
mod sink;

use chainfuse_core::Result;
use tokio::runtime::{Builder, Handle, Runtime};

pub use operator::{Asynchronous, block_on};
pub use options::AsyncOptions;
pub use requests::AsyncCall;
pub use sink::AsyncWriter;

fn new_runtime() -> Result<Runtime> {
    if Handle::try_current().is_ok() {
        return Err("it has a tokio runtime of its own, and cannot run inside another\n\
                    help: use a `Harness` in a plain `#[test]`, outside any runtime"
            .into());
    }
    Ok(Builder::new_multi_thread().worker_threads(1).enable_all().build()?)
}
