//! Finds a value that a record has dropped.
//!
//! serde makes a flattened `Option` `None` if one of its fields refuses its value. That value is
//! one without which the record is the same, and fewer values are refused.

use super::cell::{Attempt, Cell};
use crate::logical::misfit::{Misfit, REFUSALS, Result};
use crate::logical::tree::Tree;
use crate::parquet::column::{Column, Data, span};

type Again<'a> = &'a dyn Fn(&Attempt<'_>) -> Result<Tree>;

/// Fails if the record that `again` makes of `row` drops one of its values.
pub fn check(row: Cell<'_>, again: Again<'_>) -> Result<()> {
    if !can_drop(row.column) {
        return Ok(());
    }
    let (record, refusals) = without(&[], again);
    Search { again, record, refusals, hidden: Vec::new() }.visit(row)
}

fn can_drop(column: &Column) -> bool {
    column.may_be_dropped || column.children().iter().any(can_drop)
}

/// The record that is made without the `hidden` fields, and the causes of the refusals on the way.
fn without(hidden: &[Cell<'_>], again: Again<'_>) -> (Option<Tree>, Vec<String>) {
    let (record, refusals) = REFUSALS.with(|log| log.during(|| again(&Attempt::without(hidden))));
    let mut record = record.ok();
    record.iter_mut().for_each(Tree::normalize);
    (record, refusals)
}

struct Search<'a> {
    again: Again<'a>,
    /// With `refusals`, the outcome of deserializing the row with nothing hidden.
    record: Option<Tree>,
    refusals: Vec<String>,
    /// The fields that make no difference. They stay out, since one refusal may hide the next.
    hidden: Vec<Cell<'a>>,
}

impl<'a> Search<'a> {
    fn visit(&mut self, cell: Cell<'a>) -> Result<()> {
        match &cell.column.data {
            _ if cell.is_null() => Ok(()),
            Data::List { ends, item, .. } => {
                span(ends, cell.slot).enumerate().try_for_each(|(place, slot)| {
                    self.visit(cell.at(item, slot))
                        .map_err(|it| it.within(format_args!("[{place}]")))
                })
            }
            _ => cell.fields().try_for_each(|field| {
                self.visit_field(field).map_err(|it| it.of(field).within(&field.column.name))
            }),
        }
    }

    fn visit_field(&mut self, field: Cell<'a>) -> Result<()> {
        if !field.column.may_be_dropped || field.is_null() {
            return self.visit(field);
        }
        self.hidden.push(field);
        let (record, refusals) = without(&self.hidden, self.again);
        if record != self.record {
            self.hidden.pop();
            return self.visit(field);
        }
        if refusals.len() >= self.refusals.len() {
            return Ok(());
        }
        // This field's own refusal is the one that is left when all those before it are hidden.
        let (_, own) = without(&self.hidden[..self.hidden.len() - 1], self.again);
        let cause = own.iter().rfind(|cause| !refusals.contains(cause)).or(own.last());
        cause.map_or(Ok(()), |cause| Err(Misfit::new(cause)))
    }
}
