//! Why cells make no record.

use std::fmt::{self, Display};

use serde::de::{self, Expected, Unexpected};

/// Boxed, so that the result of each field stays small.
#[derive(Debug, Clone)]
pub struct Problem(Box<Details>);

#[derive(Debug, Clone)]
struct Details {
    cause: Cause,
    cell: Option<usize>,
}

#[derive(Debug, Clone)]
pub enum Cause {
    MissingField(&'static str),
    /// A type did not take a value. Serde's buffer does not say which cell that came from.
    Refused {
        offer: Offer,
        expected: String,
    },
    Other(String),
}

/// A value as a type was given it.
#[derive(Debug, Clone, PartialEq)]
pub enum Offer {
    Null,
    Bool(bool),
    Integer(i128),
    Float(u64),
    Text(String),
    Other(String),
}

impl Problem {
    #[cold]
    pub fn new(cause: Cause) -> Self {
        Self(Box::new(Details { cause, cell: None }))
    }

    pub fn cause(&self) -> &Cause {
        &self.0.cause
    }

    /// The cell that it is about, if that is known.
    pub fn cell(&self) -> Option<usize> {
        self.0.cell
    }

    #[cold]
    pub fn at(mut self, cell: usize) -> Self {
        self.0.cell = Some(cell);
        self
    }

    /// Places it in `cell`, unless it has been placed in a part of that.
    #[cold]
    pub fn within(mut self, cell: Option<usize>) -> Self {
        self.0.cell = self.0.cell.or(cell);
        self
    }
}

impl From<Unexpected<'_>> for Offer {
    fn from(value: Unexpected<'_>) -> Self {
        match value {
            Unexpected::Unit => Self::Null,
            Unexpected::Bool(value) => Self::Bool(value),
            Unexpected::Unsigned(value) => Self::Integer(value.into()),
            Unexpected::Signed(value) => Self::Integer(value.into()),
            Unexpected::Float(value) => Self::Float(value.to_bits()),
            Unexpected::Str(text) => Self::Text(text.to_owned()),
            Unexpected::Seq => Self::Other("a list".to_owned()),
            Unexpected::Map => Self::Other("a set of named fields".to_owned()),
            other => Self::Other(other.to_string()),
        }
    }
}

impl de::Error for Problem {
    fn custom<T: Display>(message: T) -> Self {
        Self::new(Cause::Other(message.to_string()))
    }

    fn invalid_type(value: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::new(Cause::Refused { offer: value.into(), expected: expected.to_string() })
    }

    fn invalid_value(value: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::invalid_type(value, expected)
    }

    fn missing_field(field: &'static str) -> Self {
        Self::new(Cause::MissingField(field))
    }
}

impl Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.cause() {
            Cause::MissingField(field) => write!(f, "missing field `{field}`"),
            Cause::Refused { offer, expected } => write!(f, "expected {expected}, found {offer}"),
            Cause::Other(message) => f.write_str(message),
        }
    }
}

impl Display for Offer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("no value, which only an `Option` can take"),
            Self::Bool(value) => value.fmt(f),
            Self::Integer(value) => value.fmt(f),
            Self::Float(bits) => write!(f, "{:?}", f64::from_bits(*bits)),
            Self::Text(text) => write!(f, "{:?}", crate::files::cursor::excerpt(text)),
            Self::Other(kind) => f.write_str(kind),
        }
    }
}

impl std::error::Error for Problem {}
