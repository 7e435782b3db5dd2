//! Between serde's values and the logical types that Parquet and Avro share, such as decimals and times.
//!
//! A value that is read is a [`scalar`], which is converted for the [`target`] that its field is. A record that is
//! written is a [`tree`]. A conversion that would lose something is a [`misfit`].

#![cfg_attr(not(feature = "parquet"), allow(dead_code, reason = "Avro needs only a part"))]

pub mod calendar;
pub mod digits;
pub mod misfit;
pub mod scalar;
pub mod target;
pub mod tree;

use chainfuse_core::time::{Request, TimeFormat};

/// The format in which a `Timestamp` makes itself known to a serializer or a deserializer.
pub fn marking(format: TimeFormat) -> TimeFormat {
    format.requesting(Request::Marker)
}
