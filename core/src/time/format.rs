//! The ways in which people write a point in time.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use jiff::civil::{Date, DateTime};
use jiff::fmt::{rfc2822, strtime};
use jiff::tz::TimeZone;

use super::Timestamp;
use crate::Result;

pub(super) const FORMS: &str =
    "a time with an offset, such as 2018-01-31T02:00:00Z, or milliseconds since 1970";

/// How the [`Timestamp`]s in some input are written, as far as they do not say so themselves.
///
/// It is for connectors and decoders. The file sources have options of the same names.
///
/// ```
/// # use chainfuse::{connectors::TimeFormat, prelude::*};
/// let berlin = TimeFormat::new().time_pattern("%d.%m.%Y %H:%M").time_zone("Europe/Berlin")?;
/// let time: Timestamp = berlin.apply(|| serde_json::from_str(r#""31.01.2018 03:00""#))?;
/// assert_eq!(time.to_string(), "2018-01-31T02:00:00Z");
/// # Ok::<(), chainfuse::BoxError>(())
/// ```
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct TimeFormat {
    zone: Option<TimeZone>,
    pattern: Option<Arc<str>>,
    unit: Option<Duration>,
    pub(super) request: Request,
    /// Whether timestamps are serialized as milliseconds, also for a human-readable format.
    pub(super) writes_numbers: bool,
}

/// What a [`Timestamp`] asks a text format for.
#[doc(hidden)]
#[derive(Debug, Clone, Copy, Default)]
pub enum Request {
    /// Whatever is there.
    #[default]
    Any,
    /// Text, for a format that would give numbers without their unit.
    Text,
    /// A struct with the one field [`Request::MARKER`], by which a traced schema shows it.
    Marker,
}

impl Request {
    pub const MARKER: &str = "$timestamp";
}

const MILLISECOND: Duration = Duration::from_millis(1);

/// What holds outside [`TimeFormat::apply`], where timestamps are read as they were serialized.
const OWN: TimeFormat = TimeFormat {
    zone: None,
    pattern: None,
    unit: Some(MILLISECOND),
    request: Request::Any,
    writes_numbers: false,
};

thread_local! {
    static CURRENT: RefCell<TimeFormat> = const { RefCell::new(OWN) };
}

impl TimeFormat {
    /// A format that reads what is unambiguous, and refuses the rest with the option that it needs.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes times without an offset to be in this zone, such as `UTC` or `Asia/Tokyo`.
    pub fn time_zone(self, name: &str) -> Result<Self> {
        let zone = TimeZone::get(name).map_err(|_| {
            format!("`time_zone` is {name:?}, which is no known zone such as UTC or Asia/Tokyo")
        })?;
        Ok(Self { zone: Some(zone), ..self })
    }

    /// Reads times by this `strftime` pattern, such as `%d/%m/%Y %H:%M`.
    pub fn time_pattern(self, pattern: &str) -> Self {
        Self { pattern: Some(pattern.into()), ..self }
    }

    /// Takes a number to count this unit since 1970.
    pub fn time_unit(self, unit: Duration) -> Self {
        Self { unit: Some(unit), ..self }
    }

    #[doc(hidden)]
    pub fn requesting(self, request: Request) -> Self {
        Self { request, ..self }
    }

    /// For bytes that nobody will look at. Numbers are many times cheaper than text.
    #[cfg(feature = "packing")]
    pub(crate) fn numeric() -> Self {
        Self { writes_numbers: true, ..OWN }
    }

    /// Calls `read`, within which this thread parses and deserializes timestamps in this format.
    pub fn apply<R>(&self, read: impl FnOnce() -> R) -> R {
        struct Outer(TimeFormat);

        impl Drop for Outer {
            fn drop(&mut self) {
                CURRENT.set(std::mem::take(&mut self.0));
            }
        }

        let _outer = Outer(CURRENT.replace(self.clone()));
        read()
    }

    pub(super) fn with_current<R>(read: impl FnOnce(&Self) -> R) -> R {
        CURRENT.with_borrow(read)
    }

    pub(super) fn text(&self, text: &str) -> Result<Timestamp, String> {
        if let Some(pattern) = &self.pattern {
            return self.patterned(pattern, text.trim());
        }
        text.parse().map_or_else(|_| self.spelling(text.trim()), |time| Ok(rounded(time)))
    }

    pub(super) fn whole(&self, count: i64) -> Result<Timestamp, String> {
        match self.unit {
            _ if self.pattern.is_some() => self.text(&count.to_string()),
            Some(MILLISECOND) => Ok(Timestamp::from_millis(count)),
            Some(unit) => (unit.as_nanos().try_into().ok())
                .and_then(|nanos| from_nanos(i128::from(count).checked_mul(nanos)?))
                .ok_or_else(|| format!("{count} times {unit:?} is out of range")),
            None if looks_like_millis(count) => Ok(Timestamp::from_millis(count)),
            None => Err(format!(
                "{count} does not look like milliseconds since 1970; \
                 set `time_unit` to what it counts, or `time_pattern` if it is a date"
            )),
        }
    }

    pub(super) fn fraction(&self, count: f64) -> Result<Timestamp, String> {
        let unit = self.unit.ok_or_else(|| {
            format!(
                "{count:?} is no whole number of milliseconds; set `time_unit` to what it counts"
            )
        })?;
        // To the microsecond first, since a float may lie just below the digits that were written.
        let micros = (count * unit.as_secs_f64() * 1e6).round();
        #[allow(clippy::cast_possible_truncation, reason = "it is whole and in range")]
        let nanos = (micros.abs() < 1e30).then(|| micros as i128 * 1000);
        nanos.and_then(from_nanos).ok_or_else(|| format!("{count} times {unit:?} is out of range"))
    }

    /// Everything but RFC 3339.
    #[cold]
    fn spelling(&self, text: &str) -> Result<Timestamp, String> {
        if let Ok(count) = text.parse() {
            return self.whole(count);
        }
        if let Ok(count) = text.parse() {
            return self.fraction(count);
        }
        let named_utc = ["UTC", "GMT"].iter().find_map(|name| text.strip_suffix(name));
        let iso = (named_utc.unwrap_or(text).trim_end().replacen('/', "-", 2))
            .replace(" +", "+")
            .replace(" -", "-");
        if let Ok(time) = iso.parse().or_else(|_| rfc2822::parse(text).map(Into::into)) {
            return Ok(rounded(time));
        }
        match (iso.parse(), named_utc) {
            (Ok(local), Some(_)) => in_zone(&TimeZone::UTC, local, text),
            (Ok(local), None) => self.local(local, text),
            (Err(_), _) => {
                Err(format!("{text:?} is not {FORMS}; `time_pattern` reads any other form"))
            }
        }
    }

    fn patterned(&self, pattern: &str, text: &str) -> Result<Timestamp, String> {
        let misfit =
            |error| format!("{text:?} does not fit the `time_pattern` {pattern:?}: {error}");
        let parts = strtime::parse(pattern, text).map_err(misfit)?;
        match parts.to_timestamp() {
            Ok(time) => Ok(rounded(time)),
            Err(_) => self.local(parts.to_datetime().map_err(misfit)?, text),
        }
    }

    fn local(&self, local: DateTime, text: &str) -> Result<Timestamp, String> {
        let unplaced = || format!("{text:?} has no offset; set `time_zone`, for example to UTC");
        in_zone(self.zone.as_ref().ok_or_else(unplaced)?, local, text)
    }
}

fn in_zone(zone: &TimeZone, local: DateTime, text: &str) -> Result<Timestamp, String> {
    zone.to_ambiguous_timestamp(local).unambiguous().map(rounded).map_err(|_| {
        let zone = zone.iana_name().unwrap_or("its zone");
        format!("{text:?} is no single instant in {zone}, whose clocks change then; add its offset")
    })
}

/// Small counts, as tests use them, and the years 1973 to 2286. That leaves out today's seconds,
/// microseconds and nanoseconds, and dates such as 20180131 or 201801310200.
fn looks_like_millis(count: i64) -> bool {
    let is_date = |digits: i64| digits.to_string().parse::<Date>().is_ok();
    match count.unsigned_abs() {
        19_000_101..21_000_000 => !is_date(count),
        190_001_010_000..210_000_000_000 => !is_date(count / 10_000),
        0..100_000_000 | 100_000_000_000..10_000_000_000_000 => true,
        _ => matches!(count, i64::MIN | i64::MAX),
    }
}

/// Rounded down, so that a time stays in its window also before 1970.
fn from_nanos(nanos: i128) -> Option<Timestamp> {
    nanos.div_euclid(1_000_000).try_into().ok().map(Timestamp::from_millis)
}

fn rounded(time: jiff::Timestamp) -> Timestamp {
    let within_second = time.subsec_nanosecond().div_euclid(1_000_000);
    Timestamp::from_millis(1000 * time.as_second() + i64::from(within_second))
}
