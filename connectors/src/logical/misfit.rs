//! Why a value and a field do not fit each other.

use std::fmt::{self, Display};

use serde::de::{self, Expected, Unexpected};

use crate::excerpt::excerpt;
use crate::refusals::RefusalLog;

thread_local! {
    /// The cause of each refusal of a value other than null.
    pub static REFUSALS: RefusalLog<String> = const { RefusalLog::new() };
}

pub type Result<T, E = Misfit> = std::result::Result<T, E>;

/// The error for a value that does not fit its field. It starts as a cause, and gains the value and
/// the column's path as it is passed up.
#[derive(Debug, PartialEq)]
pub struct Misfit(Box<Details>);

#[derive(Debug, Default, PartialEq)]
struct Details {
    /// A clause that follows the value, such as "which is no whole number".
    cause: String,
    value: Option<String>,
    path: String,
    missing: Option<&'static str>,
    /// Whether the cause is in the words of the field's type.
    is_custom: bool,
}

impl Misfit {
    #[cold]
    pub fn new(cause: impl Display) -> Self {
        Self(Box::new(Details { cause: cause.to_string(), ..Details::default() }))
    }

    #[cold]
    pub fn needs(what: impl Display) -> Self {
        Self::new(format_args!("where the field needs {what}"))
    }

    /// Notes the value, unless the misfit is that of a part of it.
    #[cold]
    pub fn of(mut self, value: impl Display) -> Self {
        self.0.value.get_or_insert_with(|| excerpt(&value.to_string()));
        self
    }

    /// Puts the name of a field, or `[index]`, before the path.
    #[cold]
    pub fn within(mut self, name: impl Display) -> Self {
        let path = &self.0.path;
        let dot = if path.is_empty() || path.starts_with('[') { "" } else { "." };
        self.0.path = format!("{name}{dot}{path}");
        self
    }

    /// Rewords a misfit that arose while reading back a value which the field's type wrote itself.
    /// The type's own message would blame the value.
    #[cold]
    pub fn of_own_value(mut self) -> Self {
        if self.0.is_custom {
            self.0.cause = "which the field's type writes but does not read".into();
        }
        self
    }

    fn counted(self) -> Self {
        REFUSALS.with(|log| log.note(&self.0.cause));
        self
    }

    /// The message, in a format's own words for a `whole` record and for a `part` of it.
    pub fn describe(&self, whole: &str, part: &str) -> String {
        let Details { cause, value, path, .. } = &*self.0;
        match (self.missing(), value) {
            (Some(field), _) => format!("missing field `{field}`"),
            (None, Some(value)) if self.has_path() => {
                format!("the {part} `{path}` has {value}, {cause}")
            }
            (None, Some(value)) => format!("the {whole} is {value}, {cause}"),
            (None, None) => format!("the {whole} has a value {cause}"),
        }
    }

    pub fn has_path(&self) -> bool {
        !self.0.path.is_empty()
    }

    /// The field of the record itself that got no value, if that is the cause.
    pub fn missing(&self) -> Option<&'static str> {
        self.0.missing.filter(|_| !self.has_path())
    }
}

impl Display for Misfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.describe("row", "column"))
    }
}

impl std::error::Error for Misfit {}

impl de::Error for Misfit {
    fn custom<T: Display>(message: T) -> Self {
        let mut misfit = Self::new(format_args!("which the field's type refuses: {message}"));
        misfit.0.is_custom = true;
        misfit.counted()
    }

    fn invalid_type(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        let misfit = Self::needs(expected);
        if found == Unexpected::Unit { misfit } else { misfit.counted() }
    }

    fn invalid_value(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::needs(expected).counted()
    }

    fn invalid_length(_: usize, expected: &dyn Expected) -> Self {
        Self::needs(expected).counted()
    }

    fn unknown_variant(_: &str, variants: &'static [&'static str]) -> Self {
        Self::needs(format_args!("one of {variants:?}")).counted()
    }

    fn missing_field(field: &'static str) -> Self {
        let mut misfit = Self::new(format_args!("which lacks the field `{field}`"));
        misfit.0.missing = Some(field);
        misfit
    }
}
