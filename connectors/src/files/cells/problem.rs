//! Why cells make no record.

use std::cell::{Cell, RefCell};
use std::fmt::{self, Display};

use serde::de::{self, Expected, Unexpected};

/// Bytes that no type but one of bytes takes, since they are not UTF-8.
pub const TRACER: &[u8] = &[0xff];

thread_local! {
    /// Serde drops the refusals inside a flattened `Option` and an untagged enum, so they are
    /// counted where they are made, and during a search also kept.
    static COUNT: Cell<u32> = const { Cell::new(0) };
    static KEPT: RefCell<Option<Vec<Problem>>> = const { RefCell::new(None) };
}

/// It changes whenever a type refuses a value on this thread.
#[inline]
pub fn refusal_count() -> u32 {
    COUNT.get()
}

pub fn refusals_during<R>(attempt: impl FnOnce() -> R) -> (R, Vec<Problem>) {
    KEPT.set(Some(Vec::new()));
    (attempt(), KEPT.take().unwrap_or_default())
}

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
    /// That of [`Reading::Tracer`](super::Reading::Tracer).
    Tracer,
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

    pub fn is_about_tracer(&self) -> bool {
        matches!(self.cause(), Cause::Refused { offer: Offer::Tracer, .. })
    }

    /// Whether it is the refusal of a tracer by the type that raised `other`.
    pub fn traces(&self, other: &Self) -> bool {
        match (self.cause(), other.cause()) {
            (Cause::Refused { expected, .. }, Cause::Refused { expected: same, .. }) => {
                self.is_about_tracer() && expected == same
            }
            _ => false,
        }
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
            Unexpected::Option | Unexpected::Bytes(TRACER) => Self::Tracer,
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
        let problem =
            Self::new(Cause::Refused { offer: value.into(), expected: expected.to_string() });
        COUNT.set(COUNT.get().wrapping_add(1));
        KEPT.with_borrow_mut(|kept| kept.as_mut().map(|kept| kept.push(problem.clone())));
        problem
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
            Self::Tracer => f.write_str("no value"),
            Self::Other(kind) => f.write_str(kind),
        }
    }
}

impl std::error::Error for Problem {}
