//! Deserializes the text of one cell as whatever type its field asks for.

use std::cell;
use std::fmt::Display;
use std::num::{IntErrorKind, ParseIntError};
use std::str::FromStr;

use chainfuse_core::time::TimeFormat;
use serde::de::value::BorrowedStrDeserializer;
use serde::de::{self, Deserializer, Error as _, Unexpected, Visitor};

use super::capacity::{LossyType, may_be_extreme};
use super::hint::{Hint, Reading};
use super::numeral::{
    MarkEvidence, Notation, Numeral, NumeralError, has_doubtful_point, split_sign,
};
use super::problem::{Cause, CellError, TRACER};
use crate::excerpt::excerpt;

const NULL_HELP: &str = "if it stands for no value, set `null_text` and use an `Option`";

const TIME_HELP: &str = "\nhelp: `time_pattern` reads a time in any form, and `time_zone` gives an offset to one without";

/// What the file format itself says of a cell's type.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CellKind {
    /// Nothing is known, as in CSV: the cell may be text, a number, or null if it is empty.
    Field,
    /// The cell is text, though a field that wants a number may parse it.
    Text,
    /// The cell is a number or a `bool` and not text, as an unquoted JSON value is.
    Literal,
    Null,
    /// The cell is null, or stands for a field that was skipped when the record was written.
    Blank,
    /// The cell is the name of a field, or the key of a map.
    Name,
}

/// The options that all the cells of a file share, and what deserializing them has shown.
#[derive(Debug, Default)]
pub struct Context {
    pub notation: Notation,
    pub null_texts: Vec<String>,
    /// Whether a name such as `"7"` is given as an integer to a type that calls `deserialize_any`.
    pub has_integer_names: bool,
    /// What the numerals of the last record have shown of the decimal mark.
    pub marks: cell::Cell<MarkEvidence>,
    /// Whether a cell of the last record had an ambiguous reading, which a search has to confirm.
    pub(super) has_doubt: cell::Cell<bool>,
    /// Whether a cell has named a variant, so that a column's type may differ from row to row.
    pub(super) has_tag: cell::Cell<bool>,
    /// For the cells that have no hint of their own.
    no_hint: Hint,
}

/// One scalar of a record, as a serde deserializer.
#[derive(Clone, Copy)]
pub struct Cell<'a> {
    pub text: &'a str,
    pub kind: CellKind,
    pub hint: &'a Hint,
    pub context: &'a Context,
}

impl Context {
    pub fn new(notation: Notation, null_texts: Vec<String>) -> Self {
        Self { notation, null_texts, ..Self::default() }
    }

    #[inline]
    pub fn cell<'a>(&'a self, text: &'a str, kind: CellKind) -> Cell<'a> {
        Cell { text, kind, hint: &self.no_hint, context: self }
    }

    pub fn has_tag(&self) -> bool {
        self.has_tag.get()
    }

    fn note(&self, marks: MarkEvidence) {
        self.marks.set(self.marks.get().and(marks));
    }
}

impl Cell<'_> {
    #[inline]
    pub fn is_null(&self) -> bool {
        match self.kind {
            CellKind::Field => {
                self.text.is_empty() || self.context.null_texts.iter().any(|it| it == self.text)
            }
            CellKind::Null | CellKind::Blank => true,
            CellKind::Text | CellKind::Literal | CellKind::Name => false,
        }
    }

    pub(super) fn numeral(&self) -> Result<Numeral, NumeralError> {
        let notation = self.context.notation;
        if self.kind != CellKind::Literal {
            return notation.read(self.text);
        }
        Notation::POINT.read(self.text)
    }

    /// The cell's number in the form that Rust parses. It notes which decimal mark the cell has.
    fn plain(&self) -> Result<Numeral, CellError> {
        let numeral = self.numeral().map_err(|cause| self.no_number(cause))?;
        self.context.note(numeral.marks);
        Ok(numeral)
    }

    #[inline]
    pub(super) fn whole<N: FromStr<Err = ParseIntError>>(&self) -> Result<N, CellError> {
        self.text.parse().or_else(|_| {
            self.whole_digits()?.parse().map_err(|error: ParseIntError| match error.kind() {
                IntErrorKind::PosOverflow => self.refuse("this is too large for the field's type"),
                _ => self.refuse("this is too small for the field's type"),
            })
        })
    }

    /// The digits of a whole number. It accepts `7.0`, as tools write a column of integers with
    /// gaps in it, but not `7.000`, which may mean seven thousand.
    fn whole_digits(&self) -> Result<String, CellError> {
        let numeral = self.plain()?;
        if numeral.marks.has_doubtful_point {
            return Err(self.no_number(NumeralError::Ambiguous));
        }
        numeral.whole().ok_or_else(|| self.refuse("this is not a whole number of the field's size"))
    }

    #[inline]
    pub(super) fn float<N: FromStr + Into<f64> + Copy>(&self) -> Result<N, CellError> {
        let Notation { decimal_mark, .. } = self.context.notation;
        match self.text.parse::<N>() {
            Ok(float) if self.context.notation.takes_point() && float.into().is_finite() => {
                if decimal_mark.is_none() && has_doubtful_point(self.text) {
                    self.plain()?;
                }
                Ok(float)
            }
            _ => self.unusual_float(),
        }
    }

    #[cold]
    fn unusual_float<N: FromStr + Into<f64> + Copy>(&self) -> Result<N, CellError> {
        let is_word = !self.text.contains(|it: char| it.is_ascii_digit());
        if let Some(non_finite) = self.text.trim().parse().ok().filter(|_| is_word) {
            return Ok(non_finite);
        }
        let float = self.plain()?.plain.parse().ok().filter(|&it: &N| it.into().is_finite());
        float.ok_or_else(|| self.refuse("this is too large for the field's type"))
    }

    pub(super) fn bool(&self) -> Result<bool, CellError> {
        let is_any =
            |words: [&str; 3]| words.iter().any(|word| word.eq_ignore_ascii_case(self.text));
        match (is_any(["true", "yes", "1"]), is_any(["false", "no", "0"])) {
            (false, false) => Err(self.refuse("this is not true, false, yes, no, 1 or 0")),
            (is_true, _) => Ok(is_true),
        }
    }

    #[cold]
    pub(super) fn no_number(&self, cause: NumeralError) -> CellError {
        let (problem, help) = match (cause, self.context.notation.takes_point()) {
            (NumeralError::NoNumber, _) if !self.text.contains(char::is_numeric) => {
                ("this is not a number", NULL_HELP)
            }
            (NumeralError::NoNumber, _) => return self.refuse("this is not a number"),
            (NumeralError::Ambiguous, true) if self.text.contains('.') => (
                "this point may be a decimal mark or group the digits",
                "set `decimal_comma` and `grouped_digits` if it groups them, or else `grouped_digits` alone",
            ),
            (NumeralError::Ambiguous, true) => (
                "this comma may be a decimal mark or group the digits",
                "set `decimal_comma` or `grouped_digits`",
            ),
            (NumeralError::Ambiguous, false) => (
                "this point is no decimal mark, since `decimal_comma` is set",
                "set `grouped_digits` if it groups the digits",
            ),
            (NumeralError::OtherMark, true) => {
                ("this has a comma where a decimal point belongs", "set `decimal_comma`")
            }
            (NumeralError::OtherMark, false) => {
                return self.refuse("this has a decimal point, and `decimal_comma` is set");
            }
        };
        let refusal = self.refuse(problem);
        // The help names CSV options, so it suits only a cell whose format gives it no type.
        if self.kind != CellKind::Field || self.text.is_empty() {
            return refusal;
        }
        CellError::custom(format_args!("{refusal}\nhelp: {help}"))
    }

    /// Adds the cell's text and some help to an error that the field's type has worded itself, as
    /// chrono's types do.
    #[cold]
    pub(super) fn refused_by_type(&self, problem: CellError) -> CellError {
        let (message, text) = (problem.to_string(), excerpt(self.text));
        let has_digit = text.contains(char::is_numeric);
        match problem.cause() {
            _ if text.is_empty()
                || self.kind == CellKind::Literal
                || message.contains("help: ") =>
            {
                problem
            }
            Cause::Refused { .. } if self.kind == CellKind::Field && !has_digit => {
                CellError::custom(format_args!("{message}\nhelp: {NULL_HELP}"))
            }
            Cause::Other(_)
                if !message.contains(&text) && !message.contains(&format!("{text:?}")) =>
            {
                let is_time = has_digit && text.matches(['-', '/', '.', ':']).count() > 1;
                let help = if is_time { TIME_HELP } else { "" };
                CellError::custom(format_args!(
                    "the field's type does not take {text:?}: {message}{help}"
                ))
            }
            _ => problem,
        }
    }

    #[cold]
    fn refuse(&self, cause: impl Display) -> CellError {
        match self.kind {
            CellKind::Null => CellError::custom("it is null, which only an `Option` can be"),
            _ if self.text.is_empty() => {
                CellError::custom("it is empty, which only an `Option` or text can be")
            }
            _ => CellError::custom(format_args!("{cause}: {:?}", excerpt(self.text))),
        }
    }

    /// Refuses a numeral that the type `lossy` cannot hold.
    #[inline]
    pub(super) fn check_capacity(&self, lossy: Option<LossyType>) -> Result<(), CellError> {
        let is_overfull = |lossy: &LossyType| {
            may_be_extreme(self.text) && self.numeral().is_ok_and(|it| !lossy.holds(&it.plain))
        };
        lossy.filter(is_overfull).map_or(Ok(()), |lossy| Err(self.refuse(lossy.refusal())))
    }

    /// The error for a field that wants text from a cell which the format says is null or a
    /// literal.
    #[cold]
    fn no_text(&self, expected: &dyn de::Expected) -> CellError {
        let literal = Unexpected::Other(self.text);
        CellError::invalid_type(if self.is_null() { Unexpected::Unit } else { literal }, expected)
    }
}

impl<'de> Cell<'de> {
    fn visit_as<V: Visitor<'de>>(
        self,
        reading: Reading,
        visitor: V,
    ) -> Result<V::Value, CellError> {
        match reading {
            Reading::Null | Reading::Absent => visitor.visit_unit(),
            Reading::Text => visitor.visit_borrowed_str(self.text),
            Reading::Probe(text) => visitor.visit_borrowed_str(text),
            Reading::Tracer if self.is_null() => visitor.visit_none(),
            Reading::Tracer => visitor.visit_bytes(TRACER),
            Reading::Digits => visitor.visit_string(self.plain()?.plain),
            Reading::Time(form) => {
                let time = TimeFormat::respell(self.text, form);
                visitor.visit_string(time.ok_or_else(|| self.refuse("this is no time"))?)
            }
            Reading::Float => visitor.visit_f64(self.float()?),
            Reading::Bool => visitor.visit_bool(self.bool()?),
            Reading::Integer if split_sign(self.text).0 => visitor.visit_i64(self.whole()?),
            Reading::Integer => visitor.visit_u64(self.whole()?),
        }
    }
}

macro_rules! parsed {
    ($($parse:ident: $($method:ident $visit:ident)*;)*) => {$($(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, CellError> {
            visitor.$visit(self.$parse()?)
        }
    )*)*};
}

macro_rules! texts {
    ($($method:ident)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, CellError> {
            self.check_capacity(LossyType::of_visitor::<V>())?;
            match (self.kind, self.hint.reading.or(self.time_form().map(Reading::Time))) {
                (_, Some(reading @ (Reading::Digits | Reading::Time(_)))) => self.visit_as(reading, visitor),
                (CellKind::Field | CellKind::Text | CellKind::Name, _) | (CellKind::Blank, Some(Reading::Text)) => {
                    visitor.visit_borrowed_str(self.text)
                }
                _ => Err(self.no_text(&visitor)),
            }
        }
    )*};
}

impl<'de> Deserializer<'de> for Cell<'de> {
    type Error = CellError;

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, CellError> {
        self.check_capacity(LossyType::of_visitor::<V>())?;
        let (reading, is_doubtful) = self.reading();
        self.hint.is_untyped.set(true);
        if is_doubtful || self.may_exceed_capacity(reading) {
            self.context.has_doubt.set(true);
        }
        self.visit_as(reading, visitor)
    }

    parsed! {
        bool: deserialize_bool visit_bool;
        whole: deserialize_i8 visit_i8 deserialize_i16 visit_i16 deserialize_i32 visit_i32
            deserialize_i64 visit_i64 deserialize_i128 visit_i128 deserialize_u8 visit_u8
            deserialize_u16 visit_u16 deserialize_u32 visit_u32 deserialize_u64 visit_u64
            deserialize_u128 visit_u128;
        float: deserialize_f32 visit_f32 deserialize_f64 visit_f64;
    }

    texts! {
        deserialize_char deserialize_str deserialize_string
    }

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, CellError> {
        match self.kind {
            CellKind::Null | CellKind::Literal => Err(self.no_text(&visitor)),
            _ => visitor.visit_borrowed_bytes(self.text.as_bytes()),
        }
    }

    fn deserialize_byte_buf<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, CellError> {
        self.deserialize_bytes(visitor)
    }

    #[inline]
    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, CellError> {
        if self.kind != CellKind::Name {
            self.context.has_tag.set(true);
        }
        visitor.visit_borrowed_str(self.text)
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, CellError> {
        if self.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, CellError> {
        match self.kind {
            CellKind::Null | CellKind::Literal => Err(self.no_text(&visitor)),
            _ => visitor.visit_enum(BorrowedStrDeserializer::new(self.text)),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, CellError> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, CellError> {
        visitor.visit_unit()
    }

    #[inline]
    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, CellError> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! { unit_struct seq tuple tuple_struct map struct }
}
