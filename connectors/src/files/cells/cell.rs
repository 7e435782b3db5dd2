//! From the text of one cell to a value.

use std::cell;
use std::fmt::Display;
use std::num::{IntErrorKind, ParseIntError};
use std::str::FromStr;

use chainfuse_core::time::TimeFormat;
use serde::de::value::BorrowedStrDeserializer;
use serde::de::{self, Deserializer, Error as _, Unexpected, Visitor};

use super::capacity::{Narrow, may_be_extreme};
use super::numeral::{Marks, Notation, Numeral, Unreadable, has_doubtful_point, split_sign};
use super::problem::{Cause, Problem, TRACER};
use super::reading::{Hint, Reading};
use crate::files::cursor::excerpt;

const NULL_HELP: &str = "if it stands for no value, set `null_text` and use an `Option`";

const TIME_HELP: &str = "\nhelp: `time_pattern` reads a time in any form, and `time_zone` gives an offset to one without";

/// What the format says of a cell.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Nothing: it may be text, a number, or no value if it is empty.
    Field,
    /// It is text, though a field that wants a number may parse it.
    Text,
    /// It is a number or a `bool`, and no text.
    Literal,
    Null,
    /// It is null, or stands for a field that was skipped when the record was written.
    Blank,
    /// It is the name of a field, or the key of a map.
    Name,
}

/// What the cells of a file share.
#[derive(Debug, Default)]
pub struct Context {
    pub notation: Notation,
    pub null_texts: Vec<String>,
    /// Whether a name such as `"7"` is taken for an integer by a type that does not say what it wants.
    pub has_integer_names: bool,
    /// What the numerals of the last record have shown.
    pub marks: cell::Cell<Marks>,
    /// Whether a cell of that record was given in a reading that is in doubt.
    pub(super) has_doubt: cell::Cell<bool>,
    /// Whether a cell has named a variant, so that a column's type may differ from row to row.
    pub(super) has_tag: cell::Cell<bool>,
    /// For the cells that have no hint of their own.
    no_hint: Hint,
}

#[derive(Clone, Copy)]
pub struct Cell<'a> {
    pub text: &'a str,
    pub kind: Kind,
    pub hint: &'a Hint,
    pub context: &'a Context,
}

impl Context {
    pub fn new(notation: Notation, null_texts: Vec<String>) -> Self {
        Self { notation, null_texts, ..Self::default() }
    }

    #[inline]
    pub fn cell<'a>(&'a self, text: &'a str, kind: Kind) -> Cell<'a> {
        Cell { text, kind, hint: &self.no_hint, context: self }
    }

    pub fn has_tag(&self) -> bool {
        self.has_tag.get()
    }

    fn note(&self, marks: Marks) {
        self.marks.set(self.marks.get().and(marks));
    }
}

impl Cell<'_> {
    #[inline]
    pub fn is_null(&self) -> bool {
        match self.kind {
            Kind::Field => {
                self.text.is_empty() || self.context.null_texts.iter().any(|it| it == self.text)
            }
            Kind::Null | Kind::Blank => true,
            Kind::Text | Kind::Literal | Kind::Name => false,
        }
    }

    pub(super) fn numeral(&self) -> Result<Numeral, Unreadable> {
        let notation = self.context.notation;
        if self.kind != Kind::Literal {
            return notation.read(self.text);
        }
        Notation::POINT.read(self.text)
    }

    /// The cell as a number in plain text, for a type that will parse it.
    fn plain(&self) -> Result<Numeral, Problem> {
        let numeral = self.numeral().map_err(|cause| self.no_number(cause))?;
        self.context.note(numeral.marks);
        Ok(numeral)
    }

    #[inline]
    pub(super) fn whole<N: FromStr<Err = ParseIntError>>(&self) -> Result<N, Problem> {
        self.text.parse().or_else(|_| {
            self.whole_digits()?.parse().map_err(|error: ParseIntError| match error.kind() {
                IntErrorKind::PosOverflow => self.refuse("this is too large for the field's type"),
                _ => self.refuse("this is too small for the field's type"),
            })
        })
    }

    /// Takes `7.0`, as tools write a column of whole numbers with gaps in it, but not `7.000`.
    fn whole_digits(&self) -> Result<String, Problem> {
        let numeral = self.plain()?;
        if numeral.marks.has_doubtful_point {
            return Err(self.no_number(Unreadable::Ambiguous));
        }
        numeral.whole().ok_or_else(|| self.refuse("this is not a whole number of the field's size"))
    }

    #[inline]
    pub(super) fn float<N: FromStr + Into<f64> + Copy>(&self) -> Result<N, Problem> {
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
    fn unusual_float<N: FromStr + Into<f64> + Copy>(&self) -> Result<N, Problem> {
        let is_word = !self.text.contains(|it: char| it.is_ascii_digit());
        if let Some(non_finite) = self.text.trim().parse().ok().filter(|_| is_word) {
            return Ok(non_finite);
        }
        let float = self.plain()?.plain.parse().ok().filter(|&it: &N| it.into().is_finite());
        float.ok_or_else(|| self.refuse("this is too large for the field's type"))
    }

    pub(super) fn bool(&self) -> Result<bool, Problem> {
        let is_any =
            |words: [&str; 3]| words.iter().any(|word| word.eq_ignore_ascii_case(self.text));
        match (is_any(["true", "yes", "1"]), is_any(["false", "no", "0"])) {
            (false, false) => Err(self.refuse("this is not true, false, yes, no, 1 or 0")),
            (is_true, _) => Ok(is_true),
        }
    }

    #[cold]
    pub(super) fn no_number(&self, cause: Unreadable) -> Problem {
        let (problem, help) = match (cause, self.context.notation.takes_point()) {
            (Unreadable::NoNumber, _) if !self.text.contains(char::is_numeric) => {
                ("this is not a number", NULL_HELP)
            }
            (Unreadable::NoNumber, _) => return self.refuse("this is not a number"),
            (Unreadable::Ambiguous, true) if self.text.contains('.') => (
                "this point may be a decimal mark or group the digits",
                "set `decimal_comma` and `grouped_digits` if it groups them, or else `grouped_digits` alone",
            ),
            (Unreadable::Ambiguous, true) => (
                "this comma may be a decimal mark or group the digits",
                "set `decimal_comma` or `grouped_digits`",
            ),
            (Unreadable::Ambiguous, false) => (
                "this point is no decimal mark, since `decimal_comma` is set",
                "set `grouped_digits` if it groups the digits",
            ),
            (Unreadable::OtherMark, true) => {
                ("this has a comma where a decimal point belongs", "set `decimal_comma`")
            }
            (Unreadable::OtherMark, false) => {
                return self.refuse("this has a decimal point, and `decimal_comma` is set");
            }
        };
        let refusal = self.refuse(problem);
        // The options are those of CSV, where nothing else says what a cell is.
        if self.kind != Kind::Field || self.text.is_empty() {
            return refusal;
        }
        Problem::custom(format_args!("{refusal}\nhelp: {help}"))
    }

    /// `problem` with the text that a type has refused in words of its own, as chrono's types do.
    #[cold]
    pub(super) fn refused_by_type(&self, problem: Problem) -> Problem {
        let (message, text) = (problem.to_string(), excerpt(self.text));
        let has_digit = text.contains(char::is_numeric);
        match problem.cause() {
            _ if text.is_empty() || self.kind == Kind::Literal || message.contains("help: ") => {
                problem
            }
            Cause::Refused { .. } if self.kind == Kind::Field && !has_digit => {
                Problem::custom(format_args!("{message}\nhelp: {NULL_HELP}"))
            }
            Cause::Other(_)
                if !message.contains(&text) && !message.contains(&format!("{text:?}")) =>
            {
                let is_time = has_digit && text.matches(['-', '/', '.', ':']).count() > 1;
                let help = if is_time { TIME_HELP } else { "" };
                Problem::custom(format_args!(
                    "the field's type does not take {text:?}: {message}{help}"
                ))
            }
            _ => problem,
        }
    }

    #[cold]
    fn refuse(&self, cause: impl Display) -> Problem {
        match self.kind {
            Kind::Null => Problem::custom("it is null, which only an `Option` can be"),
            _ if self.text.is_empty() => {
                Problem::custom("it is empty, which only an `Option` or text can be")
            }
            _ => Problem::custom(format_args!("{cause}: {:?}", excerpt(self.text))),
        }
    }

    /// Refuses a numeral that `narrow` has no room for.
    #[inline]
    pub(super) fn check_room(&self, narrow: Option<Narrow>) -> Result<(), Problem> {
        let is_overfull = |narrow: &Narrow| {
            may_be_extreme(self.text) && self.numeral().is_ok_and(|it| !narrow.holds(&it.plain))
        };
        narrow.filter(is_overfull).map_or(Ok(()), |narrow| Err(self.refuse(narrow.refusal())))
    }

    /// The error for a cell that a type wants as text, and that the format says is none.
    #[cold]
    fn no_text(&self, expected: &dyn de::Expected) -> Problem {
        let literal = Unexpected::Other(self.text);
        Problem::invalid_type(if self.is_null() { Unexpected::Unit } else { literal }, expected)
    }
}

impl<'de> Cell<'de> {
    fn visit_as<V: Visitor<'de>>(self, reading: Reading, visitor: V) -> Result<V::Value, Problem> {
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
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
            visitor.$visit(self.$parse()?)
        }
    )*)*};
}

macro_rules! texts {
    ($($method:ident)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
            self.check_room(Narrow::of_visitor::<V>())?;
            match (self.kind, self.hint.reading.or(self.time_form().map(Reading::Time))) {
                (_, Some(reading @ (Reading::Digits | Reading::Time(_)))) => self.visit_as(reading, visitor),
                (Kind::Field | Kind::Text | Kind::Name, _) | (Kind::Blank, Some(Reading::Text)) => {
                    visitor.visit_borrowed_str(self.text)
                }
                _ => Err(self.no_text(&visitor)),
            }
        }
    )*};
}

impl<'de> Deserializer<'de> for Cell<'de> {
    type Error = Problem;

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        self.check_room(Narrow::of_visitor::<V>())?;
        let (reading, is_doubtful) = self.reading();
        self.hint.is_open.set(true);
        if is_doubtful || self.may_lack_room(reading) {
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

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        match self.kind {
            Kind::Null | Kind::Literal => Err(self.no_text(&visitor)),
            _ => visitor.visit_borrowed_bytes(self.text.as_bytes()),
        }
    }

    fn deserialize_byte_buf<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        self.deserialize_bytes(visitor)
    }

    #[inline]
    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        if self.kind != Kind::Name {
            self.context.has_tag.set(true);
        }
        visitor.visit_borrowed_str(self.text)
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        if self.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        match self.kind {
            Kind::Null | Kind::Literal => Err(self.no_text(&visitor)),
            _ => visitor.visit_enum(BorrowedStrDeserializer::new(self.text)),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Problem> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_unit()
    }

    #[inline]
    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! { unit_struct seq tuple tuple_struct map struct }
}
