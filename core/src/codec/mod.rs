//! Values as bytes, in a form that carries whatever serde can express.
//!
//! Formats without field names break under `flatten`, `untagged` and `skip_serializing_if`. The
//! common ones with names write `Some(None)` and `Some(())` as they write `None`. This one has a tag
//! for each thing that serde tells apart, and spells each name once. Stored state is in it, so it
//! can never change: docs/checkpoint-format.md defines it.

mod decode;
mod encode;
mod error;
mod tag;
#[cfg(test)]
mod tests;
mod tree;

pub use decode::Decoder;
pub(crate) use decode::RawValue;
pub use encode::Encoder;
pub use error::Error;
pub use tree::Tree;
