//! Finds, by trial and error, the reading of each cell that the record's type accepts.
//!
//! The record is deserialized with each cell in its default reading. If the type refuses a value,
//! the cell that gave it moves on to its next reading, and the record is deserialized again. What a
//! search finds is kept in the [`Hint`]s, so that the next rows of a table seldom need one.

use super::capacity::LossyType;
use super::cell::CellKind;
use super::hint::{FieldType, Hint, Reading};
use super::numeral::{MarkEvidence, NumeralError};
use super::problem::{Cause, CellError, REFUSALS};
use super::tree::Row;
use super::trial::{Attempt, Outcome, Trials};
use crate::refusals::RefusalLog;

/// Text that is accepted only by a type which accepts any text.
const ANY_TEXT: Reading = Reading::Probe("?");

/// Text that is accepted by every type which parses numbers.
const ANY_NUMBER: Reading = Reading::Probe("1");

/// Deserializes `row` with `attempt`, and searches for other readings if the default ones fail or
/// are ambiguous. The `hints` carry what was found from one row of a table to the next.
#[inline(always)]
pub fn read<T>(
    row: Row<'_>,
    hints: &mut Vec<Hint>,
    attempt: impl Fn(&Row<'_>) -> Result<T, CellError>,
) -> Result<T, CellError> {
    row.context.marks.set(MarkEvidence::default());
    let refusals = REFUSALS.with(RefusalLog::count);
    match (attempt(&Row { hints, ..row }), row.context.has_doubt.take()) {
        (Ok(record), false) if REFUSALS.with(RefusalLog::count) == refusals => Ok(record),
        _ => search(row, hints, &attempt),
    }
}

#[inline(never)]
fn search<T>(
    row: Row<'_>,
    hints: &mut Vec<Hint>,
    attempt: &dyn Fn(&Row<'_>) -> Result<T, CellError>,
) -> Result<T, CellError> {
    let mut record = None;
    let outcome = Search::run(row, hints, &mut |row| attempt(row).map(|it| record = Some(it)));
    outcome.map(|()| record.expect("a search ends with an attempt that succeeds"))
}

/// Whether a type that describes itself as `expected` is a float.
fn is_float(expected: &str) -> bool {
    matches!(expected, "f32" | "f64")
}

struct Search<'a> {
    trials: Trials<'a>,
    /// For each cell, why its first reading was refused.
    refusals: Vec<Option<CellError>>,
    /// Whether a flattened `Option` has swallowed a refusal. The hints may then be wrong for other
    /// rows.
    has_option: bool,
}

impl Search<'_> {
    #[cold]
    fn run(
        row: Row<'_>,
        hints: &mut Vec<Hint>,
        attempt: &mut Attempt<'_>,
    ) -> Result<(), CellError> {
        let count = row.spans.len();
        let mut earlier = std::mem::replace(hints, vec![Hint::default(); count]);
        let mut attempt = |row: &Row<'_>| attempt(row);
        let trials = Trials::new(row, hints, &mut attempt);
        let mut search = Search { trials, refusals: vec![None; count], has_option: false };
        let outcome = search.find();
        let (outcome, has_option) = (search.trials.check_limit().and(outcome), search.has_option);

        earlier.resize(count, Hint::default());
        for (hint, earlier) in hints.iter_mut().zip(earlier) {
            let (field_type, nulls) =
                (hint.field_type.or(earlier.field_type), hint.nulls.or(earlier.nulls));
            *hint = Hint { field_type, nulls, ..Hint::default() };
        }
        if has_option || row.context.has_tag() {
            hints.clear();
        }
        row.context.has_doubt.set(false);
        outcome
    }

    fn find(&mut self) -> Result<(), CellError> {
        let mut emptied = Vec::new();
        loop {
            let Outcome { result, refusals } = self.trials.run();
            let problem = match result {
                Err(problem) => problem,
                Ok(()) => match self.swallowed_refusal(&refusals) {
                    Some(problem) => problem,
                    None => break,
                },
            };
            if self.has_option {
                emptied.extend(problem.cell().filter(|&it| self.trials.row.cell(it).is_null()));
            }
            self.try_next_reading(problem)?;
        }
        self.restore_none(&emptied);

        let mut is_settled = vec![false; self.refusals.len()];
        for cell in 0..is_settled.len() {
            if !is_settled[cell] {
                self.settle(cell)?.into_iter().for_each(|peer| is_settled[peer] = true);
            }
        }
        self.check_capacity()?;
        self.trials.run().result
    }

    /// Refuses a numeral whose field is of a type that cannot hold it.
    fn check_capacity(&mut self) -> Result<(), CellError> {
        let row = self.trials.row;
        for lossy in [LossyType::F32, LossyType::Decimal] {
            let is_overfull = |trials: &Trials<'_>, cell| {
                let is_taken =
                    lossy == LossyType::Decimal || trials.current(cell) == Reading::Float;
                is_taken && row.cell(cell).check_capacity(Some(lossy)).is_err()
            };
            for cell in self.one_of_each_role(is_overfull) {
                let types = self.trials.expectations(cell);
                let first =
                    types.iter().find(|it| is_float(it) || LossyType::of_expected(it).is_some());
                let taker =
                    first.and_then(|it| LossyType::of_expected(it)).filter(|&it| it == lossy);
                row.cell(cell).check_capacity(taker).map_err(|problem| problem.at(cell))?;
            }
        }
        Ok(())
    }

    fn cells(&self) -> std::ops::Range<usize> {
        0..self.refusals.len()
    }

    /// The readings of a cell after its current one.
    fn rest(&self, cell: usize) -> impl Iterator<Item = Reading> + use<> {
        let (current, all) = (self.trials.current(cell), self.trials.row.cell(cell).readings());
        all.into_iter().skip_while(move |&it| it != current).skip(1)
    }

    /// `cell`, and the cells that have the same role and reading in the other elements of a long
    /// list. They change their reading together.
    fn peers(&self, cell: usize) -> Vec<usize> {
        let row = self.trials.row;
        let Some(role) = row.roles.get(cell) else { return vec![cell] };
        let manner = |cell| (self.trials.current(cell), row.cell(cell).is_plain_fraction());
        let own = manner(cell);
        self.cells().filter(|&peer| row.roles[peer] == *role && manner(peer) == own).collect()
    }

    /// Sets `reading` for `cell`, and for those of its peers that can be read so.
    fn choose(&mut self, cell: usize, reading: Reading) {
        for peer in self.peers(cell) {
            if peer == cell || self.trials.row.cell(peer).value_as(reading).is_some() {
                self.trials.hints[peer].reading = Some(reading);
            }
        }
    }

    /// The one of `refusals` that has turned a flattened `Option` into `None` although it may have
    /// a value.
    fn swallowed_refusal(&mut self, refusals: &[CellError]) -> Option<CellError> {
        let cells =
            if refusals.is_empty() { Vec::new() } else { self.one_of_each_role(|_, _| true) };
        let problem = cells.into_iter().find_map(|cell| {
            let (kind, next) = (self.trials.row.cell(cell).kind, self.rest(cell).next());
            let is_no_value =
                kind == CellKind::Null || kind == CellKind::Blank && next != Some(Reading::Absent);
            if is_no_value || next.is_none() && self.trials.row.cell(cell).is_null() {
                return None;
            }
            Some(self.trials.swallowed_refusal(cell, self.trials.current(cell), refusals)?.at(cell))
        });
        self.has_option |= problem.is_some();
        problem
    }

    /// Reads the `emptied` cells as null again if no cell of a flattened `Option` has a value, so
    /// that it is `None`.
    fn restore_none(&mut self, emptied: &[usize]) {
        let row = self.trials.row;
        let has_value = |cell: usize| !row.cell(cell).is_null() && self.trials.is_in_option(cell);
        if !emptied.is_empty() && !(0..row.spans.len()).any(has_value) {
            for &cell in emptied {
                self.trials.hints[cell].reading = None;
            }
        }
    }

    /// The untyped cells that pass `is_wanted`, but only the first with each role and reading.
    fn one_of_each_role(&self, is_wanted: impl Fn(&Trials<'_>, usize) -> bool) -> Vec<usize> {
        let (trials, mut seen) = (&self.trials, std::collections::HashSet::new());
        let role = |cell: usize| trials.row.roles.get(cell).copied().unwrap_or(cell);
        (self.cells().filter(|&cell| trials.is_untyped(cell) && is_wanted(trials, cell)))
            .filter(|&cell| seen.insert((role(cell), trials.current(cell))))
            .collect()
    }

    /// Moves the cell that caused `problem` on to its next reading, and fails if it has no more.
    fn try_next_reading(&mut self, problem: CellError) -> Result<(), CellError> {
        let row = self.trials.row;
        let placed = problem.cell().filter(|&cell| row.cell(cell).kind != CellKind::Null);
        let Some(cell) = placed.or_else(|| self.culprit(&problem)) else {
            return if self.guess(&problem) { Ok(()) } else { Err(problem) };
        };
        let first = self.refusals[cell].get_or_insert(problem).clone();
        if let Some(next) = self.rest(cell).next() {
            self.choose(cell, next);
            return Ok(());
        }
        match (first.cause(), row.cell(cell).numeral()) {
            (Cause::Refused { .. }, Err(cause)) if cause != NumeralError::NoNumber => {
                Err(row.cell(cell).no_number(cause).at(cell))
            }
            _ => Err(row.cell(cell).refused_by_type(first).at(cell)),
        }
    }

    /// Finds the cell that caused `problem`, which serde's buffer does not track.
    fn culprit(&mut self, problem: &CellError) -> Option<usize> {
        if let Cause::MissingField(field) = problem.cause() {
            let is_same =
                |other: CellError| matches!(other.cause(), Cause::MissingField(it) if it == field);
            return self.cells().find(|&cell| {
                self.trials.current(cell) == Reading::Absent
                    && !self.trials.run_with(cell, Reading::Text).result.is_err_and(is_same)
            });
        }
        if let Cause::Other(_) = problem.cause() {
            return self.refused_time();
        }
        let suspects = self.one_of_each_role(|trials, cell| {
            trials.has_value_of(problem, cell, trials.current(cell))
        });
        suspects.into_iter().find(|&cell| self.trials.has_type_of(problem, cell))
    }

    /// Finds the cell whose time was refused, by a type whose error does not quote the text.
    ///
    /// Deserializing stops at the refused cell. So that is the one for which another reading lets
    /// more times be read, or ends the errors of this kind.
    fn refused_time(&mut self) -> Option<usize> {
        let row = self.trials.row;
        let is_time =
            |cell: usize| row.cell(cell).readings().iter().any(|it| matches!(it, Reading::Time(_)));
        let times = self.one_of_each_role(|_, cell| is_time(cell));
        let progress = |trials: &mut Trials<'_>| {
            let is_past_times =
                !trials.run().result.is_err_and(|it| matches!(it.cause(), Cause::Other(_)));
            (times.iter().filter(|&&cell| trials.is_read(cell)).count(), is_past_times)
        };
        if times.is_empty() {
            return None;
        }
        let now = progress(&mut self.trials);
        times.iter().copied().find(|&cell| {
            self.rest(cell).filter(|it| matches!(it, Reading::Time(_))).any(|reading| {
                let before = self.trials.hints[cell].reading.replace(reading);
                let then = progress(&mut self.trials);
                self.trials.hints[cell].reading = before;
                then > now
            })
        })
    }

    /// Tries to satisfy an untagged enum, whose error does not say what it refused. First each
    /// cell, with its peers, gets its other readings, and then all ambiguous fractions are read as
    /// floats. Returns whether the record is now accepted.
    fn guess(&mut self, problem: &CellError) -> bool {
        if !matches!(problem.cause(), Cause::Other(_)) {
            return false;
        }
        let before = self.trials.hints.to_vec();
        let is_mended = |search: &mut Self| {
            let is_taken = search.trials.run().result.is_ok();
            if !is_taken {
                search.trials.hints.clone_from_slice(&before);
            }
            is_taken
        };
        for cell in self.one_of_each_role(|_, _| true) {
            for reading in self.rest(cell) {
                self.choose(cell, reading);
                if is_mended(self) {
                    return true;
                }
            }
        }
        for cell in self.cells() {
            if self.trials.is_untyped(cell) && self.trials.row.cell(cell).is_plain_fraction() {
                self.trials.hints[cell].reading.get_or_insert(Reading::Float);
            }
        }
        is_mended(self)
    }

    /// Decides the reading of a cell that is accepted but still ambiguous, and stores in its hint
    /// what holds for later rows. Returns the peers that the decision covers.
    fn settle(&mut self, index: usize) -> Result<Vec<usize>, CellError> {
        let (cell, current) = (self.trials.row.cell(index), self.trials.current(index));
        let is_untyped = self.trials.is_untyped(index);
        if cell.is_null() && (is_untyped || current == Reading::Absent) {
            self.trials.hints[index].nulls = Some(current);
        }
        if let Reading::Time(form) = current {
            self.trials.hints[index].field_type = Some(FieldType::Time(form));
        }
        let is_number = cell.is_numeric() || cell.is_non_finite();
        if cell.is_null() || !is_untyped || !is_number || cell.reading() == (current, false) {
            return Ok(Vec::new());
        }
        let peers = self.peers(index);
        let field_type = match current {
            Reading::Float => Some(FieldType::Numbers),
            Reading::Integer => Some(FieldType::Integers),
            Reading::Time(form) => Some(FieldType::Time(form)),
            Reading::Digits => Some(FieldType::Digits),
            Reading::Text => self.probe_text_field(index)?,
            _ => None,
        };
        self.trials.hints[index].field_type = field_type;
        match field_type {
            Some(FieldType::Digits) => self.choose(index, Reading::Digits),
            Some(FieldType::Anything) => self.choose(index, Reading::Float),
            _ => {}
        }
        Ok(peers)
    }

    /// Probes the type of a field that has accepted a numeral as text. `None` if the probes do not
    /// tell.
    fn probe_text_field(&mut self, index: usize) -> Result<Option<FieldType>, CellError> {
        let (cell, trials) = (self.trials.row.cell(index), &mut self.trials);
        if cell.is_non_finite() {
            // `serde_json::Value` takes such a float too, but turns it into null.
            let has_float = trials.expectations(index).iter().any(|it| is_float(it));
            if has_float && trials.takes(index, Reading::Float) {
                self.choose(index, Reading::Float);
            }
            return Ok(None);
        }
        if !trials.takes(index, ANY_TEXT) {
            return match cell.numeral() {
                Ok(_) => Ok(trials.takes(index, Reading::Digits).then_some(FieldType::Digits)),
                Err(cause)
                    if cause != NumeralError::NoNumber && trials.takes(index, ANY_NUMBER) =>
                {
                    Err(cell.no_number(cause).at(index))
                }
                Err(_) => Ok(None),
            };
        }
        let (first, is_doubtful) = cell.reading();
        if !is_doubtful {
            // An untagged enum may take text and integers, and yet no float.
            return Ok((first == Reading::Integer).then_some(FieldType::Text));
        }
        // In JSON, an untagged enum that tries a float before text has asked for a float.
        let wants_float = cell.is_plain_fraction()
            || cell.kind == CellKind::Literal
                && trials.run().refusals.iter().any(|it| trials.has_value_of(it, index, first));
        Ok((wants_float && trials.takes(index, Reading::Float)).then_some(FieldType::Anything))
    }
}
