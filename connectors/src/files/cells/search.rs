//! Finds the reading of each cell that the record takes.
//!
//! The record is deserialized with each cell in its first reading. If its type refuses a value, the
//! cell that gave it moves on to its next reading, and it is deserialized again. What a search finds
//! is kept in the [`Hint`]s, so that the next rows of a table seldom need one.

use super::capacity::Narrow;
use super::cell::Kind;
use super::numeral::{Marks, Unreadable};
use super::problem::{Cause, Problem, refusal_count};
use super::reading::{Hint, Reading, Taste};
use super::tree::Row;
use super::trial::{Attempt, Outcome, Trials};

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
    let refusals = refusal_count();
    match (attempt(&Row { hints, ..row }), row.context.has_doubt.take()) {
        (Ok(record), false) if refusal_count() == refusals => Ok(record),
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

/// Whether a type that describes itself as `expected` is a float.
fn is_float(expected: &str) -> bool {
    matches!(expected, "f32" | "f64")
}

struct Search<'a> {
    trials: Trials<'a>,
    /// For each cell, why its first reading was refused.
    refusals: Vec<Option<Problem>>,
    /// Whether a flattened `Option` has dropped a refusal, so that other rows may be read otherwise.
    has_option: bool,
}

impl Search<'_> {
    #[cold]
    fn run(row: Row<'_>, hints: &mut Vec<Hint>, attempt: &mut Attempt<'_>) -> Result<(), Problem> {
        let count = row.places.len();
        let mut earlier = std::mem::replace(hints, vec![Hint::default(); count]);
        let mut attempt = |row: &Row<'_>| attempt(row);
        let trials = Trials::new(row, hints, &mut attempt);
        let mut search = Search { trials, refusals: vec![None; count], has_option: false };
        let outcome = search.find();
        let (outcome, has_option) = (search.trials.check_limit().and(outcome), search.has_option);

        earlier.resize(count, Hint::default());
        for (hint, earlier) in hints.iter_mut().zip(earlier) {
            let (taste, nulls) = (hint.taste.or(earlier.taste), hint.nulls.or(earlier.nulls));
            *hint = Hint { taste, nulls, ..Hint::default() };
        }
        if has_option || row.context.has_tag() {
            hints.clear();
        }
        row.context.has_doubt.set(false);
        outcome
    }

    fn find(&mut self) -> Result<(), Problem> {
        let mut emptied = Vec::new();
        loop {
            let Outcome { result, refusals } = self.trials.run();
            let problem = match result {
                Err(problem) => problem,
                Ok(()) => match self.dropped(&refusals) {
                    Some(problem) => problem,
                    None => break,
                },
            };
            if self.has_option {
                emptied.extend(problem.cell().filter(|&it| self.trials.row.cell(it).is_null()));
            }
            self.move_on(problem)?;
        }
        self.restore_none(&emptied);

        let mut is_settled = vec![false; self.refusals.len()];
        for cell in 0..is_settled.len() {
            if !is_settled[cell] {
                self.settle(cell)?.into_iter().for_each(|peer| is_settled[peer] = true);
            }
        }
        self.check_room()?;
        self.trials.run().result
    }

    /// Refuses a numeral that is taken by a type which has no room for it.
    fn check_room(&mut self) -> Result<(), Problem> {
        let row = self.trials.row;
        for narrow in [Narrow::F32, Narrow::Decimal] {
            let is_overfull = |trials: &Trials<'_>, cell| {
                let is_taken = narrow == Narrow::Decimal || trials.current(cell) == Reading::Float;
                is_taken && row.cell(cell).check_room(Some(narrow)).is_err()
            };
            for cell in self.one_of_each_role(is_overfull) {
                let types = self.trials.expectations(cell);
                let first =
                    types.iter().find(|it| is_float(it) || Narrow::of_expected(it).is_some());
                let taker = first.and_then(|it| Narrow::of_expected(it)).filter(|&it| it == narrow);
                row.cell(cell).check_room(taker).map_err(|problem| problem.at(cell))?;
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

    /// The cells that stand where `cell` does in the elements of a long list, and are read as it is.
    fn peers(&self, cell: usize) -> Vec<usize> {
        let row = self.trials.row;
        let Some(role) = row.roles.get(cell) else { return vec![cell] };
        let manner = |cell| (self.trials.current(cell), row.cell(cell).is_plain_fraction());
        let own = manner(cell);
        self.cells().filter(|&peer| row.roles[peer] == *role && manner(peer) == own).collect()
    }

    /// Gives a cell and those of its peers that have it this reading.
    fn choose(&mut self, cell: usize, reading: Reading) {
        for peer in self.peers(cell) {
            if peer == cell || self.trials.row.cell(peer).offer(reading).is_some() {
                self.trials.hints[peer].reading = Some(reading);
            }
        }
    }

    /// The refusal for which a flattened `Option` has become `None` although it may have a value.
    fn dropped(&mut self, refusals: &[Problem]) -> Option<Problem> {
        let cells =
            if refusals.is_empty() { Vec::new() } else { self.one_of_each_role(|_, _| true) };
        let problem = cells.into_iter().find_map(|cell| {
            let (kind, next) = (self.trials.row.cell(cell).kind, self.rest(cell).next());
            let is_no_value =
                kind == Kind::Null || kind == Kind::Blank && next != Some(Reading::Absent);
            if is_no_value || next.is_none() && self.trials.row.cell(cell).is_null() {
                return None;
            }
            Some(self.trials.dropped(cell, self.trials.current(cell), refusals)?.at(cell))
        });
        self.has_option |= problem.is_some();
        problem
    }

    /// Takes `emptied` cells for null again if they are all that a flattened `Option` has.
    fn restore_none(&mut self, emptied: &[usize]) {
        let row = self.trials.row;
        let has_value = |cell: usize| !row.cell(cell).is_null() && self.trials.is_in_option(cell);
        if !emptied.is_empty() && !(0..row.places.len()).any(has_value) {
            for &cell in emptied {
                self.trials.hints[cell].reading = None;
            }
        }
    }

    /// Of the open cells that `is_wanted`, the first with each role and reading.
    fn one_of_each_role(&self, is_wanted: impl Fn(&Trials<'_>, usize) -> bool) -> Vec<usize> {
        let (trials, mut seen) = (&self.trials, std::collections::HashSet::new());
        let role = |cell: usize| trials.row.roles.get(cell).copied().unwrap_or(cell);
        (self.cells().filter(|&cell| trials.is_open(cell) && is_wanted(trials, cell)))
            .filter(|&cell| seen.insert((role(cell), trials.current(cell))))
            .collect()
    }

    /// Gives the cell behind `problem` its next reading. It fails if there is none.
    fn move_on(&mut self, problem: Problem) -> Result<(), Problem> {
        let row = self.trials.row;
        let placed = problem.cell().filter(|&cell| row.cell(cell).kind != Kind::Null);
        let Some(cell) = placed.or_else(|| self.culprit(&problem)) else {
            return if self.guess(&problem) { Ok(()) } else { Err(problem) };
        };
        let first = self.refusals[cell].get_or_insert(problem).clone();
        if let Some(next) = self.rest(cell).next() {
            self.choose(cell, next);
            return Ok(());
        }
        match (first.cause(), row.cell(cell).numeral()) {
            (Cause::Refused { .. }, Err(cause)) if cause != Unreadable::NoNumber => {
                Err(row.cell(cell).no_number(cause).at(cell))
            }
            _ => Err(row.cell(cell).refused_by_type(first).at(cell)),
        }
    }

    /// The cell that `problem` is about, which serde's buffer has forgotten.
    fn culprit(&mut self, problem: &Problem) -> Option<usize> {
        if let Cause::MissingField(field) = problem.cause() {
            let is_same =
                |other: Problem| matches!(other.cause(), Cause::MissingField(it) if it == field);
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

    /// The cell with a time that is refused, by a type whose error says nothing of its text.
    ///
    /// No cell is read after the one that is refused. So another reading of that one lets more
    /// times be read, or ends the errors of that kind.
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

    /// An untagged enum does not say what it refused. So this looks for one cell, with its peers,
    /// that mends it in another reading, and else takes all the doubtful numerals for floats.
    fn guess(&mut self, problem: &Problem) -> bool {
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
            if self.trials.is_open(cell) && self.trials.row.cell(cell).is_plain_fraction() {
                self.trials.hints[cell].reading.get_or_insert(Reading::Float);
            }
        }
        is_mended(self)
    }

    /// Decides a reading that is still in doubt, and notes what holds for later rows. It returns the
    /// peers that it has decided for.
    fn settle(&mut self, index: usize) -> Result<Vec<usize>, Problem> {
        let (cell, current) = (self.trials.row.cell(index), self.trials.current(index));
        let is_open = self.trials.is_open(index);
        if cell.is_null() && (is_open || current == Reading::Absent) {
            self.trials.hints[index].nulls = Some(current);
        }
        if let Reading::Time(form) = current {
            self.trials.hints[index].taste = Some(Taste::Time(form));
        }
        let is_number = cell.is_numeric() || cell.is_non_finite();
        if cell.is_null() || !is_open || !is_number || cell.reading() == (current, false) {
            return Ok(Vec::new());
        }
        let peers = self.peers(index);
        let taste = match current {
            Reading::Float => Some(Taste::Numbers),
            Reading::Integer => Some(Taste::Integers),
            Reading::Time(form) => Some(Taste::Time(form)),
            Reading::Digits => Some(Taste::Digits),
            Reading::Text => self.taste_of_text(index)?,
            _ => None,
        };
        self.trials.hints[index].taste = taste;
        match taste {
            Some(Taste::Digits) => self.choose(index, Reading::Digits),
            Some(Taste::Anything) => self.choose(index, Reading::Float),
            _ => {}
        }
        Ok(peers)
    }

    /// Why the record takes a numeral as text, if that shows.
    fn taste_of_text(&mut self, index: usize) -> Result<Option<Taste>, Problem> {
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
                Ok(_) => Ok(trials.takes(index, Reading::Digits).then_some(Taste::Digits)),
                Err(cause) if cause != Unreadable::NoNumber && trials.takes(index, ANY_NUMBER) => {
                    Err(cell.no_number(cause).at(index))
                }
                Err(_) => Ok(None),
            };
        }
        let (first, is_doubtful) = cell.reading();
        if !is_doubtful {
            // An untagged enum may take text and integers, and yet no float.
            return Ok((first == Reading::Integer).then_some(Taste::Text));
        }
        // In JSON, an untagged enum that tries a float before text has asked for a float.
        let wants_float = cell.is_plain_fraction()
            || cell.kind == Kind::Literal
                && trials.run().refusals.iter().any(|it| trials.has_value_of(it, index, first));
        Ok((wants_float && trials.takes(index, Reading::Float)).then_some(Taste::Anything))
    }
}
