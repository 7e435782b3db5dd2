//! Between serde's records and Parquet's columns, for the file source and the file sink.
//!
//! The `parquet` crate encodes pages and footers. All that a value means is decided here, on rows
//! that are held as [`Column`]s:
//!
//! | From | To | By |
//! | --- | --- | --- |
//! | a file | columns | [`read`], with [`schema`] and [`levels`] |
//! | columns | a record | [`de`], with the conversions of [`scalar`](crate::logical::scalar) |
//! | a record's type | empty columns, or the targets of a file's | [`trace`] |
//! | a record | columns | [`tree`](crate::logical::tree), then [`store`] |
//! | columns | a file | [`write`](mod@write), with [`schema`] and [`levels`] |
//!
//! The sink reads each row back from its columns, so it never writes what the source would read otherwise.

pub mod chunks;
pub mod column;
pub mod column_type;
mod damage;
pub mod de;
mod leaf;
mod levels;
pub mod note;
mod pages;
pub mod read;
mod schema;
pub mod store;
pub mod trace;
pub mod write;
