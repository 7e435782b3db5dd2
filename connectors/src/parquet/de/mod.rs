//! Deserializes records from [`Column`](super::column::Column)s.
//!
//! A [`Cell`] is one value of a column. It is a [`deserializer`], which hands nested values to serde
//! through [`access`]. [`record`] deserializes a whole row. For a flattened field or an untagged enum,
//! serde first copies the values into a buffer of its own, and may then lose one without an error.
//! [`dropping`] and [`rounding`] detect that.

mod access;
mod cell;
mod deserializer;
mod dropping;
mod rounding;
mod row;
mod show;

pub use cell::Cell;
pub use row::record;
