//! The binary serde format of stored state, and of records that leave the process.
//!
//! No common format would do. Those without field names break under `flatten`, `untagged` and
//! `skip_serializing_if`, and those with names write `Some(None)` and `Some(())` as they write
//! `None`. This one has a tag for each thing that serde tells apart, and writes each name only
//! once. Checkpoints depend on it, so it can never change: docs/checkpoint-format.md defines it.

mod decode;
mod encode;
mod error;
mod tag;
mod tree;

pub use decode::Decoder;
pub(crate) use decode::RawValue;
pub use encode::Encoder;
pub use error::Error;
pub use tree::Tree;
