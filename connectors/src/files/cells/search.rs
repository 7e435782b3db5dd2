//! Finds the reading of each cell that the record takes.
//!
//! The record is deserialized with each cell in its first reading. If its type refuses a value, the
//! cell that gave it moves on to its next reading, and it is deserialized again. What a
//! search finds is kept in the [`Hint`]s, so that the next rows of a table seldom need one.

use super::cell::Kind;
use super::numeral::{Marks, Unreadable};
use super::problem::{Cause, Problem};
use super::reading::{Hint, Reading};
use super::tree::Row;

/// Text that only a type which takes any text takes.
const ANY_TEXT: Reading = Reading::Probe("?");

/// Text that every type which parses numbers takes.
const ANY_NUMBER: Reading = Reading::Probe("1");

/// The record that `attempt` makes of `row`. The `hints` are those of the previous row of its table.
#[inline(always)]
pub fn read<T>(
    row: Row<'_>,
    hints: &mut Vec<Hint>,
    attempt: impl Fn(&Row<'_>) -> Result<T, Problem>,
) -> Result<T, Problem> {
    row.context.marks.set(Marks::default());
    match (attempt(&Row { hints, ..row }), row.context.has_doubt.take()) {
        (Ok(record), false) => Ok(record),
        _ => search(row, hints, &attempt),
    }
}

#[inline(never)]
fn search<T>(
    row: Row<'_>,
    hints: &mut Vec<Hint>,
    attempt: &dyn Fn(&Row<'_>) -> Result<T, Problem>,
) -> Result<T, Problem> {
    let mut record = None;
    let outcome = Search::run(row, hints, &mut |row| attempt(row).map(|it| record = Some(it)));
    outcome.map(|()| record.expect("a search ends with an attempt that succeeds"))
}

struct Search<'a> {
    row: Row<'a>,
    hints: &'a mut [Hint],
    attempt: &'a mut dyn FnMut(&Row<'_>) -> Result<(), Problem>,
    /// For each cell, why its first reading was refused.
    refusals: Vec<Option<Problem>>,
}

impl Search<'_> {
    #[cold]
    fn run(
        row: Row<'_>,
        hints: &mut Vec<Hint>,
        attempt: &mut dyn FnMut(&Row<'_>) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        let count = row.places.len();
        let mut earlier = std::mem::replace(hints, vec![Hint::default(); count]);
        let mut search = Search { row, hints, attempt, refusals: vec![None; count] };
        let outcome = search.find();
        earlier.resize(count, Hint::default());
        for (hint, earlier) in hints.iter_mut().zip(earlier) {
            let numerals = hint.numerals.or(earlier.numerals);
            *hint = Hint { numerals, nulls: hint.nulls.or(earlier.nulls), ..Hint::default() };
        }
        if row.context.has_tag.get() {
            hints.clear();
        }
        row.context.has_doubt.set(false);
        outcome
    }

    fn find(&mut self) -> Result<(), Problem> {
        while let Err(problem) = self.try_now() {
            self.move_on(problem)?;
        }
        for cell in 0..self.hints.len() {
            self.settle(cell)?;
        }
        self.try_now()
    }

    fn try_now(&mut self) -> Result<(), Problem> {
        self.row.context.marks.set(Marks::default());
        (self.attempt)(&Row { hints: self.hints, ..self.row })
    }

    fn current(&self, cell: usize) -> Reading {
        self.hints[cell].reading.unwrap_or_else(|| self.row.cell(cell).reading().0)
    }

    /// What becomes of the record with one cell in another reading.
    fn try_with(&mut self, cell: usize, reading: Reading) -> Result<(), Problem> {
        let before = self.hints[cell].reading.replace(reading);
        let outcome = self.try_now();
        self.hints[cell].reading = before;
        outcome
    }

    fn takes(&mut self, cell: usize, reading: Reading) -> bool {
        self.try_with(cell, reading).is_ok()
    }

    /// The readings of a cell after its current one.
    fn rest(&self, cell: usize) -> impl Iterator<Item = Reading> + use<> {
        let current = self.current(cell);
        self.row.cell(cell).readings().into_iter().skip_while(move |&it| it != current).skip(1)
    }

    /// Gives the cell behind `problem` its next reading. It fails if there is none.
    fn move_on(&mut self, problem: Problem) -> Result<(), Problem> {
        let placed = problem.cell().filter(|&cell| self.row.cell(cell).kind != Kind::Null);
        let Some(cell) = placed.or_else(|| self.culprit(&problem)) else {
            return if self.guess(&problem) { Ok(()) } else { Err(problem) };
        };
        let next = self.rest(cell).next();
        let first = self.refusals[cell].get_or_insert(problem);
        if next.is_some() {
            self.hints[cell].reading = next;
            return Ok(());
        }
        let problem = match (first.cause(), self.row.cell(cell).numeral()) {
            (Cause::Refused { .. }, Err(cause)) if cause != Unreadable::NoNumber => {
                self.row.cell(cell).no_number(cause)
            }
            _ => first.clone(),
        };
        Err(problem.at(cell))
    }

    /// The cell that `problem` is about, which serde's buffer has forgotten.
    fn culprit(&mut self, problem: &Problem) -> Option<usize> {
        (0..self.hints.len()).find(|&cell| match (problem.cause(), self.current(cell)) {
            (Cause::MissingField(field), Reading::Absent) => {
                let outcome = self.try_with(cell, Reading::Text);
                !outcome.is_err_and(|it| matches!(it.cause(), Cause::MissingField(it) if it == field))
            }
            // Several cells may have the value. The culprit's tracer is refused by the same type.
            (Cause::Refused { offer, expected }, reading) => {
                let is_tracer = |cause: &Cause| matches!(cause, Cause::Refused { offer: other, expected: same } if other != offer && same == expected);
                self.hints[cell].is_open.get()
                    && self.row.cell(cell).offer(reading).as_ref() == Some(offer)
                    && self.try_with(cell, Reading::Tracer).is_err_and(|it| is_tracer(it.cause()))
            }
            _ => false,
        })
    }

    /// An untagged enum does not say what it refused. So this looks for one cell that mends it in
    /// another reading, and else takes all the doubtful numerals for floats.
    fn guess(&mut self, problem: &Problem) -> bool {
        if !matches!(problem.cause(), Cause::Other(_)) {
            return false;
        }
        let open: Vec<_> =
            (0..self.hints.len()).filter(|&it| self.hints[it].is_open.get()).collect();
        for &cell in &open {
            if let Some(reading) = self.rest(cell).find(|&reading| self.takes(cell, reading)) {
                self.hints[cell].reading = Some(reading);
                return true;
            }
        }
        let before = self.hints.to_vec();
        for cell in open {
            if self.row.cell(cell).is_plain_fraction() {
                self.hints[cell].reading.get_or_insert(Reading::Float);
            }
        }
        let is_mended = self.try_now().is_ok();
        if !is_mended {
            self.hints.clone_from_slice(&before);
        }
        is_mended
    }

    /// Finds out why the record takes a numeral as text, and notes what holds for later rows.
    fn settle(&mut self, index: usize) -> Result<(), Problem> {
        let (cell, current) = (self.row.cell(index), self.current(index));
        let is_open = self.hints[index].is_open.get();
        if cell.is_null() && (is_open || current == Reading::Absent) {
            self.hints[index].nulls = Some(current);
        }
        if cell.is_null() || !is_open {
            return Ok(());
        }
        let (first, is_doubtful) = cell.reading();
        let (reading, numerals) = match current {
            _ if !cell.is_numeric() || current == first && !is_doubtful => return Ok(()),
            Reading::Float | Reading::Digits => (current, Some(current)),
            Reading::Text if !self.takes(index, ANY_TEXT) => match cell.numeral() {
                Ok(_) if self.takes(index, Reading::Digits) => {
                    (Reading::Digits, Some(Reading::Digits))
                }
                Err(cause) if cause != Unreadable::NoNumber && self.takes(index, ANY_NUMBER) => {
                    return Err(cell.no_number(cause).at(index));
                }
                _ => return Ok(()),
            },
            Reading::Text if is_doubtful && !cell.is_plain_fraction() => return Ok(()),
            Reading::Text if is_doubtful && self.takes(index, Reading::Float) => {
                (Reading::Float, Some(Reading::Float))
            }
            // An untagged enum may take text and integers but no float.
            Reading::Text if first == Reading::Integer => (current, Some(current)),
            _ => return Ok(()),
        };
        self.hints[index] = Hint { reading: Some(reading), numerals, ..Hint::default() };
        Ok(())
    }
}
