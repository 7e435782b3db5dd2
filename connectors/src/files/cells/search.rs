//! Finds the reading of each cell that the record takes.
//!
//! The record is deserialized with each cell in its first reading. If its type refuses a value, the
//! cells that may have given it move on to their next reading, and it is deserialized again. What a
//! search finds is kept in the [`Hint`]s, so that the next rows of a table seldom need one.

use super::numeral::{Marks, Unreadable};
use super::problem::{Cause, Problem};
use super::reading::{Hint, Reading};
use super::tree::Row;

/// Text that only a type which takes any text takes.
const ANY_TEXT: Reading = Reading::Probe("?");

/// Text that every type which parses numbers takes.
const ANY_NUMBER: Reading = Reading::Probe("1");

/// The record that `attempt` makes of `row`. The `hints` are those of the previous row of its table.
#[inline]
pub fn read<T>(
    row: Row<'_>,
    hints: &mut Vec<Hint>,
    attempt: impl Fn(&Row<'_>) -> Result<T, Problem>,
) -> Result<T, Problem> {
    row.context.marks.set(Marks::default());
    let record = attempt(&Row { hints, ..row });
    if !row.context.has_doubt.take() && record.is_ok() {
        return record;
    }
    let mut record = None;
    let outcome = Search::run(row, hints, &mut |row| attempt(row).map(|it| record = Some(it)));
    outcome.map(|()| record.expect("a search ends with an attempt that succeeds"))
}

struct Search<'a> {
    row: Row<'a>,
    hints: &'a mut [Hint],
    attempt: &'a mut dyn FnMut(&Row<'_>) -> Result<(), Problem>,
    trials: Vec<Trial>,
}

/// What has become of the readings of one cell.
#[derive(Clone, Default)]
struct Trial {
    refused: Vec<Reading>,
    /// Those that gave a value which was refused, when other cells gave the same.
    suspected: Vec<Reading>,
    /// Why the first of them was refused.
    problem: Option<Problem>,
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
        let mut search = Search { row, hints, attempt, trials: vec![Trial::default(); count] };
        let outcome = search.find();
        earlier.resize(count, Hint::default());
        for (hint, earlier) in hints.iter_mut().zip(earlier) {
            let numerals = hint.numerals.or(earlier.numerals);
            let refuses_null = hint.refuses_null || earlier.refuses_null;
            *hint = Hint { numerals, refuses_null, ..Hint::default() };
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
        for cell in 0..self.trials.len() {
            self.clear_suspicion(cell);
        }
        for cell in 0..self.trials.len() {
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

    fn takes(&mut self, cell: usize, reading: Reading) -> bool {
        let before = self.hints[cell].reading.replace(reading);
        let is_taken = self.try_now().is_ok();
        self.hints[cell].reading = before;
        is_taken
    }

    /// The cells that `problem` may be about.
    fn suspects(&self, problem: &Problem) -> Vec<usize> {
        let is_suspect = |&cell: &usize| {
            let (reading, is_open) = (self.current(cell), self.hints[cell].is_open.get());
            match problem.cause() {
                Cause::MissingField(_) => reading == Reading::Absent,
                _ if reading == Reading::Absent || !is_open => false,
                Cause::Refused { offer, .. } => {
                    self.row.cell(cell).offer(reading).as_ref() == Some(offer)
                }
                // An untagged enum does not say what it refused.
                Cause::Other(_) => reading == Reading::Text && self.row.cell(cell).is_numeric(),
            }
        };
        match problem.cell() {
            Some(cell) if self.row.cell(cell).readings().len() > 1 => vec![cell],
            _ => (0..self.trials.len()).filter(is_suspect).collect(),
        }
    }

    /// Gives the cells behind `problem` another reading. It fails if none of them has one left.
    fn move_on(&mut self, problem: Problem) -> Result<(), Problem> {
        let suspects = self.suspects(&problem);
        let is_certain = suspects.len() == 1;
        let mut has_moved = false;
        for &cell in &suspects {
            let (current, readings) = (self.current(cell), self.row.cell(cell).readings());
            let Trial { refused, suspected, problem: first } = &mut self.trials[cell];
            let failed = if is_certain { &mut *refused } else { &mut *suspected };
            if failed.contains(&current) {
                continue;
            }
            failed.push(current);
            if is_certain {
                first.get_or_insert_with(|| problem.clone());
            }
            let mut left = readings.into_iter().filter(|it| !refused.contains(it));
            let next = left.clone().find(|it| !suspected.contains(it)).or_else(|| left.next());
            has_moved |= next.is_some();
            self.hints[cell].reading = next.or(Some(current));
        }
        match suspects[..] {
            _ if has_moved => Ok(()),
            [cell, ..] if !matches!(problem.cause(), Cause::MissingField(_)) => {
                Err(self.explain(cell, problem))
            }
            _ => Err(problem),
        }
    }

    /// The error for a cell of which no reading is taken.
    fn explain(&mut self, index: usize, last: Problem) -> Problem {
        let cell = self.row.cell(index);
        let problem = self.trials[index].problem.take().unwrap_or(last);
        match (problem.cause(), cell.numeral()) {
            (
                Cause::Refused { .. },
                Err(cause @ (Unreadable::Ambiguous | Unreadable::OtherMark)),
            ) => cell.no_number(cause).at(index),
            (Cause::Refused { .. }, _) => problem.at(index),
            _ => problem,
        }
    }

    /// Takes a cell back to an earlier reading that it left for another cell's fault.
    fn clear_suspicion(&mut self, cell: usize) {
        let Trial { refused, suspected, .. } = std::mem::take(&mut self.trials[cell]);
        if suspected.is_empty() {
            return;
        }
        let (current, readings) = (self.current(cell), self.row.cell(cell).readings());
        let mut earlier = readings.into_iter().take_while(|&it| it != current);
        let taken = earlier.find(|it| !refused.contains(it) && self.takes(cell, *it));
        self.hints[cell].reading = taken.or(Some(current));
    }

    /// Finds out why the record takes a numeral as text, and notes what holds for later rows.
    fn settle(&mut self, index: usize) -> Result<(), Problem> {
        let (cell, current) = (self.row.cell(index), self.current(index));
        if !self.hints[index].is_open.get() {
            return Ok(());
        }
        if cell.is_null() {
            self.hints[index].refuses_null = current == Reading::Text;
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
