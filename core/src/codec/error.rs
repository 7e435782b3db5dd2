//! Why a value cannot be written or read, and at which of its fields.

use std::fmt::Display;

use serde::de::{self, Expected, Unexpected};
use serde::ser;

/// How deeply a value may nest. Encoder and decoder both check it, so what is written can be read.
pub(super) const MAX_DEPTH: u16 = 256;

/// Serde reads the inside of such types through a buffer that has no 128-bit integers.
const WIDE_INTEGER: &str = "a 128-bit integer cannot be read inside `flatten`, an untagged or \
    internally tagged enum, or anything else that takes any value";

/// A value that cannot be written or read.
#[derive(Debug, thiserror::Error)]
#[error("{}{}", at(&.0.fields), .0.cause)]
pub struct Error(Box<Details>);

#[derive(Debug)]
struct Details {
    /// The fields that lead to the fault, innermost first.
    fields: Vec<String>,
    cause: String,
    is_unknown_variant: bool,
}

impl Error {
    #[cold]
    pub(super) fn new(cause: impl Display) -> Self {
        let cause = cause.to_string();
        Self(Box::new(Details { fields: Vec::new(), cause, is_unknown_variant: false }))
    }

    pub(super) fn too_deep() -> Self {
        Self::new(format_args!("the value nests more than {MAX_DEPTH} levels deep"))
    }

    /// Adds `field` to the front of the error's path, as the error leaves a struct or a map.
    #[cold]
    pub(super) fn within(mut self, field: &[u8]) -> Self {
        if !field.is_empty() {
            self.0.fields.push(String::from_utf8_lossy(field).into_owned());
        }
        self
    }

    /// Adds that the failing struct has ignored `field`. That points to a field which is written
    /// under one name and read under another.
    #[cold]
    pub(super) fn after_ignoring(mut self, field: &[u8]) -> Self {
        if self.0.fields.is_empty() && !field.is_empty() {
            self.0.cause.extend([", and `", &String::from_utf8_lossy(field), "` is not read"]);
        }
        self
    }

    /// Replaces serde's obscure complaint about a 128-bit integer in its buffer with
    /// [`WIDE_INTEGER`].
    #[cold]
    pub(super) fn wide_integer(self) -> Self {
        if self.0.cause.ends_with("any value") { Self::new(WIDE_INTEGER) } else { self }
    }

    /// Whether an enum was given a name that it does not have.
    pub(crate) fn is_unknown_variant(&self) -> bool {
        self.0.is_unknown_variant
    }
}

/// The start of a message, as in "at `order.id`, ". It is empty for the value as a whole.
fn at(fields: &[String]) -> String {
    let path: Vec<_> = fields.iter().rev().map(String::as_str).collect();
    if path.is_empty() { String::new() } else { format!("at `{}`, ", path.join(".")) }
}

impl ser::Error for Error {
    fn custom<T: Display>(cause: T) -> Self {
        Self::new(cause)
    }
}

impl de::Error for Error {
    fn custom<T: Display>(cause: T) -> Self {
        Self::new(cause)
    }

    fn invalid_type(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::new(format_args!("{found} was written, and the type reads {expected}"))
    }

    fn invalid_value(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::invalid_type(found, expected)
    }

    fn missing_field(field: &'static str) -> Self {
        Self::new(format_args!("the field `{field}` has no default and was not written"))
    }

    fn unknown_field(field: &str, _: &'static [&'static str]) -> Self {
        Self::new(format_args!("the field `{field}` was written, and the type does not read it"))
    }

    fn unknown_variant(variant: &str, _: &'static [&'static str]) -> Self {
        let mut error = Self::new(format_args!(
            "the variant `{variant}` was written, and the type does not read it"
        ));
        error.0.is_unknown_variant = true;
        error
    }
}
