//! State that Flink stores for a job on a cluster. docs/checkpoint-format.md defines its forms.

mod first_format;
mod metadata;
mod piece;
mod savepoint;
mod staging;
mod traces;

pub use first_format::{Home, assemble};
pub use piece::JoinError;
pub(super) use savepoint::{LAST_STAMP, METADATA, open};
pub use staging::{Fetch, Staging};
pub(crate) use traces::Traces;
pub(super) use traces::{snapshots_among, unclear};
