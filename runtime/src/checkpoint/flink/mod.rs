//! State that Flink stores for a job on a cluster. docs/checkpoint-format.md defines its forms.

mod first_format;
mod metadata;
mod piece;
mod savepoint;
mod staging;
mod stamp;

pub use first_format::{Home, assemble};
pub use piece::JoinError;
pub(super) use savepoint::{METADATA, open};
pub use staging::{Fetch, Staging};
pub(super) use stamp::LAST_STAMP;
pub(crate) use stamp::last_stamp_in;
