//! Values as bytes, in a form that carries whatever serde can express.
//!
//! Formats without field names break under `flatten`, `untagged` and `skip_serializing_if`. The
//! common ones with names write `Some(None)` and `Some(())` as they write `None`. This one has a tag
//! for each thing that serde tells apart, and spells each name once. Stored state is in it, so it
//! can never change: docs/checkpoint-format.md defines it.

mod decode;
mod encode;
mod error;
mod tree;

pub use decode::Decoder;
pub(crate) use decode::Replay;
pub use encode::Encoder;
pub use error::Error;
pub use tree::Tree;

/// How deeply a value may nest. It is checked on both sides, so what is written can be read.
const MOST_LEVELS: u16 = 256;

fn too_deep() -> Error {
    Error::new(format_args!("the value nests more than {MOST_LEVELS} levels deep"))
}

/// The first byte of a value. One below [`UNSIGNED`](tag::UNSIGNED) is that number itself.
mod tag {
    /// Plus the number of bytes that follow, less one.
    pub const UNSIGNED: u8 = 0x80;
    /// Likewise, with the bits of the number inverted.
    pub const NEGATIVE: u8 = 0x88;
    pub const U128: u8 = 0x90;
    pub const I128: u8 = 0x91;
    pub const F32: u8 = 0x92;
    pub const F64: u8 = 0x93;
    pub const FALSE: u8 = 0x94;
    pub const TRUE: u8 = 0x95;
    pub const UNIT: u8 = 0x96;
    pub const NONE: u8 = 0x97;
    pub const SOME: u8 = 0x98;
    pub const TEXT: u8 = 0x99;
    pub const BYTES: u8 = 0x9a;
    pub const LIST: u8 = 0x9b;
    pub const MAP: u8 = 0x9c;
    pub const STRUCT: u8 = 0x9d;
    pub const END: u8 = 0x9e;
    pub const UNIT_VARIANT: u8 = 0x9f;
    pub const VARIANT: u8 = 0xa0;
}
