//! The heart of Chainfuse: typed streams, the rules of chaining, planning and fusion.
//!
//! Depend on the `chainfuse` crate, which re-exports what is stable. This crate knows nothing of
//! threads, files or sockets; whatever runs a task provides them as a [`fusion::Host`].

pub mod chain;
pub mod check;
pub mod codec;
pub mod connector;
pub mod describe;
mod error;
pub mod fusion;
pub mod join;
pub mod key;
pub mod location;
pub mod metrics;
pub mod operator;
pub mod plan;
mod record;
pub mod rules;
pub mod schema;
mod simd;
mod small_string;
pub mod snapshot;
pub mod state;
pub mod time;
pub mod window;

pub use describe::{JobOptions, JobOutcome, Program};
pub use error::{BoxError, Culprit, Error, ErrorKind, ParseError, Result, box_error};
pub use fusion::Setup;
pub use record::{Copied, Key, Parameter, Record, Template};
pub use small_string::SmallString;
pub use time::Timestamp;
