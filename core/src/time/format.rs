//! Parses times in the forms that input files have: with patterns, zones and units.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone, TimeZoneDatabase};

use super::calendar;
use super::written::{ParsedTime, PatternError};
use crate::{ParseError, Result};

pub(super) const FORMS: &str =
    "a time with an offset, such as 2018-01-31T02:00:00Z, or milliseconds since 1970";

/// How the [`Timestamp`](super::Timestamp)s in some input are written, as far as they do not say so themselves.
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
    repeated_hour: Option<RepeatedHour>,
    patterns: Option<Arc<[String]>>,
    unit: Option<Duration>,
    pub(super) request: Request,
    /// Whether timestamps are serialized as milliseconds, also for a human-readable format.
    pub(super) writes_numbers: bool,
}

/// Which instant a local time means in the hour that occurs twice when clocks are put back.
///
/// ```
/// # use chainfuse::{connectors::{RepeatedHour, TimeFormat}, prelude::*};
/// let berlin = TimeFormat::new().time_zone("Europe/Berlin")?.repeated_hour(RepeatedHour::Later);
/// let time: Timestamp = berlin.apply(|| "2024-10-27 02:30".parse())?;
/// assert_eq!(time.to_string(), "2024-10-27T01:30:00Z");
/// # Ok::<(), chainfuse::BoxError>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RepeatedHour {
    /// The one before the change, in summer time.
    Earlier,
    /// The one after the change.
    Later,
}

/// The ISO 8601 forms that the types of chrono and jiff deserialize from.
#[doc(hidden)]
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum IsoForm {
    Local,
    Date,
    Instant,
}

/// How a [`Timestamp`](super::Timestamp) asks a human-readable deserializer for its value.
#[doc(hidden)]
#[derive(Debug, Clone, Copy, Default)]
pub enum Request {
    /// With `deserialize_any`: as text or as a number, whichever the input has.
    #[default]
    Any,
    /// With `deserialize_str`, for a format that would give numbers without their unit.
    Text,
    /// As a newtype named [`Request::MARKER`], by which a format with a time type of its own, such
    /// as Parquet, recognizes a timestamp. That format may answer with an `i128` of milliseconds.
    Marker,
}

impl Request {
    pub const MARKER: &str = "$timestamp";
    /// The `expecting` text of a timestamp's visitor. A format can recognize a timestamp by it
    /// where serde's buffering hides the marker.
    pub const EXPECTING: &str = FORMS;
}

/// Why a text or a number is no time in some [`TimeFormat`], or why a format cannot be built.
#[derive(Debug, thiserror::Error)]
pub(super) enum TimeError {
    #[error(transparent)]
    Pattern(#[from] PatternError),
    #[error("{0:?} is not {FORMS}; `time_pattern` reads any other form")]
    UnknownForm(String),
    #[error("{0} times {1:?} is out of range")]
    OutOfRange(String, Duration),
    #[error(
        "{0} does not look like milliseconds since 1970; set `time_unit` to what it counts since \
         then, or `time_pattern` if it is a date or a year{help}",
        help = day_number_help((1..100_000).contains(.0))
    )]
    UnknownUnit(i64),
    #[error(
        "{0:?} is no whole number of milliseconds; set `time_unit` to what it counts{help}",
        help = day_number_help((1.0..1e5).contains(.0))
    )]
    Fraction(f64),
    #[error("{0:?} has no offset; set `time_zone`, for example to UTC")]
    NoOffset(String),
    #[error(
        "{0:?} occurs twice in {1}, whose clocks are put back then; \
         add its offset, or set `repeated_hour`"
    )]
    RepeatedHour(String, String),
    #[error("{0:?} does not occur in {1}, whose clocks skip it; is `time_zone` right?")]
    SkippedHour(String, String),
    #[error("`time_zone` is {0:?}, which is no known zone such as UTC or Asia/Tokyo")]
    UnknownZone(String),
    #[error(
        "`time_zone` is {0:?}, but this machine has no time zone data\n\
         help: install the package `tzdata`, or set TZDIR to a folder that has the data"
    )]
    NoZoneData(String),
}

fn day_number_help(may_be_one: bool) -> &'static str {
    let help = "\nhelp: if it is a spreadsheet's day number, format the column as a date before you save it";
    if may_be_one { help } else { "" }
}

const MILLISECOND: Duration = Duration::from_millis(1);

/// The format outside [`TimeFormat::apply`]. It reads what a timestamp serializes, so any number is
/// milliseconds.
const SERIALIZED: TimeFormat = TimeFormat {
    zone: None,
    repeated_hour: None,
    patterns: None,
    unit: Some(MILLISECOND),
    request: Request::Any,
    writes_numbers: false,
};

thread_local! {
    static CURRENT: RefCell<TimeFormat> = const { RefCell::new(SERIALIZED) };
}

impl TimeFormat {
    /// A format that reads what is unambiguous, and refuses the rest with the option that it needs.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes times without an offset to be in this zone, such as `UTC` or `Asia/Tokyo`.
    pub fn time_zone(self, name: &str) -> Result<Self, ParseError> {
        let zone =
            find_zone(jiff::tz::db(), name).map_err(|error| ParseError(error.to_string()))?;
        Ok(Self { zone: Some(zone), ..self })
    }

    /// Says which instant a time without an offset means if a clock change repeats it. Without this,
    /// such a time is refused.
    pub fn repeated_hour(self, choice: RepeatedHour) -> Self {
        Self { repeated_hour: Some(choice), ..self }
    }

    /// Reads times by this `strftime` pattern, such as `%d/%m/%Y %H:%M`. It can be repeated, for
    /// input that has times in several forms.
    pub fn time_pattern(self, pattern: &str) -> Self {
        let earlier = self.patterns.as_deref().unwrap_or_default().iter().cloned();
        Self { patterns: Some(earlier.chain([pattern.to_owned()]).collect()), ..self }
    }

    /// Takes a number to count this unit since 1970.
    pub fn time_unit(self, unit: Duration) -> Self {
        Self { unit: Some(unit), ..self }
    }

    #[doc(hidden)]
    pub fn requesting(self, request: Request) -> Self {
        Self { request, ..self }
    }

    /// Calls `read`, within which this thread parses and deserializes timestamps in this format.
    pub fn apply<R>(&self, read: impl FnOnce() -> R) -> R {
        self.clone().lend(read)
    }

    /// Has `write` serialize timestamps as numbers, which is many times faster than text, in records whose bytes no user
    /// sees. That takes a type that `is_plain`, since an untagged enum might read one back as an integer.
    pub(crate) fn cheapest<R>(is_plain: bool, write: &mut dyn FnMut() -> R) -> R {
        if is_plain { Self { writes_numbers: true, ..SERIALIZED }.lend(write) } else { write() }
    }

    /// Like [`apply`](Self::apply), and cheap enough for each record.
    #[doc(hidden)]
    #[inline(always)]
    pub fn lend<R>(&mut self, read: impl FnOnce() -> R) -> R {
        struct Lent<'a>(&'a mut TimeFormat);

        impl Drop for Lent<'_> {
            #[inline]
            fn drop(&mut self) {
                self.0.swap_with_current();
            }
        }

        self.swap_with_current();
        let _lent = Lent(self);
        read()
    }

    #[inline]
    fn swap_with_current(&mut self) {
        CURRENT.with_borrow_mut(|current| std::mem::swap(current, self));
    }

    /// Reads `text` in this thread's format and rewrites it as ISO 8601, for a type of chrono or
    /// jiff. Returns `None` if `text` is no time, or if `form` would lose a part of it.
    #[doc(hidden)]
    pub fn respell(text: &str, form: IsoForm) -> Option<String> {
        Self::with_current(|format| {
            let patterned = format
                .patterns
                .as_ref()
                .and_then(|it| ParsedTime::by_patterns(it, text.trim()).ok());
            let ParsedTime { local, offset } =
                patterned.or_else(|| ParsedTime::by_standards(text.trim()))?;
            match (form, offset) {
                (IsoForm::Local, None) => Some(local.to_string()),
                (IsoForm::Date, None) if local.time() == Time::midnight() => {
                    Some(local.date().to_string())
                }
                (IsoForm::Instant, _) => {
                    let seconds = offset.or_else(|| format.offset_at(local, text).ok())?.seconds();
                    let (sign, minutes) = (if seconds < 0 { '-' } else { '+' }, seconds.abs() / 60);
                    match seconds {
                        0 => Some(format!("{local}Z")),
                        _ if seconds % 60 != 0 => None,
                        _ => Some(format!("{local}{sign}{:02}:{:02}", minutes / 60, minutes % 60)),
                    }
                }
                _ => None,
            }
        })
    }

    #[inline]
    pub(super) fn with_current<R>(read: impl FnOnce(&Self) -> R) -> R {
        CURRENT.with_borrow(read)
    }

    /// The milliseconds since 1970 that `text` stands for.
    #[inline]
    pub(super) fn parse_text(&self, text: &str) -> Result<i64, TimeError> {
        let usual = self.patterns.is_none().then(|| calendar::parse_utc(text)).flatten();
        usual.map_or_else(|| self.parse_any_text(text), Ok)
    }

    fn parse_any_text(&self, text: &str) -> Result<i64, TimeError> {
        if let Some(patterns) = &self.patterns {
            return self.instant(ParsedTime::by_patterns(patterns, text.trim())?, text);
        }
        match text.parse::<jiff::Timestamp>() {
            Ok(time) => Ok(calendar::floor_millis(time.as_second(), time.subsec_nanosecond())),
            Err(_) => self.parse_other_forms(text.trim()),
        }
    }

    /// The milliseconds since 1970 that `count` stands for. A pattern reads its digits as text.
    pub(super) fn parse_integer(&self, count: i64) -> Result<i64, TimeError> {
        match self.unit {
            _ if self.patterns.is_some() => self.parse_text(&count.to_string()),
            Some(MILLISECOND) => Ok(count),
            Some(unit) => (unit.as_nanos().try_into().ok())
                .and_then(|nanos| from_nanos(i128::from(count).checked_mul(nanos)?))
                .ok_or_else(|| TimeError::OutOfRange(count.to_string(), unit)),
            None if looks_like_millis(count) => Ok(count),
            None => Err(TimeError::UnknownUnit(count)),
        }
    }

    /// The milliseconds since 1970 that `count` stands for. A fraction needs a `time_unit`.
    #[allow(clippy::cast_possible_truncation, reason = "both numbers are whole and in range")]
    pub(super) fn parse_float(&self, count: f64) -> Result<i64, TimeError> {
        if count.fract() == 0.0 && count.abs() < 1e15 {
            return self.parse_integer(count as i64);
        }
        let unit = self.unit.ok_or(TimeError::Fraction(count))?;
        // Rounded to microseconds first, since a float may lie just below its written digits.
        let micros = (count * unit.as_secs_f64() * 1e6).round();
        let nanos = (micros.abs() < 1e30).then(|| micros as i128 * 1000);
        nanos.and_then(from_nanos).ok_or_else(|| TimeError::OutOfRange(count.to_string(), unit))
    }

    /// The slow path of [`parse_text`](Self::parse_text), for all that is not RFC 3339.
    #[cold]
    fn parse_other_forms(&self, text: &str) -> Result<i64, TimeError> {
        if let Ok(count) = text.parse() {
            return self.parse_integer(count);
        }
        if let Ok(count) = text.parse() {
            return self.parse_float(count);
        }
        if let Some(millis) = calendar::parse_expanded(text) {
            return Ok(millis);
        }
        let unknown = || TimeError::UnknownForm(text.to_owned());
        self.instant(ParsedTime::by_standards(text).ok_or_else(unknown)?, text)
    }

    fn instant(
        &self,
        ParsedTime { local, offset }: ParsedTime,
        text: &str,
    ) -> Result<i64, TimeError> {
        Ok(calendar::instant(local, offset.map_or_else(|| self.offset_at(local, text), Ok)?))
    }

    /// The offset of the format's zone at the time `local`. Errors quote `text`.
    fn offset_at(&self, local: DateTime, text: &str) -> Result<Offset, TimeError> {
        let zone = self.zone.as_ref().ok_or_else(|| TimeError::NoOffset(text.to_owned()))?;
        let name = || zone.iana_name().unwrap_or("its zone").to_owned();
        match (zone.to_ambiguous_timestamp(local).offset(), self.repeated_hour) {
            (AmbiguousOffset::Unambiguous { offset }, _)
            | (AmbiguousOffset::Fold { before: offset, .. }, Some(RepeatedHour::Earlier))
            | (AmbiguousOffset::Fold { after: offset, .. }, Some(RepeatedHour::Later)) => {
                Ok(offset)
            }
            (AmbiguousOffset::Fold { .. }, _) => Err(TimeError::RepeatedHour(text.into(), name())),
            (AmbiguousOffset::Gap { .. }, _) => Err(TimeError::SkippedHour(text.into(), name())),
        }
    }
}

/// The zone of that `name`, or why there is none.
pub(crate) fn zone_named(name: &str) -> Result<TimeZone, String> {
    let zone = find_zone(jiff::tz::db(), name);
    zone.map_err(|error| error.to_string().replace("`time_zone`", "its zone"))
}

fn find_zone(zones: &TimeZoneDatabase, name: &str) -> Result<TimeZone, TimeError> {
    if name.eq_ignore_ascii_case("UTC") {
        return Ok(TimeZone::UTC);
    }
    zones.get(name).map_err(|_| match zones.available().next() {
        Some(_) => TimeError::UnknownZone(name.to_owned()),
        None => TimeError::NoZoneData(name.to_owned()),
    })
}

/// Whether a number without a `time_unit` can safely be read as milliseconds. It can if it lies in
/// the years 1973 to 2286 or as far before 1970, or is zero. That leaves out years, day numbers,
/// today's seconds and microseconds, and dates such as 201801310200.
fn looks_like_millis(count: i64) -> bool {
    let is_date = |digits: i64| digits.to_string().parse::<Date>().is_ok();
    match count.unsigned_abs() {
        190_001_010_000..210_000_000_000 => !is_date(count / 10_000),
        0 | 100_000_000_000..10_000_000_000_000 => true,
        _ => matches!(count, i64::MIN | i64::MAX),
    }
}

/// Nanoseconds as milliseconds, rounded down so that a time before 1970 stays in its window too.
fn from_nanos(nanos: i128) -> Option<i64> {
    nanos.div_euclid(1_000_000).try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_machine_without_zones_is_told_from_a_misspelt_zone() {
        let none = TimeZoneDatabase::none();
        let error = find_zone(&none, "Asia/Tokyo").unwrap_err();
        assert!(error.to_string().contains("has no time zone data"));
        assert_eq!(find_zone(&none, "UTC").unwrap(), TimeZone::UTC);
    }
}
