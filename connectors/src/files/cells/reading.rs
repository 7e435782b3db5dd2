//! What a cell can be taken for by a type that does not say what it wants.

use std::cell;

use super::cell::{Cell, Kind};
use super::numeral::{fits_a_float, has_doubtful_point};
use super::problem::Offer;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reading {
    Null,
    /// The field is left out, so that it gets its default.
    Absent,
    Text,
    /// A number as plain text, which a decimal type parses with all its digits.
    Digits,
    Integer,
    Float,
    Bool,
    /// Other text in place of the cell's, to see what the type takes.
    Probe(&'static str),
    /// Something that stands out in an error, and that a type refuses if it refuses the cell.
    Tracer,
}

/// What is known of how the record takes one cell.
#[derive(Debug, Clone, Default)]
pub struct Hint {
    /// The reading that is being tried, in place of the cell's first.
    pub reading: Option<Reading>,
    /// Whether the type has left the choice to the cell.
    pub is_open: cell::Cell<bool>,
    /// How earlier rows were found to take a numeral here: as `Text`, `Digits` or `Float`.
    pub numerals: Option<Reading>,
    /// How they were found to take an empty cell.
    pub nulls: Option<Reading>,
}

impl Hint {
    /// Whether the cell is left out. `is_blank` is asked only if that depends on it.
    #[inline]
    pub(super) fn is_absent(&self, is_blank: impl FnOnce() -> bool) -> bool {
        match self.reading {
            Some(reading) => matches!(reading, Reading::Absent),
            None => matches!(self.nulls, Some(Reading::Absent)) && is_blank(),
        }
    }
}

impl Cell<'_> {
    /// The reading that a type is given now, and whether it is in doubt even if the type takes it.
    #[inline]
    pub(super) fn reading(&self) -> (Reading, bool) {
        self.hint.reading.map_or_else(|| self.first_reading(), |reading| (reading, false))
    }

    /// A cell is a number or a `bool` first if that would be written back in the same way. Any
    /// other numeral is text first, which loses nothing.
    fn first_reading(&self) -> (Reading, bool) {
        let Hint { numerals, nulls, .. } = *self.hint;
        let sure = |reading| (reading, false);
        match self.kind {
            Kind::Name
                if self.context.has_integer_names
                    && self.as_written() == Some(Reading::Integer) =>
            {
                return sure(Reading::Integer);
            }
            Kind::Text | Kind::Name => return sure(Reading::Text),
            _ if self.is_null() => return sure(nulls.unwrap_or(Reading::Null)),
            _ if matches!(self.text, "true" | "false") => return sure(Reading::Bool),
            _ if !self.is_numeric() || numerals == Some(Reading::Text) => {
                return sure(Reading::Text);
            }
            _ => {}
        }
        if self.text.ends_with(['N', 'y']) {
            // `serde_json::Value` would turn NaN and Infinity into null.
            return sure(Reading::Text);
        }
        match (self.as_written(), numerals) {
            (Some(Reading::Integer), _) => sure(Reading::Integer),
            (Some(_), Some(Reading::Digits)) if !has_doubtful_point(self.text) => {
                sure(Reading::Text)
            }
            (Some(_), Some(Reading::Digits)) => sure(Reading::Digits),
            (Some(_), Some(Reading::Float)) => sure(Reading::Float),
            (Some(_), _) if self.kind == Kind::Literal || !self.text.ends_with('0') => {
                sure(Reading::Float)
            }
            _ => (Reading::Text, true),
        }
    }

    /// Whether it has nothing but digits and what may stand between them.
    #[inline]
    pub(super) fn is_numeric(&self) -> bool {
        let unsigned = self.text.strip_prefix('-').unwrap_or(self.text);
        let is_part = |byte: &u8| matches!(byte, b'0'..=b'9' | b'.' | b',' | b'\'' | b' ' | 0x80..);
        let (digits, rest) =
            unsigned.as_bytes().split_at(unsigned.bytes().take_while(is_part).count());
        // Without a point, `12e34` is more likely a name in hexadecimal.
        let is_exponent = || matches!(rest, [b'e' | b'E', ..]) && digits.contains(&b'.');
        self.kind == Kind::Literal
            || digits.first().is_some_and(u8::is_ascii_digit) && (rest.is_empty() || is_exponent())
    }

    /// `Integer` or `Float`, if the cell is a plain numeral whose value that type holds exactly.
    fn as_written(&self) -> Option<Reading> {
        let digits = self.text.strip_prefix('-').unwrap_or(self.text).as_bytes();
        if matches!(digits, [b'0', b'0'..=b'9', ..]) {
            return None;
        }
        if self.text.parse::<u64>().is_ok() || self.text.parse().is_ok_and(i64::is_negative) {
            return Some(Reading::Integer);
        }
        let is_float = self.kind == Kind::Literal
            || self.context.notation.takes_point()
                && self.text.contains('.')
                && self.text.parse::<f64>().is_ok();
        (is_float && fits_a_float(self.text)).then_some(Reading::Float)
    }

    /// Whether a type that takes both text and numbers, such as `serde_json::Value`, should get a
    /// float. `007` keeps its zeros, and a long number its digits.
    pub(super) fn is_plain_fraction(&self) -> bool {
        let mark = self.context.notation.decimal_mark.unwrap_or('.');
        let digits = self.text.strip_prefix('-').unwrap_or(self.text);
        let is_fraction = digits.contains(mark)
            && !matches!(digits.as_bytes(), [b'0', b'0'..=b'9', ..])
            && digits.chars().all(|it| it.is_ascii_digit() || it == mark || "eE+-".contains(it));
        (is_fraction || self.kind == Kind::Literal)
            && self.numeral().is_ok_and(|numeral| numeral.may_be_float())
    }

    /// All its readings, the likeliest first.
    pub fn readings(&self) -> Vec<Reading> {
        use Reading::{Absent, Bool, Digits, Float, Integer, Null, Text};
        let first = self.first_reading().0;
        let others: &[_] = match (self.kind, first) {
            (Kind::Blank, _) => &[Absent, Text],
            (Kind::Literal, Float) => &[Integer],
            (Kind::Literal, Text) => &[Float, Integer],
            (Kind::Literal | Kind::Null, _) => &[],
            (_, Null) => &[Text],
            _ => &[Text, Digits, Float, Integer, Bool],
        };
        let is_new =
            |other: &Reading| *other != first && (*other == Absent || self.offer(*other).is_some());
        [first].into_iter().chain(others.iter().copied().filter(is_new)).collect()
    }

    /// The value that a type gets in that reading, if the cell has it.
    pub(super) fn offer(&self, reading: Reading) -> Option<Offer> {
        match reading {
            Reading::Null => Some(Offer::Null),
            Reading::Absent | Reading::Tracer => None,
            Reading::Text => Some(Offer::Text(self.text.to_owned())),
            Reading::Probe(text) => Some(Offer::Text(text.to_owned())),
            Reading::Digits => self.numeral().ok().map(|numeral| Offer::Text(numeral.plain)),
            Reading::Integer => self.whole().ok().map(Offer::Integer),
            Reading::Float => self.float().ok().map(|float: f64| Offer::Float(float.to_bits())),
            Reading::Bool => self.bool().ok().map(Offer::Bool),
        }
    }
}
