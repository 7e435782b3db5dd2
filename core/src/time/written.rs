//! A time as some text gives it, before a zone places it.

use jiff::civil::DateTime;
use jiff::fmt::temporal::Pieces;
use jiff::fmt::{rfc2822, strtime};
use jiff::tz::Offset;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Written {
    pub local: DateTime,
    pub offset: Option<Offset>,
}

impl Written {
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

    /// All the patterns that fit `text` have to agree.
    pub fn by_patterns(patterns: &[String], text: &str) -> Result<Self, String> {
        let (mut found, mut misfit) = (None, String::new());
        for pattern in patterns {
            match (Self::by_pattern(pattern, text), found) {
                (Ok(time), Some(other)) if time != other => {
                    return Err(format!(
                        "{text:?} fits more than one `time_pattern`, as different times"
                    ));
                }
                (Ok(time), _) => found = Some(time),
                (Err(cause), _) => misfit = format!("{pattern:?}: {cause}"),
            }
        }
        found.ok_or_else(|| {
            let has_fields = patterns.iter().any(|pattern| pattern.contains('%'));
            let help =
                if has_fields { "" } else { "\nhelp: a pattern looks like %d.%m.%Y %H:%M:%S" };
            format!("{text:?} does not fit the `time_pattern` {misfit}{help}")
        })
    }

    fn by_pattern(pattern: &str, text: &str) -> Result<Self, String> {
        let cause = |error: jiff::Error| error.to_string();
        let mut parts = strtime::parse(pattern, text).map_err(cause)?;
        if parts
            .year()
            .is_some_and(|year| year < 1000 && !text.contains(&format!("{:04}", year.abs())))
        {
            return Err("its year is short of four digits, and `%y` reads one of two".to_owned());
        }
        // A year or a month alone stands for its first day.
        if parts.to_date().is_err() && parts.day().is_none() && parts.day_of_year().is_none() {
            parts
                .set_month(parts.month().or(Some(1)))
                .and(parts.set_day(Some(1)))
                .map_err(cause)?;
        }
        match parts.to_timestamp() {
            Ok(time) => {
                let offset = parts.offset().unwrap_or(Offset::UTC);
                Ok(Self { local: offset.to_datetime(time), offset: Some(offset) })
            }
            Err(_) => {
                Ok(Self { local: parts.to_datetime().map_err(cause)?, offset: parts.offset() })
            }
        }
    }
}
