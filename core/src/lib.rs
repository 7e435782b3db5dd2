//! Chainfuse's typed streams, the rules of chaining, planning and fusion.
//!
//! Depend on the `chainfuse` crate, which re-exports what is stable. This crate knows nothing of
//! threads, files or sockets; whatever runs a task provides them as a [`task::Host`].
//! docs/architecture.md follows a job through its modules.

pub mod chain;
pub mod check;
pub mod codec;
pub mod connector;
pub mod describe;
mod error;
pub mod exchange;
pub mod key;
pub mod location;
pub mod metrics;
pub mod operator;
pub mod plan;
pub mod record;
pub mod rules;
pub mod schema;
mod simd;
mod small_string;
pub mod snapshot;
pub mod spill;
pub mod state;
pub mod task;
pub mod time;
mod tuples;

pub use describe::{JobOutcome, Program};
pub use error::{BoxError, Culprit, Error, ErrorKind, ParseError, Result, box_error};
pub use plan::JobOptions;
pub use record::{Copied, Key, Parameter, Record};
pub use small_string::SmallString;
pub use task::Setup;
pub use time::Timestamp;
