//! What the operators of a chain know of the task that runs them.
//!
//! The runtime implements [`Host`], and drives the chain with chunks and [`Signal`]s. Each operator
//! reaches the host through its [`OperatorContext`], of which [`Setup`] is the public face.

mod context;
mod host;
mod meter;
mod setup;
mod signal;
mod throttle;

pub use context::OperatorContext;
pub use host::{CurrentOperator, Execution, Fence, Host, JobContext, OperatorSpec, Pace};
pub use meter::{Meter, SingleWriterCount, StateSize};
pub use setup::Setup;
pub(crate) use setup::{Committer, SharedCommitter};
pub use signal::{Ending, Flow, Halted, KeyTime, Next, Signal};
pub(crate) use throttle::LogThrottle;
