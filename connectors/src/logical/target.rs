//! What kind of value a field's type wants.
//!
//! serde's data model has no decimals or dates, and its buffer for `flatten` and tags does not pass
//! on what a field asks for. What a visitor says that it is `expecting` is the one clue to both.
//! A type that is not known here gets the column's value in its most exact form.

use std::any::type_name;
use std::fmt::{self, Write};

use chainfuse_core::operator::window::Window;
use chainfuse_core::time::Request;
use serde::de::Expected;

use super::calendar::{MICROSECOND, MILLISECOND, SECOND};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Target {
    Bool,
    Int {
        bits: u8,
        is_signed: bool,
    },
    F32,
    F64,
    Text,
    List,
    Map,
    /// An enum, in serde's buffer.
    Enum,
    /// The tag of an internally tagged enum.
    Tag,
    /// serde's buffer itself.
    Buffer,
    /// `serde_json::Value`.
    Json,
    /// `rust_decimal::Decimal`.
    Decimal,
    Uuid,
    /// Our own `Timestamp`. Those that follow are chrono's and jiff's.
    Timestamp,
    Instant,
    Zoned,
    LocalDateTime,
    Date,
    Time,
    /// An instant that is serialized as a count of `unit` nanoseconds since 1970.
    Epoch {
        unit: i64,
    },
    /// The start or the end of a `Window`.
    WindowBound,
    Unknown,
}

impl Target {
    pub fn of(visitor: &dyn Expected) -> Self {
        let mut words = Words { bytes: [0; 160], length: 0 };
        if write!(words, "{visitor}").is_err() {
            return Self::Unknown;
        }
        match &words.bytes[..words.length] {
            b"a boolean" => Self::Bool,
            b"f32" => Self::F32,
            b"f64" => Self::F64,
            b"a string" | b"a character" => Self::Text,
            b"a sequence" => Self::List,
            b"a map" => Self::Map,
            b"string or map" => Self::Enum,
            b"variant identifier" => Self::Tag,
            b"any value" => Self::Buffer,
            b"any valid JSON value" => Self::Json,
            b"a Decimal type representing a fixed-point number" => Self::Decimal,
            b"a formatted UUID string" => Self::Uuid,
            b"an RFC 3339 formatted date and time string" | b"a timestamp string" => Self::Instant,
            b"a zoned datetime string" => Self::Zoned,
            b"a formatted date and time string" | b"a datetime string" => Self::LocalDateTime,
            b"a formatted date string" | b"a date string" => Self::Date,
            b"a formatted time string" | b"a time string" => Self::Time,
            words if words == Request::EXPECTING.as_bytes() => Self::Timestamp,
            words => str::from_utf8(words).ok().and_then(Self::number).unwrap_or(Self::Unknown),
        }
    }

    fn number(words: &str) -> Option<Self> {
        let name = words.trim_start_matches("a nonzero ");
        if let Some(width) = name.strip_prefix(['i', 'u']) {
            let bits = if width == "size" { 64 } else { width.parse().ok()? };
            let is_signed = name.starts_with('i');
            return matches!(bits, 8 | 16 | 32 | 64).then_some(Self::Int { bits, is_signed });
        }
        let unit = words.strip_prefix("a unix timestamp in ").or_else(|| {
            words.strip_prefix("an integer number of ")?.strip_suffix(" from the Unix epoch")
        });
        let unit = match unit? {
            "seconds" => SECOND,
            "milliseconds" => MILLISECOND,
            "microseconds" => MICROSECOND,
            "nanoseconds" => 1,
            _ => return None,
        };
        Some(Self::Epoch { unit })
    }

    /// For the libraries' types that are serialized as text: what to call one, and an example.
    pub fn as_text(self) -> Option<(&'static str, &'static str)> {
        Some(match self {
            Self::Decimal => ("a decimal number", "1"),
            Self::Uuid => ("a UUID", "00000000-0000-0000-0000-000000000001"),
            Self::Instant => ("an instant that its type can hold", "2000-01-01T00:00:00Z"),
            Self::Zoned => ("a time with a zone", "2000-01-01T00:00:00Z[UTC]"),
            Self::LocalDateTime => ("a date and time without a zone", "2000-01-01T00:00:00"),
            Self::Date => ("a date", "2000-01-01"),
            Self::Time => ("a time of day", "00:00:00"),
            _ => return None,
        })
    }
}

/// Whether `T` is a `Window`. Other readers fail on the ends of time, so a bound that lies there is stored as null.
pub fn is_window<T>() -> bool {
    type_name::<T>() == type_name::<Window>()
}

/// Text on the stack, since a target is looked up for each value.
struct Words {
    bytes: [u8; 160],
    length: usize,
}

impl Write for Words {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let end = self.length + text.len();
        self.bytes.get_mut(self.length..end).ok_or(fmt::Error)?.copy_from_slice(text.as_bytes());
        self.length = end;
        Ok(())
    }
}
