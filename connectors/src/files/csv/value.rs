//! From the text of one field to a value.

use std::fmt::{self, Display};
use std::str::FromStr;

use serde::de::value::BorrowedStrDeserializer;
use serde::de::{self, Deserializer, Visitor};

use super::Dialect;
use crate::files::cursor::excerpt;

#[derive(Debug)]
pub enum Problem {
    MissingField(&'static str),
    Invalid { column: Option<usize>, message: String },
}

impl Problem {
    #[cold]
    pub fn in_column(self, column: usize) -> Self {
        Self::Invalid { column: Some(column), message: self.to_string() }
    }
}

impl de::Error for Problem {
    #[cold]
    fn custom<T: Display>(message: T) -> Self {
        Self::Invalid { column: None, message: message.to_string() }
    }

    fn missing_field(field: &'static str) -> Self {
        Self::MissingField(field)
    }
}

impl Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::MissingField(field) => write!(f, "missing field `{field}`"),
            Self::Invalid { message, .. } => f.write_str(message),
        }
    }
}

impl std::error::Error for Problem {}

#[derive(Clone, Copy)]
pub struct Value<'a> {
    pub text: &'a str,
    pub dialect: &'a Dialect,
}

impl Value<'_> {
    /// Also `7.0`, as tools write a column of whole numbers with gaps in it.
    #[inline]
    fn whole<N: FromStr<Err: Display>>(self) -> Result<N, Problem> {
        self.text.parse().or_else(|_| {
            let (text, point) =
                (self.text.trim(), if self.dialect.decimal_comma { ",0" } else { ".0" });
            text.strip_suffix(point).unwrap_or(text).parse().map_err(|error| self.refuse(error))
        })
    }

    #[inline]
    fn fraction<N: FromStr>(self) -> Result<N, Problem> {
        let parsed = match self.dialect.decimal_comma {
            false => self.text.trim().parse(),
            true if self.text.contains('.') => {
                return Err(self.refuse("a number has no point if `decimal_comma` is set"));
            }
            true => self.text.trim().replace(',', ".").parse(),
        };
        parsed.map_err(|_| self.refuse("this is not a number"))
    }

    #[cold]
    fn refuse(self, cause: impl Display) -> Problem {
        let has_digit = self.text.contains(char::is_numeric);
        let help = match self.text {
            "" => return de::Error::custom("it is empty, which only an `Option` or text can be"),
            _ if !has_digit => {
                "\nhelp: if it stands for no value, set `null_text` and use an `Option`"
            }
            text if text.contains(',') && !self.dialect.decimal_comma => {
                "\nhelp: set `decimal_comma` if that is one; digits cannot be grouped"
            }
            _ => "",
        };
        de::Error::custom(format_args!("{cause}: {:?}{help}", excerpt(self.text)))
    }
}

macro_rules! numbers {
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
            visitor.visit_borrowed_str(self.text)
        }
    )*};
}

impl<'de> Deserializer<'de> for Value<'de> {
    type Error = Problem;

    /// For a type that does not say what it wants. Numerals become numbers, as they would in JSON,
    /// but `007` stays text and keeps its zeros.
    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        let digits = self.text.strip_prefix('-').unwrap_or(self.text).as_bytes();
        let is_numeral = !matches!(digits, [] | [b'0', b'0'..=b'9', ..])
            && digits.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'.' | b','));
        match self.text {
            "true" | "false" => self.deserialize_bool(visitor),
            text if !is_numeral => visitor.visit_borrowed_str(text),
            text => match (
                text.parse(),
                text.parse(),
                text.contains(['.', ',']).then(|| self.fraction()),
            ) {
                (Ok(whole), ..) => visitor.visit_u64(whole),
                (_, Ok(whole), _) => visitor.visit_i64(whole),
                (.., Some(Ok(fraction))) => visitor.visit_f64(fraction),
                _ => visitor.visit_borrowed_str(text),
            },
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        let is_any =
            |words: [&str; 3]| words.iter().any(|word| word.eq_ignore_ascii_case(self.text));
        match (is_any(["true", "yes", "1"]), is_any(["false", "no", "0"])) {
            (false, false) => Err(self.refuse("this is not true, false, yes, no, 1 or 0")),
            (is_true, _) => visitor.visit_bool(is_true),
        }
    }

    numbers! {
        whole: deserialize_i8 visit_i8 deserialize_i16 visit_i16 deserialize_i32 visit_i32
            deserialize_i64 visit_i64 deserialize_i128 visit_i128 deserialize_u8 visit_u8
            deserialize_u16 visit_u16 deserialize_u32 visit_u32 deserialize_u64 visit_u64
            deserialize_u128 visit_u128;
        fraction: deserialize_f32 visit_f32 deserialize_f64 visit_f64;
    }

    texts! {
        deserialize_char deserialize_str deserialize_string deserialize_bytes deserialize_byte_buf
        deserialize_identifier
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        if self.text.is_empty() || self.dialect.null_texts.iter().any(|null| null == self.text) {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        visitor.visit_enum(BorrowedStrDeserializer::new(self.text))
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
