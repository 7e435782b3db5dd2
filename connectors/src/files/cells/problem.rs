//! The error of deserializing cells, and a record of the errors that serde swallows.
//!
//! A *refusal* is a type's `invalid_type` or `invalid_value` error for the value that it was given.

use std::fmt::{self, Display};

use serde::de::{self, Expected, Unexpected};

use crate::excerpt::excerpt;
use crate::refusals::RefusalLog;

/// A marker value that is given in place of a cell, to see which type reads that cell. It is not
/// UTF-8, so all types but bytes refuse it.
pub const TRACER: &[u8] = &[0xff];

thread_local! {
    pub static REFUSALS: RefusalLog<CellError> = const { RefusalLog::new() };
}

/// Why cells do not make a record. It is boxed, so that the `Result` of each field stays small.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{}", .0.cause)]
pub struct CellError(Box<Details>);

#[derive(Debug, Clone)]
struct Details {
    cause: Cause,
    cell: Option<usize>,
}

#[derive(Debug, Clone, thiserror::Error)]
pub enum Cause {
    #[error("missing field `{0}`")]
    MissingField(&'static str),
    /// A type refused a value. Serde's buffer does not say which cell the value came from.
    #[error("expected {expected}, found {offered}")]
    Refused { offered: OfferedValue, expected: String },
    #[error("{0}")]
    Other(String),
}

/// The value that a type was given, by which a refusal is matched to its cell.
#[derive(Debug, Clone, PartialEq)]
pub enum OfferedValue {
    Null,
    Bool(bool),
    Integer(i128),
    /// The bits of an `f64`.
    Float(u64),
    Text(String),
    /// The marker value of [`Reading::Tracer`](super::Reading::Tracer).
    Tracer,
    Other(String),
}

impl CellError {
    #[cold]
    pub fn new(cause: Cause) -> Self {
        Self(Box::new(Details { cause, cell: None }))
    }

    pub fn cause(&self) -> &Cause {
        &self.0.cause
    }

    pub fn is_about_tracer(&self) -> bool {
        matches!(self.cause(), Cause::Refused { offered: OfferedValue::Tracer, .. })
    }

    /// Whether `self` is the refusal of a tracer, by the same type that raised `other`.
    pub fn traces(&self, other: &Self) -> bool {
        match (self.cause(), other.cause()) {
            (Cause::Refused { expected, .. }, Cause::Refused { expected: same, .. }) => {
                self.is_about_tracer() && expected == same
            }
            _ => false,
        }
    }

    /// The index of the cell that caused the error, if that is known.
    pub fn cell(&self) -> Option<usize> {
        self.0.cell
    }

    #[cold]
    pub fn at(mut self, cell: usize) -> Self {
        self.0.cell = Some(cell);
        self
    }

    /// Blames `cell`, unless a cell nested in it has been blamed already.
    #[cold]
    pub fn within(mut self, cell: Option<usize>) -> Self {
        self.0.cell = self.0.cell.or(cell);
        self
    }
}

impl From<Unexpected<'_>> for OfferedValue {
    fn from(value: Unexpected<'_>) -> Self {
        match value {
            Unexpected::Unit => Self::Null,
            Unexpected::Bool(value) => Self::Bool(value),
            Unexpected::Unsigned(value) => Self::Integer(value.into()),
            Unexpected::Signed(value) => Self::Integer(value.into()),
            Unexpected::Float(value) => Self::Float(value.to_bits()),
            Unexpected::Str(text) => Self::Text(text.to_owned()),
            Unexpected::Option | Unexpected::Bytes(TRACER) => Self::Tracer,
            Unexpected::Seq => Self::Other("a list".to_owned()),
            Unexpected::Map => Self::Other("a set of named fields".to_owned()),
            other => Self::Other(other.to_string()),
        }
    }
}

impl de::Error for CellError {
    fn custom<T: Display>(message: T) -> Self {
        Self::new(Cause::Other(message.to_string()))
    }

    fn invalid_type(value: Unexpected<'_>, expected: &dyn Expected) -> Self {
        let problem =
            Self::new(Cause::Refused { offered: value.into(), expected: expected.to_string() });
        REFUSALS.with(|log| log.note(&problem));
        problem
    }

    fn invalid_value(value: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::invalid_type(value, expected)
    }

    fn missing_field(field: &'static str) -> Self {
        Self::new(Cause::MissingField(field))
    }
}

impl Display for OfferedValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("no value, which only an `Option` can take"),
            Self::Bool(value) => value.fmt(f),
            Self::Integer(value) => value.fmt(f),
            Self::Float(bits) => write!(f, "{:?}", f64::from_bits(*bits)),
            Self::Text(text) => write!(f, "{:?}", excerpt(text)),
            Self::Tracer => f.write_str("no value"),
            Self::Other(kind) => f.write_str(kind),
        }
    }
}
