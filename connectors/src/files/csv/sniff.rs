//! Detects the separator of a CSV file and the row in which its table starts, below any title rows.
//!
//! Each candidate separator splits a sample of the text. The winner is the one whose header names
//! the record's fields, or else whose first row deserializes.

use super::records::RowDecoder;
use super::rows::{Row, RowReader};
use crate::files::cells::Notation;
use crate::files::columns::is_alike;
use crate::files::input::Input;
use crate::files::options::{Dialect, SEPARATORS, can_separate};
use crate::files::peek::Head;
use crate::lines::BYTE_ORDER_MARK;
use crate::walk::NESTING;

/// The most rows above a header that are skipped without `skip_rows`.
const MOST_TITLE_ROWS: usize = 100;

/// Where a table starts in its text, and how it is split.
#[derive(Clone, Copy)]
pub struct TableStart {
    pub separator: u8,
    pub offset: usize,
    /// The number of the line at that offset.
    pub line: u64,
}

pub struct Sniffer<'a> {
    pub records: &'a mut RowDecoder,
    pub dialect: &'a Dialect,
    pub has_header: bool,
    /// The number of the first line.
    pub line: u64,
    /// The names of the fields by which a header is recognized.
    pub known: &'a [&'static str],
    pub is_record: &'a dyn Fn(&mut RowDecoder, &Row) -> bool,
}

/// The first rows of a text as one separator splits them, each with its start.
type Sample = Vec<(TableStart, Row)>;

impl Sniffer<'_> {
    /// The start of the table, or `None` if more text than `head` is needed. An error follows the
    /// file's name in the message.
    pub fn sniff(&mut self, head: Head<'_>) -> Option<Result<TableStart, String>> {
        let ending = head.text.iter().rposition(|byte| b"\r\n".contains(byte));
        let text = if head.is_whole { head.text } else { &head.text[..=ending?] };
        let (declared, offset) = declared_separator(text).unzip();
        let given = self.dialect.separator.or(declared);
        let top = TableStart {
            separator: given.unwrap_or(b','),
            offset: offset.unwrap_or(0),
            line: self.line + u64::from(declared.is_some()),
        };

        let plain = sample(text, top, 1 + usize::from(self.has_header));
        let names_all = |(_, row): &(TableStart, Row)| self.score(row) == self.known.len();
        if self.has_header && !self.known.is_empty() && plain.first().is_some_and(names_all) {
            return Some(Ok(top));
        }
        let separators = given.as_ref().map_or(&SEPARATORS[..], std::slice::from_ref);
        let samples: Vec<_> = (separators.iter())
            .map(|&separator| sample(text, TableStart { separator, ..top }, MOST_TITLE_ROWS + 1))
            .collect();
        let is_enough = head.is_last || samples.iter().any(|rows| rows.len() > MOST_TITLE_ROWS);
        let by_names = if self.has_header { self.by_names(&samples, is_enough) } else { None };
        let needs_names = self.has_header && !self.known.is_empty();
        match by_names.or_else(|| self.by_first_record(&samples)) {
            None if is_enough || !needs_names && plain.len() > usize::from(self.has_header) => {
                Some(Ok(top))
            }
            // More rows may rule out one of two separators.
            Some(Err(_)) if !is_enough => None,
            found => found,
        }
    }

    /// The separator and the row that name the most fields. Until the samples are `is_enough`, a
    /// row that lacks some fields needs a row below it, since it may be a title.
    fn by_names(
        &mut self,
        samples: &[Sample],
        is_enough: bool,
    ) -> Option<Result<TableStart, String>> {
        let best_row = |rows: &Sample| {
            let scores = rows.iter().map(|(_, row)| self.score(row)).enumerate();
            scores.rev().max_by_key(|&(_, score)| score)
        };
        let best: Vec<_> = samples.iter().filter_map(|it| Some((it, best_row(it)?))).collect();
        let most = best.iter().map(|(_, (_, score))| *score).max().filter(|&most| most > 0)?;
        let mut candidates: Vec<_> =
            best.into_iter().filter(|(_, (_, score))| *score == most).collect();
        candidates.sort_by_key(|(rows, (index, _))| rows[*index].0.line);
        let &(rows, (index, _)) = candidates.first()?;
        let (titles, (start, header)) = (&rows[..index], &rows[index]);
        if most < self.known.len() && index + 1 == rows.len() && !is_enough {
            return None;
        }
        // A header of one column is the same with any separator.
        let mut others = candidates[1..].iter().map(|(rows, (index, _))| &rows[*index]);
        if let Some((other, _)) =
            others.find(|(it, row)| it.line == start.line && row.fields.len() > 1)
        {
            return Some(Err(two_separators(*start, *other)));
        }
        self.records.start_over(start.separator);
        _ = self.records.set_header(header);
        let is_title = |row: &Row| {
            header.fields.len() > 1 && row.texts().filter(|text| !text.is_empty()).count() == 1
        };
        let record =
            titles.iter().find(|(_, row)| !is_title(row) && (self.is_record)(self.records, row));
        Some(record.map_or(Ok(*start), |(_, row)| {
            Err(format!(
                "line {}: this row may be a record, but the header is in line {}: {:?}\n\
                 help: set `skip_rows` to {} if the lines above the header are no records",
                row.line,
                header.line,
                row.excerpt(),
                header.line - 1,
            ))
        }))
    }

    /// The separator with which the first row deserializes, for when no header names a field. Any
    /// but the first of `samples` has to give several columns, and without a header the same number
    /// in each row.
    fn by_first_record(&mut self, samples: &[Sample]) -> Option<Result<TableStart, String>> {
        let mut candidates = Vec::new();
        for (index, rows) in samples.iter().enumerate() {
            let is_plain = index == 0 && !self.has_header;
            let is_even = |(_, row): &(TableStart, Row)| row.fields.len() == rows[0].1.fields.len();
            if self.has_first_record(rows)
                && (is_plain || rows[0].1.fields.len() > 1)
                && (is_plain || self.has_header || rows.iter().all(is_even))
            {
                candidates.push(rows[0].0);
            }
        }
        match candidates[..] {
            [] => None,
            // A comma between names is more likely than one within a name.
            [first, second, ..] if !(self.has_header && first.separator == b',') => {
                Some(Err(two_separators(first, second)))
            }
            [first, ..] => Some(Ok(first)),
        }
    }

    fn has_first_record(&mut self, rows: &Sample) -> bool {
        let (Some((start, first)), Some((_, record))) =
            (rows.first(), rows.get(usize::from(self.has_header)))
        else {
            return false;
        };
        self.records.start_over(start.separator);
        (!self.has_header || self.records.set_header(first).is_ok())
            && (self.is_record)(self.records, record)
    }

    /// How many of the known fields `row` names.
    fn score(&self, row: &Row) -> usize {
        let titles = row.texts().filter_map(|text| str::from_utf8(text).ok());
        let titles: Vec<_> = titles.collect();
        self.known.iter().filter(|field| titles.iter().any(|title| may_name(title, field))).count()
    }
}

/// Whether a column with this title holds `field`, or a field nested in it.
fn may_name(title: &str, field: &str) -> bool {
    is_alike(title, field) || title.split_once(NESTING).is_some_and(|(outer, _)| outer == field)
}

/// Whether the point in `1.234` may group digits. Semicolons are what programs write where the
/// decimal mark is a comma, so it may unless the first rows show a decimal point and no such comma.
pub fn doubts_point(head: Head<'_>, start: TableStart) -> bool {
    if start.separator != b';' {
        return false;
    }
    let (mut has_point, mut has_comma) = (false, false);
    for (_, row) in sample(head.text, start, MOST_TITLE_ROWS) {
        for text in row.texts().filter_map(|text| str::from_utf8(text).ok()) {
            let Ok(numeral) = Notation::default().read(text) else { continue };
            has_comma |= numeral.marks.has_decimal_comma && text.contains(',');
            has_point |= numeral.plain.contains('.')
                && !numeral.marks.has_doubtful_point
                && !numeral.marks.has_decimal_comma;
        }
    }
    has_comma || !has_point
}

/// The separator in a first line such as `sep=;`, which Excel reads, and the length of that line.
fn declared_separator(text: &[u8]) -> Option<(u8, usize)> {
    let end = text.iter().position(|byte| b"\r\n".contains(byte)).unwrap_or(text.len());
    let line = text[..end].strip_prefix(BYTE_ORDER_MARK).unwrap_or(&text[..end]);
    let line = line.strip_prefix(b"\"").and_then(|it| it.strip_suffix(b"\"")).unwrap_or(line);
    let (&separator, word) = line.split_last()?;
    let ending = if text[end..].starts_with(b"\r\n") { 2 } else { usize::from(end < text.len()) };
    (word.eq_ignore_ascii_case(b"sep=") && can_separate(separator))
        .then_some((separator, end + ending))
}

/// Up to `most` rows from `top` on, leaving out blank ones.
fn sample(text: &[u8], top: TableStart, most: usize) -> Sample {
    let input = Input::of(text[top.offset..].to_vec(), top.offset as u64);
    let mut rows = RowReader::new(input, top.line, top.separator, usize::MAX);
    let mut sample = Vec::new();
    while sample.len() < most && rows.find_row().unwrap_or(false) {
        let Ok(offset) = rows.input.offset.try_into() else { break };
        let start = TableStart { offset, line: rows.line, ..top };
        if rows.read_row().is_err() {
            break;
        }
        if !rows.row.is_blank() {
            sample.push((start, rows.row.compact_copy()));
        }
    }
    sample
}

fn two_separators(first: TableStart, second: TableStart) -> String {
    let (line, first, second) =
        (first.line, char::from(first.separator), char::from(second.separator));
    format!(
        "line {line}: both {first:?} and {second:?} give the columns of the record\n\
         help: set `separator`"
    )
}
