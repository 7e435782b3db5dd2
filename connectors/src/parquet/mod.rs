//! Between serde's records and Parquet's columns, for the file source and the file sink.
//!
//! The `parquet` crate encodes pages and footers. All that a value means is decided here, on rows
//! that are held as [`Column`]s:
//!
//! | From | To | By |
//! | --- | --- | --- |
//! | a file | columns | [`read`], with [`schema`] and [`levels`] |
//! | columns | a record | [`de`], with the conversions of [`scalar`] |
//! | a record's type | empty columns, or the targets of a file's | [`trace`] |
//! | a record | columns | [`tree`], then [`store`] |
//! | columns | a file | [`write`](mod@write), with [`schema`] and [`levels`] |
//!
//! The sink reads each row back from its columns, so it never writes what the source would read otherwise.

pub mod calendar;
pub mod chunks;
pub mod column;
pub mod column_type;
mod damage;
pub mod de;
mod digits;
mod levels;
pub mod misfit;
pub mod note;
mod pages;
pub mod read;
mod scalar;
mod schema;
pub mod store;
mod target;
pub mod trace;
pub mod tree;
pub mod write;

use chainfuse_core::time::{Request, TimeFormat};

/// The format in which a `Timestamp` makes itself known to the serializers and deserializers here.
pub fn marking(format: TimeFormat) -> TimeFormat {
    format.requesting(Request::Marker)
}
