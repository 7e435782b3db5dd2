//! The ways in which a cell can be read, and what is remembered about its field from row to row.

use std::cell;

use chainfuse_core::time::IsoForm;

/// One way to present a cell to a type: which `visit_*` method it gets, and with what value.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Reading {
    Null,
    /// The field is left out, so that it gets its default.
    Absent,
    Text,
    /// A number as plain text, which a decimal type parses with all its digits.
    Digits,
    Integer,
    Float,
    Bool,
    /// A time in the one spelling that a type of chrono or jiff takes.
    Time(IsoForm),
    /// This text in place of the cell's own, to find out what the type accepts.
    Probe(&'static str),
    /// The [`TRACER`](super::problem::TRACER) marker, whose refusal shows which type reads the
    /// cell.
    Tracer,
}

/// What a search has found a field's type to accept.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FieldType {
    /// Text and no numbers, as `String` does.
    Text,
    /// Numerals as text, which it parses itself, as a decimal does.
    Digits,
    /// Numbers and no text.
    Numbers,
    /// Integers and no floats.
    Integers,
    /// Times in this form.
    Time(IsoForm),
    /// Both text and numbers, as `serde_json::Value` does.
    Anything,
}

/// What is known of the field that one cell fills.
#[derive(Debug, Clone, Default)]
pub struct Hint {
    /// The reading that a search is trying, in place of the cell's default one.
    pub reading: Option<Reading>,
    /// Whether the field's type has called `deserialize_any`, which leaves the choice of a reading
    /// to the cell.
    pub is_untyped: cell::Cell<bool>,
    /// What the field accepts, as earlier rows have shown.
    pub field_type: Option<FieldType>,
    /// The reading of an empty cell that earlier rows have shown the field to accept.
    pub nulls: Option<Reading>,
}

impl Hint {
    /// Whether the cell is left out. `is_blank` is asked only if that depends on it.
    #[inline]
    pub(super) fn is_absent(&self, is_blank: impl FnOnce() -> bool) -> bool {
        match self.reading {
            Some(reading) => matches!(reading, Reading::Absent),
            None => matches!(self.nulls, Some(Reading::Absent)) && is_blank(),
        }
    }
}
