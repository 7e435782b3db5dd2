//! The experiments of a [search](super::search): each deserializes a row with one cell in another
//! reading, and observes what the record's type refuses.

use super::hint::{Hint, Reading};
use super::numeral::MarkEvidence;
use super::problem::{Cause, CellError, OfferedValue, REFUSALS};
use super::tree::Row;

/// The limit on the work for one record, counted in cells over all attempts. It takes about a
/// second.
const MOST_CELLS: usize = 10_000_000;

pub type Attempt<'a> = dyn FnMut(&Row<'_>) -> Result<(), CellError> + 'a;

pub struct Trials<'a> {
    pub row: Row<'a>,
    pub hints: &'a mut [Hint],
    attempt: &'a mut Attempt<'a>,
    cells_tried: usize,
}

/// The result of one attempt, and every refusal on the way, including those that serde swallowed.
pub struct Outcome {
    pub result: Result<(), CellError>,
    pub refusals: Vec<CellError>,
}

impl<'a> Trials<'a> {
    pub fn new(row: Row<'a>, hints: &'a mut [Hint], attempt: &'a mut Attempt<'a>) -> Self {
        Self { row, hints, attempt, cells_tried: 0 }
    }

    /// Fails once the attempts have reached their limit. All later attempts fail too, so their
    /// results mean nothing.
    pub fn check_limit(&self) -> Result<(), CellError> {
        if self.cells_tried <= MOST_CELLS {
            return Ok(());
        }
        Err(CellError::new(Cause::Other(format!(
            "the types of its values were not found in {} attempts\n\
             help: a field outside any `flatten` and any tagged or untagged enum needs just one",
            MOST_CELLS / self.hints.len()
        ))))
    }

    /// Deserializes the row with each cell in its current reading.
    pub fn run(&mut self) -> Outcome {
        self.cells_tried += self.hints.len();
        self.row.context.marks.set(MarkEvidence::default());
        let (result, refusals) = REFUSALS.with(|log| {
            log.during(|| {
                self.check_limit()?;
                (self.attempt)(&Row { hints: self.hints, ..self.row })
            })
        });
        Outcome { result, refusals }
    }

    pub fn run_with(&mut self, cell: usize, reading: Reading) -> Outcome {
        let before = self.hints[cell].reading.replace(reading);
        let outcome = self.run();
        self.hints[cell].reading = before;
        outcome
    }

    pub fn current(&self, cell: usize) -> Reading {
        self.hints[cell].reading.unwrap_or_else(|| self.row.cell(cell).reading().0)
    }

    /// Whether the field's type has called `deserialize_any` on this cell.
    pub fn is_untyped(&self, cell: usize) -> bool {
        self.hints[cell].is_untyped.get()
    }

    /// Whether the record accepts the cell in this reading, without a flattened `Option` discarding
    /// it.
    pub fn takes(&mut self, cell: usize, reading: Reading) -> bool {
        let Outcome { result, refusals } = self.run_with(cell, reading);
        result.is_ok() && self.swallowed_refusal(cell, reading, &refusals).is_none()
    }

    /// Whether `problem` refuses the value that `cell` has in this reading. Other cells may have
    /// the same value.
    pub fn has_value_of(&self, problem: &CellError, cell: usize, reading: Reading) -> bool {
        matches!(problem.cause(), Cause::Refused { offered, .. }
            if self.is_untyped(cell) && self.row.cell(cell).value_as(reading).as_ref() == Some(offered))
    }

    /// Whether the type that raised `problem` is the one that reads `cell`.
    pub fn has_type_of(&mut self, problem: &CellError, cell: usize) -> bool {
        self.run_with(cell, Reading::Tracer).result.is_err_and(|it| it.traces(problem))
    }

    /// The one of `refusals` by which a flattened `Option` became `None` because of `cell`.
    ///
    /// An untagged enum swallows refusals too, but it fails if no variant accepts the cell, which
    /// tells the two apart.
    pub fn swallowed_refusal(
        &mut self,
        cell: usize,
        reading: Reading,
        refusals: &[CellError],
    ) -> Option<CellError> {
        let own: Vec<_> =
            refusals.iter().filter(|it| self.has_value_of(it, cell, reading)).collect();
        if own.is_empty() {
            return None;
        }
        let traced = self.run_with(cell, Reading::Tracer);
        traced.result.ok()?;
        own.into_iter().find(|it| traced.refusals.iter().any(|tracer| tracer.traces(it))).cloned()
    }

    /// Whether deserializing gets as far as `cell` before it fails.
    pub fn is_read(&mut self, cell: usize) -> bool {
        self.run_with(cell, Reading::Tracer).refusals.iter().any(CellError::is_about_tracer)
    }

    /// What each type that is tried on `cell` says it expects. An untagged enum tries several.
    pub fn expectations(&mut self, cell: usize) -> Vec<String> {
        let expected = |problem: CellError| match problem.cause() {
            Cause::Refused { offered: OfferedValue::Tracer, expected } => Some(expected.clone()),
            _ => None,
        };
        self.run_with(cell, Reading::Tracer).refusals.into_iter().filter_map(expected).collect()
    }

    /// Whether `cell` belongs to a flattened `Option`.
    pub fn is_in_option(&mut self, cell: usize) -> bool {
        let Outcome { result, refusals } = self.run_with(cell, Reading::Tracer);
        result.is_ok() && refusals.iter().any(CellError::is_about_tracer)
    }
}
