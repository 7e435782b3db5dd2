//! Lists the readings of a cell, and picks the first one to try on a type that calls
//! `deserialize_any`.

use chainfuse_core::time::{IsoForm, TimeFormat};

use super::capacity::{LossyType, is_extreme, may_be_extreme};
use super::cell::{Cell, CellKind};
use super::hint::{FieldType, Reading};
use super::numeral::{fits_a_float, has_doubtful_point, is_short, may_be_float, split_sign};
use super::problem::OfferedValue;

impl Cell<'_> {
    /// The reading to present now, and whether a search has to confirm it even if the type accepts
    /// it.
    #[inline]
    pub(super) fn reading(&self) -> (Reading, bool) {
        match self.hint.reading {
            Some(reading) => (reading, false),
            None => self.first_reading(),
        }
    }

    /// The default reading, and whether it is ambiguous. A cell is a number or a `bool` if that
    /// value would be written back as the same text. Any other numeral starts as text, which loses
    /// nothing.
    #[inline]
    fn first_reading(&self) -> (Reading, bool) {
        let sure = |reading| (reading, false);
        if let Some(form) = self.time_form() {
            return sure(Reading::Time(form));
        }
        match self.kind {
            CellKind::Name if self.context.has_integer_names && self.is_integer() => {
                sure(Reading::Integer)
            }
            CellKind::Text | CellKind::Name => sure(Reading::Text),
            _ if self.is_null() => sure(self.hint.nulls.unwrap_or(Reading::Null)),
            _ if matches!(self.text, "true" | "false") => sure(Reading::Bool),
            _ if self.hint.field_type == Some(FieldType::Text) => sure(Reading::Text),
            _ if self.is_integer() => sure(Reading::Integer),
            _ if self.is_numeric() || self.is_non_finite() => {
                self.reading_of_numeral().map_or((Reading::Text, true), sure)
            }
            _ => sure(Reading::Text),
        }
    }

    /// The form in which earlier rows have shown the field to take a time, unless the cell is null.
    #[inline]
    pub(super) fn time_form(&self) -> Option<IsoForm> {
        match self.hint.field_type {
            Some(FieldType::Time(form)) if !self.is_null() => Some(form),
            _ => None,
        }
    }

    /// The reading of a numeral that is not a plain integer, or `None` if a search has to find it.
    fn reading_of_numeral(&self) -> Option<Reading> {
        if self.kind == CellKind::Literal {
            // `serde_json::Value` would turn NaN and Infinity into null.
            let is_finite = self.text.ends_with(|it: char| it.is_ascii_digit());
            return if is_finite {
                fits_a_float(self.text).then_some(Reading::Float)
            } else {
                Some(Reading::Text)
            };
        }
        if self.is_non_finite() {
            return (self.hint.field_type == Some(FieldType::Numbers)).then_some(Reading::Float);
        }
        let (whole, fraction) = self.unsigned().split_once('.').unwrap_or_default();
        let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
        let is_plain = self.context.notation.takes_point()
            && (whole == "0" || whole.starts_with(|it| it != '0') && is_digits(whole))
            && is_digits(fraction);
        match self.hint.field_type {
            Some(FieldType::Digits) if is_plain && !has_doubtful_point(self.text) => {
                Some(Reading::Text)
            }
            Some(FieldType::Digits) => Some(Reading::Digits),
            Some(FieldType::Numbers | FieldType::Anything) if is_plain => {
                may_be_float(self.text).then_some(Reading::Float)
            }
            Some(FieldType::Numbers) => Some(Reading::Float),
            Some(FieldType::Integers) => Some(Reading::Integer),
            _ => (is_plain && is_short(self.text) && !fraction.ends_with('0'))
                .then_some(Reading::Float),
        }
    }

    /// Whether the cell's number is so extreme that a search has to find out if the field is of a
    /// [`LossyType`] type.
    #[inline]
    pub(super) fn may_exceed_capacity(&self, reading: Reading) -> bool {
        let is_beyond = |plain: &str| match self.hint.field_type {
            None | Some(FieldType::Digits) => is_extreme(plain),
            Some(FieldType::Numbers | FieldType::Anything) => !LossyType::F32.holds(plain),
            Some(FieldType::Text | FieldType::Integers | FieldType::Time(_)) => false,
        };
        let is_number = match reading {
            Reading::Float | Reading::Digits => true,
            Reading::Text => self.is_numeric(),
            _ => false,
        };
        is_number
            && may_be_extreme(self.text)
            && self.numeral().is_ok_and(|numeral| is_beyond(&numeral.plain))
    }

    /// Whether the cell is NaN or an infinity, as the CSV sink spells them.
    #[inline]
    pub(super) fn is_non_finite(&self) -> bool {
        self.kind == CellKind::Field && matches!(self.text, "NaN" | "inf" | "-inf")
    }

    /// The text without a leading `-`. A `+` stays, since no number is written back with one.
    #[inline]
    fn unsigned(&self) -> &str {
        self.text.strip_prefix('-').unwrap_or(self.text)
    }

    /// Whether the cell is a 64-bit integer in its canonical spelling, so not `007` or `+7`.
    #[inline]
    fn is_integer(&self) -> bool {
        match self.unsigned().as_bytes() {
            [b'0', ..] => self.text == "0",
            [b'1'..=b'9', rest @ ..] if rest.len() < 18 => rest.iter().all(u8::is_ascii_digit),
            [b'1'..=b'9', ..] => {
                self.text.parse::<u64>().is_ok() || self.text.parse::<i64>().is_ok()
            }
            _ => false,
        }
    }

    /// Whether the cell looks like a number: digits, with only marks and spaces between them.
    #[inline]
    pub(super) fn is_numeric(&self) -> bool {
        let unsigned = split_sign(self.text).1;
        let is_part = |byte: &u8| matches!(byte, b'0'..=b'9' | b'.' | b',' | b'\'' | b' ' | 0x80..);
        let (digits, rest) =
            unsigned.as_bytes().split_at(unsigned.bytes().take_while(is_part).count());
        // Without a point or a sign, `12e34` is more likely a name in hexadecimal.
        let is_exponent = || match rest {
            [b'e' | b'E', b'-' | b'+', ..] => true,
            [b'e' | b'E', ..] => digits.contains(&b'.'),
            _ => false,
        };
        self.kind == CellKind::Literal
            || digits.first().is_some_and(u8::is_ascii_digit) && (rest.is_empty() || is_exponent())
    }

    /// Whether a type that takes both text and numbers, such as `serde_json::Value`, should get a
    /// float. `007` keeps its zeros, and a long number its digits.
    pub(super) fn is_plain_fraction(&self) -> bool {
        let mark = self.context.notation.decimal_mark.unwrap_or('.');
        let digits = self.unsigned();
        let is_fraction = digits.contains([mark, 'e', 'E'])
            && !matches!(digits.as_bytes(), [b'0', b'0'..=b'9', ..] | [b'+', ..])
            && digits.chars().all(|it| it.is_ascii_digit() || it == mark || "eE+-".contains(it));
        (is_fraction || self.kind == CellKind::Literal)
            && self.numeral().is_ok_and(|numeral| may_be_float(&numeral.plain))
    }

    /// All the readings that the cell can have, the likeliest first.
    pub fn readings(&self) -> Vec<Reading> {
        use Reading::{Absent, Bool, Digits, Float, Integer, Null, Text, Time};
        let first = self.first_reading().0;
        let others: &[_] = match (self.kind, first) {
            (CellKind::Blank, _) => &[Absent, Text],
            (CellKind::Literal, Float) => &[Integer],
            (CellKind::Literal, Text) => &[Float, Integer],
            (CellKind::Literal | CellKind::Null, _) => &[],
            (_, Null) => &[Text],
            _ => &[
                Text,
                Digits,
                Float,
                Integer,
                Bool,
                Time(IsoForm::Local),
                Time(IsoForm::Date),
                Time(IsoForm::Instant),
            ],
        };
        let is_new = |other: &Reading| {
            *other != first && (*other == Absent || self.value_as(*other).is_some())
        };
        [first].into_iter().chain(others.iter().copied().filter(is_new)).collect()
    }

    /// The value that a type is given in that `reading`, or `None` if the cell cannot be read so.
    pub(super) fn value_as(&self, reading: Reading) -> Option<OfferedValue> {
        match reading {
            Reading::Null => Some(OfferedValue::Null),
            Reading::Absent | Reading::Tracer => None,
            Reading::Text => Some(OfferedValue::Text(self.text.to_owned())),
            Reading::Probe(text) => Some(OfferedValue::Text(text.to_owned())),
            Reading::Digits => self.numeral().ok().map(|numeral| OfferedValue::Text(numeral.plain)),
            Reading::Integer => self.whole().ok().map(OfferedValue::Integer),
            Reading::Float => {
                self.float().ok().map(|float: f64| OfferedValue::Float(float.to_bits()))
            }
            Reading::Time(form) => TimeFormat::respell(self.text, form).map(OfferedValue::Text),
            Reading::Bool => self.bool().ok().map(OfferedValue::Bool),
        }
    }
}
