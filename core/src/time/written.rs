//! Parses text into a local time and an optional offset. `format` then applies the time zone.

use jiff::civil::DateTime;
use jiff::fmt::temporal::Pieces;
use jiff::fmt::{rfc2822, strtime};
use jiff::tz::Offset;

/// Why a text cannot be read with the job's `time_pattern`s.
#[derive(Debug, thiserror::Error)]
pub enum PatternError {
    #[error("{0:?} fits more than one `time_pattern`, as different times")]
    Ambiguous(String),
    #[error("{text:?} does not fit the `time_pattern` {pattern:?}: {cause}{help}")]
    Mismatch { text: String, pattern: String, cause: Mismatch, help: &'static str },
}

/// Why a text does not fit one pattern.
#[derive(Debug, thiserror::Error)]
pub enum Mismatch {
    #[error("{0}")]
    Parse(#[from] jiff::Error),
    #[error("its year is short of four digits, and `%y` reads one of two")]
    ShortYear,
}

/// A local date and time, and its offset from UTC if the text gave one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ParsedTime {
    pub local: DateTime,
    pub offset: Option<Offset>,
}

impl ParsedTime {
    /// Reads RFC 2822, and ISO 8601 with the liberties that databases and spreadsheets take.
    pub fn by_standards(text: &str) -> Option<Self> {
        let named_utc = ["UTC", "GMT"].iter().find_map(|name| text.strip_suffix(name));
        let iso = (named_utc.unwrap_or(text).trim_end().replacen('/', "-", 2))
            .replace(" +", "+")
            .replace(" -", "-");
        let Ok(pieces) = Pieces::parse(&iso) else {
            let time = rfc2822::parse(text).ok()?;
            return Some(Self { local: time.datetime(), offset: Some(time.offset()) });
        };
        let local = pieces.date().to_datetime(pieces.time().unwrap_or_default());
        Some(Self { local, offset: pieces.to_numeric_offset().or(named_utc.map(|_| Offset::UTC)) })
    }

    /// Reads `text` with `strftime` patterns, of which there is at least one. All that fit have to
    /// give the same time.
    pub fn by_patterns(patterns: &[String], text: &str) -> Result<Self, PatternError> {
        let (mut found, mut mismatch) = (None, None);
        for pattern in patterns {
            match (Self::by_pattern(pattern, text), found) {
                (Ok(time), Some(other)) if time != other => {
                    return Err(PatternError::Ambiguous(text.to_owned()));
                }
                (Ok(time), _) => found = Some(time),
                (Err(cause), _) => mismatch = Some((pattern.clone(), cause)),
            }
        }
        found.ok_or_else(|| {
            let (pattern, cause) = mismatch.expect("a format has no empty list of patterns");
            let has_fields = patterns.iter().any(|pattern| pattern.contains('%'));
            let help =
                if has_fields { "" } else { "\nhelp: a pattern looks like %d.%m.%Y %H:%M:%S" };
            PatternError::Mismatch { text: text.to_owned(), pattern, cause, help }
        })
    }

    fn by_pattern(pattern: &str, text: &str) -> Result<Self, Mismatch> {
        let mut parts = strtime::parse(pattern, text)?;
        let is_short = |year: i16| year < 1000 && !text.contains(&format!("{:04}", year.abs()));
        if parts.year().is_some_and(is_short) {
            return Err(Mismatch::ShortYear);
        }
        // A year or a month alone stands for its first day.
        if parts.to_date().is_err() && parts.day().is_none() && parts.day_of_year().is_none() {
            parts.set_month(parts.month().or(Some(1)))?;
            parts.set_day(Some(1))?;
        }
        let Ok(time) = parts.to_timestamp() else {
            return Ok(Self { local: parts.to_datetime()?, offset: parts.offset() });
        };
        let offset = parts.offset().unwrap_or(Offset::UTC);
        Ok(Self { local: offset.to_datetime(time), offset: Some(offset) })
    }
}
