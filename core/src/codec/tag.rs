//! The first byte of each encoded value. A byte below [`UNSIGNED`] is itself the value.

/// The first of eight tags for an unsigned integer: `UNSIGNED + n - 1` is followed by `n` bytes.
pub const UNSIGNED: u8 = 0x80;
/// The first of eight tags for a negative integer, whose bytes hold its inverted bits.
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
