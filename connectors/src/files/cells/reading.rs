//! What a cell can be taken for by a type that does not say what it wants.

use std::cell;

use chainfuse_core::time::{IsoForm, TimeFormat};

use super::capacity::{Narrow, is_extreme, may_be_extreme};
use super::cell::{Cell, Kind};
use super::numeral::{fits_a_float, has_doubtful_point, is_short, may_be_float, split_sign};
use super::problem::Offer;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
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
    /// A time in the one spelling that a type of chrono or jiff takes.
    Time(IsoForm),
    /// Other text in place of the cell's, to see what the type takes.
    Probe(&'static str),
    /// Something that stands out in an error, and that a type refuses if it refuses the cell.
    Tracer,
}

/// What a field was found to take.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Taste {
    /// It takes text and no number, as `String` does.
    Text,
    /// It parses their digits itself, as a decimal does.
    Digits,
    /// It takes numbers and no text.
    Numbers,
    /// It takes integers and no floats.
    Integers,
    /// It takes times in this form.
    Time(IsoForm),
    /// It takes both text and numbers, as `serde_json::Value` does.
    Anything,
}

/// What is known of how the record takes one cell.
#[derive(Debug, Clone, Default)]
pub struct Hint {
    /// The reading that is being tried, in place of the cell's first.
    pub reading: Option<Reading>,
    /// Whether the type has left the choice to the cell.
    pub is_open: cell::Cell<bool>,
    /// As earlier rows have shown it.
    pub taste: Option<Taste>,
    /// How those rows were found to take an empty cell.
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
        match self.hint.reading {
            Some(reading) => (reading, false),
            None => self.first_reading(),
        }
    }

    /// A cell is a number or a `bool` first if that would be written back in the same way. Any
    /// other numeral is text first, which loses nothing.
    #[inline]
    fn first_reading(&self) -> (Reading, bool) {
        let sure = |reading| (reading, false);
        if let Some(form) = self.time_form() {
            return sure(Reading::Time(form));
        }
        match self.kind {
            Kind::Name if self.context.has_integer_names && self.is_integer() => {
                sure(Reading::Integer)
            }
            Kind::Text | Kind::Name => sure(Reading::Text),
            _ if self.is_null() => sure(self.hint.nulls.unwrap_or(Reading::Null)),
            _ if matches!(self.text, "true" | "false") => sure(Reading::Bool),
            _ if self.hint.taste == Some(Taste::Text) => sure(Reading::Text),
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
        match self.hint.taste {
            Some(Taste::Time(form)) if !self.is_null() => Some(form),
            _ => None,
        }
    }

    /// Nothing if a search has to find it.
    fn reading_of_numeral(&self) -> Option<Reading> {
        if self.kind == Kind::Literal {
            // `serde_json::Value` would turn NaN and Infinity into null.
            let is_finite = self.text.ends_with(|it: char| it.is_ascii_digit());
            return if is_finite {
                fits_a_float(self.text).then_some(Reading::Float)
            } else {
                Some(Reading::Text)
            };
        }
        if self.is_non_finite() {
            return (self.hint.taste == Some(Taste::Numbers)).then_some(Reading::Float);
        }
        let (whole, fraction) = self.unsigned().split_once('.').unwrap_or_default();
        let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
        let is_plain = self.context.notation.takes_point()
            && (whole == "0" || whole.starts_with(|it| it != '0') && is_digits(whole))
            && is_digits(fraction);
        match self.hint.taste {
            Some(Taste::Digits) if is_plain && !has_doubtful_point(self.text) => {
                Some(Reading::Text)
            }
            Some(Taste::Digits) => Some(Reading::Digits),
            Some(Taste::Numbers | Taste::Anything) if is_plain => {
                may_be_float(self.text).then_some(Reading::Float)
            }
            Some(Taste::Numbers) => Some(Reading::Float),
            Some(Taste::Integers) => Some(Reading::Integer),
            _ => (is_plain && is_short(self.text) && !fraction.ends_with('0'))
                .then_some(Reading::Float),
        }
    }

    /// Whether a search has to find out if the field is of a [`Narrow`] type.
    #[inline]
    pub(super) fn may_lack_room(&self, reading: Reading) -> bool {
        let is_beyond = |plain: &str| match self.hint.taste {
            None | Some(Taste::Digits) => is_extreme(plain),
            Some(Taste::Numbers | Taste::Anything) => !Narrow::F32.holds(plain),
            Some(Taste::Text | Taste::Integers | Taste::Time(_)) => false,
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

    /// Whether it is a float without digits, as the sink writes it in a table.
    #[inline]
    pub(super) fn is_non_finite(&self) -> bool {
        self.kind == Kind::Field && matches!(self.text, "NaN" | "inf" | "-inf")
    }

    /// The text without the only sign that a number is written back with.
    #[inline]
    fn unsigned(&self) -> &str {
        self.text.strip_prefix('-').unwrap_or(self.text)
    }

    /// Whether it is an integer of 64 bits, just as that is written.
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

    /// Whether it has nothing but digits and what may stand between them.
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
        self.kind == Kind::Literal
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
        (is_fraction || self.kind == Kind::Literal)
            && self.numeral().is_ok_and(|numeral| may_be_float(&numeral.plain))
    }

    /// All its readings, the likeliest first.
    pub fn readings(&self) -> Vec<Reading> {
        use Reading::{Absent, Bool, Digits, Float, Integer, Null, Text, Time};
        let first = self.first_reading().0;
        let others: &[_] = match (self.kind, first) {
            (Kind::Blank, _) => &[Absent, Text],
            (Kind::Literal, Float) => &[Integer],
            (Kind::Literal, Text) => &[Float, Integer],
            (Kind::Literal | Kind::Null, _) => &[],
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
            Reading::Time(form) => TimeFormat::respell(self.text, form).map(Offer::Text),
            Reading::Bool => self.bool().ok().map(Offer::Bool),
        }
    }
}
