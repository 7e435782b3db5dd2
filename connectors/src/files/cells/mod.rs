//! Deserializes a record from *cells*, which are scalars as text: the fields of a CSV row, the
//! values in a JSON document, and the names of partition folders.
//!
//! Most fields tell serde which type they want, and their cell is parsed as that. Fields inside a
//! `flatten` or a tagged enum do not, since serde buffers them through `deserialize_any`, and
//! neither do decimals. `1.50` might then be meant as a float, a decimal or a string. Such a cell
//! has several [`Reading`]s, and [`search`] tries them until the record's type accepts one.

mod capacity;
mod cell;
mod hint;
mod numeral;
mod problem;
mod reading;
mod search;
mod tree;
mod trial;

pub use capacity::is_extreme;
pub use cell::{Cell, CellKind, Context};
pub use hint::{Hint, Reading};
pub use numeral::{MarkEvidence, Notation, fits_a_float, may_be_float};
pub use problem::{Cause, CellError};
pub use search::read;
pub use tree::{Node, NodeDeserializer, PositionalDeserializer, Row};
