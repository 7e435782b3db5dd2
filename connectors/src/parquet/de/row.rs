//! Deserializes one row. Where serde's buffer hides an error or its column, the row is deserialized
//! again with some values changed or left out.

use serde::Serialize;

use super::cell::{Attempt, Cell};
use super::{dropping, rounding};
use crate::logical::misfit::{Misfit, REFUSALS, Result};
use crate::logical::tree::Tree;
use crate::parquet::column::Column;
use crate::refusals::RefusalLog;

/// Runs `deserialize` on `row`, and fails if the record has dropped or rounded a value. The error
/// names the column.
#[inline]
pub fn record<T: Serialize>(
    row: Cell<'_>,
    deserialize: impl Fn(Cell<'_>) -> Result<T>,
) -> Result<T> {
    let run = |attempt: &Attempt<'_>| deserialize(Cell { attempt: Some(attempt), ..row });
    let (first, refusals) = (Attempt::default(), REFUSALS.with(RefusalLog::count));
    let record = run(&first).map_err(|misfit| locate(row, misfit, &|it| run(it).err()))?;
    let again = |attempt: &Attempt<'_>| run(attempt).map(|record| tree(&record));
    if REFUSALS.with(RefusalLog::count) != refusals {
        dropping::check(row, &again)?;
    }
    if !first.numbers.is_empty() {
        let again = |numbers| again(&Attempt::with_numbers(numbers));
        rounding::check(&tree(&record), first.numbers, &again)?;
    }
    Ok(record)
}

/// The record in a form that can be compared. If it cannot be serialized, all its versions compare
/// equal.
fn tree(record: &impl Serialize) -> Tree {
    Tree::of(record).unwrap_or(Tree::Unit)
}

/// Adds the column to a misfit that arose in serde's buffer, which names none. The column to blame
/// is one whose removal changes the outcome.
#[cold]
fn locate(row: Cell<'_>, misfit: Misfit, run: &dyn Fn(&Attempt<'_>) -> Option<Misfit>) -> Misfit {
    if misfit.has_path() {
        return misfit;
    }
    if let Some(field) = misfit.missing() {
        return match row.column.child(field) {
            Some(_) => Misfit::needs("a value").of("null").within(field),
            None => misfit,
        };
    }
    let matters = |field: &&Column| {
        run(&Attempt::without(&[Cell::new(field, row.slot)])).as_ref() != Some(&misfit)
    };
    let mut suspects: Vec<_> = row.column.children().iter().filter(matters).collect();
    if suspects.iter().any(|field| field.target.is_some()) {
        suspects.retain(|field| field.target.is_some());
    }
    match suspects[..] {
        [] => misfit.of(row),
        [only] => misfit.of(Cell::new(only, row.slot)).within(&only.name),
        _ => {
            let names: Vec<_> = suspects.iter().map(|field| &*field.name).collect();
            misfit.of("a value").within(names.join("` or `"))
        }
    }
}
