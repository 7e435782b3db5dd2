//! Experiments on a record's type: what it makes of a row when one cell is read in another way.

use super::numeral::Marks;
use super::problem::{Cause, Offer, Problem, refusals_during};
use super::reading::{Hint, Reading};
use super::tree::Row;

/// How many cells the attempts at one record may go through. That takes about a second.
const MOST_CELLS: usize = 10_000_000;

pub type Attempt<'a> = dyn FnMut(&Row<'_>) -> Result<(), Problem> + 'a;

pub struct Trials<'a> {
    pub row: Row<'a>,
    pub hints: &'a mut [Hint],
    attempt: &'a mut Attempt<'a>,
    cells_tried: usize,
}

/// The end of one attempt, and every refusal on the way, including those that serde dropped.
pub struct Outcome {
    pub result: Result<(), Problem>,
    pub refusals: Vec<Problem>,
}

impl<'a> Trials<'a> {
    pub fn new(row: Row<'a>, hints: &'a mut [Hint], attempt: &'a mut Attempt<'a>) -> Self {
        Self { row, hints, attempt, cells_tried: 0 }
    }

    /// Fails if the attempts have reached their limit, after which none of them counts.
    pub fn check_limit(&self) -> Result<(), Problem> {
        if self.cells_tried <= MOST_CELLS {
            return Ok(());
        }
        Err(Problem::new(Cause::Other(format!(
            "the types of its values were not found in {} attempts\n\
             help: a field outside any `flatten` and any tagged or untagged enum needs just one",
            MOST_CELLS / self.hints.len()
        ))))
    }

    /// Deserializes the row with each cell in its current reading.
    pub fn run(&mut self) -> Outcome {
        self.cells_tried += self.hints.len();
        self.row.context.marks.set(Marks::default());
        let (result, refusals) = refusals_during(|| {
            self.check_limit()?;
            (self.attempt)(&Row { hints: self.hints, ..self.row })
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

    /// Whether the type has left the choice of a reading to this cell.
    pub fn is_open(&self, cell: usize) -> bool {
        self.hints[cell].is_open.get()
    }

    /// Whether the record takes the cell in this reading, and keeps it.
    pub fn takes(&mut self, cell: usize, reading: Reading) -> bool {
        let Outcome { result, refusals } = self.run_with(cell, reading);
        result.is_ok() && self.dropped(cell, reading, &refusals).is_none()
    }

    /// Whether `problem` is about the value of `cell` in this reading. Other cells may have it too.
    pub fn has_value_of(&self, problem: &Problem, cell: usize, reading: Reading) -> bool {
        matches!(problem.cause(), Cause::Refused { offer, .. }
            if self.is_open(cell) && self.row.cell(cell).offer(reading).as_ref() == Some(offer))
    }

    /// Whether the type that raised `problem` is the one that reads `cell`.
    pub fn has_type_of(&mut self, problem: &Problem, cell: usize) -> bool {
        self.run_with(cell, Reading::Tracer).result.is_err_and(|it| it.traces(problem))
    }

    /// The one of `refusals` by which a flattened `Option` became `None` because of `cell`.
    ///
    /// An untagged enum drops refusals too, but fails if no variant takes the cell.
    pub fn dropped(
        &mut self,
        cell: usize,
        reading: Reading,
        refusals: &[Problem],
    ) -> Option<Problem> {
        let own: Vec<_> =
            refusals.iter().filter(|it| self.has_value_of(it, cell, reading)).collect();
        if own.is_empty() {
            return None;
        }
        let traced = self.run_with(cell, Reading::Tracer);
        traced.result.ok()?;
        own.into_iter().find(|it| traced.refusals.iter().any(|tracer| tracer.traces(it))).cloned()
    }

    /// Whether the attempt gets as far as `cell`.
    pub fn is_read(&mut self, cell: usize) -> bool {
        self.run_with(cell, Reading::Tracer).refusals.iter().any(Problem::is_about_tracer)
    }

    /// How the types that are tried on `cell` describe themselves. An untagged enum has several.
    pub fn expectations(&mut self, cell: usize) -> Vec<String> {
        let expected = |problem: Problem| match problem.cause() {
            Cause::Refused { offer: Offer::Tracer, expected } => Some(expected.clone()),
            _ => None,
        };
        self.run_with(cell, Reading::Tracer).refusals.into_iter().filter_map(expected).collect()
    }

    /// Whether `cell` belongs to a flattened `Option`.
    pub fn is_in_option(&mut self, cell: usize) -> bool {
        let Outcome { result, refusals } = self.run_with(cell, Reading::Tracer);
        result.is_ok() && refusals.iter().any(Problem::is_about_tracer)
    }
}
