//! A position in a column, and the attempt at deserializing its row that it belongs to.

use serde::de;

use super::rounding::Numbers;
use crate::logical::misfit::{Misfit, Result};
use crate::logical::scalar::Scalar;
use crate::parquet::column::{Column, Data, Logical, Null};

/// One slot of a column, as a deserializer. It serializes and displays as JSON.
#[derive(Clone, Copy)]
pub struct Cell<'a> {
    pub(super) column: &'a Column,
    pub(super) slot: usize,
    /// The deserialization that this cell belongs to. `None` if the cell is only displayed.
    pub(super) attempt: Option<&'a Attempt<'a>>,
}

impl<'a> Cell<'a> {
    pub fn new(column: &'a Column, slot: usize) -> Self {
        Self { column, slot, attempt: None }
    }

    /// A cell nested in this one, which belongs to the same attempt.
    #[inline]
    pub(super) fn at(self, column: &'a Column, slot: usize) -> Self {
        Self { column, slot, ..self }
    }

    #[inline]
    pub(super) fn is_null(self) -> bool {
        !self.column.present[self.slot] || matches!(self.column.data, Data::Leaf(Logical::Null, _))
    }

    #[inline]
    pub(super) fn scalar(self, visitor: &dyn de::Expected) -> Result<Scalar<'a>> {
        match &self.column.data {
            _ if self.is_null() => Err(Misfit::new("and the field is no `Option`")),
            Data::Leaf(logical, values) => Ok(Scalar::at(*logical, values, self.slot)),
            _ => Err(Misfit::needs(visitor)),
        }
    }

    /// The text in this slot if it is to be parsed as JSON. A field that `takes_text` gets a JSON
    /// document unparsed, so the result is then `None`.
    #[inline]
    pub(super) fn json(self, takes_text: bool) -> Option<&'a str> {
        let Data::Leaf(logical @ (Logical::Json | Logical::Serialized), values) = &self.column.data
        else {
            return None;
        };
        match Scalar::at(*logical, values, self.slot) {
            _ if self.is_null() || takes_text && *logical == Logical::Json => None,
            Scalar::Text(text) => Some(text),
            _ => None,
        }
    }

    pub(super) fn fields(self) -> impl Iterator<Item = Self> {
        let is_shown = move |field: &&Column| {
            (field.null != Null::Absent || field.present[self.slot])
                && !self.attempt.is_some_and(|attempt| attempt.hides(field, self.slot))
        };
        self.column.children().iter().filter(is_shown).map(move |it| self.at(it, self.slot))
    }
}

/// One deserialization of a row.
#[derive(Default)]
pub struct Attempt<'a> {
    /// Fields that are left out, to see whether they are what the record refuses.
    hidden: &'a [Cell<'a>],
    pub numbers: Numbers,
}

impl<'a> Attempt<'a> {
    pub fn without(hidden: &'a [Cell<'a>]) -> Self {
        Self { hidden, ..Self::default() }
    }

    pub fn with_numbers(numbers: Numbers) -> Self {
        Self { hidden: &[], numbers }
    }

    #[inline]
    fn hides(&self, column: &Column, slot: usize) -> bool {
        self.hidden.iter().any(|it| std::ptr::eq(it.column, column) && it.slot == slot)
    }
}
