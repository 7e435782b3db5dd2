//! From cells of text to a record: the fields of a CSV row, the values in a JSON document, and the
//! names of partition folders.
//!
//! Most fields say what type they want, and their cell is parsed as that. The fields inside a
//! `flatten` or a tagged enum do not, since serde buffers them first, and neither do decimals. `1.50`
//! might then be meant as a float, a decimal or a string. Such a cell has several [`Reading`]s, and
//! [`search`] finds the one that the record takes.

mod capacity;
mod cell;
mod numeral;
mod problem;
mod reading;
mod search;
mod tree;
mod trial;

pub use capacity::is_extreme;
pub use cell::{Cell, Context, Kind};
#[cfg(feature = "parquet")]
pub use numeral::significand;
pub use numeral::{Marks, Notation, fits_a_float, may_be_float};
pub use problem::{Cause, Problem};
pub use reading::{Hint, Reading};
pub use search::read;
pub use tree::{Node, Positions, Row, Tree};
