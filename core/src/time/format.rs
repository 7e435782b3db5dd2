//! The ways in which people write a point in time.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone, TimeZoneDatabase};

use super::written::Written;
use super::{Timestamp, calendar};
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

/// The forms in which the types of chrono and jiff take a time.
#[doc(hidden)]
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum IsoForm {
    Local,
    Date,
    Instant,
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
    /// A newtype named [`Request::MARKER`], by which a format with a type for times knows it.
    /// Such a format may answer with an `i128` of milliseconds.
    Marker,
}

impl Request {
    pub const MARKER: &str = "$timestamp";
    /// What a timestamp says that it expects, by which it is known in serde's buffer.
    pub const EXPECTING: &str = FORMS;
}

const DAY_NUMBER_HELP: &str =
    "\nhelp: if it is a spreadsheet's day number, format the column as a date before you save it";

const MILLISECOND: Duration = Duration::from_millis(1);

/// What holds outside [`TimeFormat::apply`], where timestamps are read as they were serialized.
const OWN: TimeFormat = TimeFormat {
    zone: None,
    repeated_hour: None,
    patterns: None,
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
        Ok(Self { zone: Some(find_zone(jiff::tz::db(), name)?), ..self })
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

    /// The time in `text`, read in this thread's format, as ISO 8601 for another library's type. It
    /// is nothing if `text` is no time, or if `form` would lose a part of it.
    #[doc(hidden)]
    pub fn respell(text: &str, form: IsoForm) -> Option<String> {
        Self::with_current(|format| {
            let patterned =
                format.patterns.as_ref().and_then(|it| Written::by_patterns(it, text.trim()).ok());
            let Written { local, offset } =
                patterned.or_else(|| Written::by_standards(text.trim()))?;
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

    pub(super) fn with_current<R>(read: impl FnOnce(&Self) -> R) -> R {
        CURRENT.with_borrow(read)
    }

    pub(super) fn text(&self, text: &str) -> Result<Timestamp, String> {
        if let Some(patterns) = &self.patterns {
            return self.instant(Written::by_patterns(patterns, text.trim())?, text);
        }
        text.parse().map_or_else(|_| self.spelling(text.trim()), |time| Ok(rounded(time)))
    }

    pub(super) fn whole(&self, count: i64) -> Result<Timestamp, String> {
        match self.unit {
            _ if self.patterns.is_some() => self.text(&count.to_string()),
            Some(MILLISECOND) => Ok(Timestamp::from_millis(count)),
            Some(unit) => (unit.as_nanos().try_into().ok())
                .and_then(|nanos| from_nanos(i128::from(count).checked_mul(nanos)?))
                .ok_or_else(|| format!("{count} times {unit:?} is out of range")),
            None if looks_like_millis(count) => Ok(Timestamp::from_millis(count)),
            None => Err(format!(
                "{count} does not look like milliseconds since 1970; set `time_unit` to what it \
                 counts since then, or `time_pattern` if it is a date or a year{}",
                if (1..100_000).contains(&count) { DAY_NUMBER_HELP } else { "" }
            )),
        }
    }

    pub(super) fn fraction(&self, count: f64) -> Result<Timestamp, String> {
        #[allow(clippy::cast_possible_truncation, reason = "it is whole and in range")]
        if count.fract() == 0.0 && count.abs() < 1e15 {
            return self.whole(count as i64);
        }
        let unit = self.unit.ok_or_else(|| {
            format!(
                "{count:?} is no whole number of milliseconds; set `time_unit` to what it counts{}",
                if (1.0..1e5).contains(&count) { DAY_NUMBER_HELP } else { "" }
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
        if let Some(time) = calendar::parse_expanded(text) {
            return Ok(time);
        }
        let unknown = || format!("{text:?} is not {FORMS}; `time_pattern` reads any other form");
        self.instant(Written::by_standards(text).ok_or_else(unknown)?, text)
    }

    fn instant(&self, Written { local, offset }: Written, text: &str) -> Result<Timestamp, String> {
        Ok(calendar::instant(local, offset.map_or_else(|| self.offset_at(local, text), Ok)?))
    }

    fn offset_at(&self, local: DateTime, text: &str) -> Result<Offset, String> {
        let unplaced = || format!("{text:?} has no offset; set `time_zone`, for example to UTC");
        let zone = self.zone.as_ref().ok_or_else(unplaced)?;
        let name = zone.iana_name().unwrap_or("its zone");
        match (zone.to_ambiguous_timestamp(local).offset(), self.repeated_hour) {
            (AmbiguousOffset::Unambiguous { offset }, _)
            | (AmbiguousOffset::Fold { before: offset, .. }, Some(RepeatedHour::Earlier))
            | (AmbiguousOffset::Fold { after: offset, .. }, Some(RepeatedHour::Later)) => {
                Ok(offset)
            }
            (AmbiguousOffset::Fold { .. }, None) => Err(format!(
                "{text:?} occurs twice in {name}, whose clocks are put back then; \
                 add its offset, or set `repeated_hour`"
            )),
            (AmbiguousOffset::Gap { .. }, _) => Err(format!(
                "{text:?} does not occur in {name}, whose clocks skip it; is `time_zone` right?"
            )),
        }
    }
}

fn find_zone(zones: &TimeZoneDatabase, name: &str) -> Result<TimeZone, String> {
    if name.eq_ignore_ascii_case("UTC") {
        return Ok(TimeZone::UTC);
    }
    zones.get(name).map_err(|_| match zones.available().next() {
        Some(_) => {
            format!("`time_zone` is {name:?}, which is no known zone such as UTC or Asia/Tokyo")
        }
        None => format!(
            "`time_zone` is {name:?}, but this machine has no time zone data\n\
             help: install the package `tzdata`, or set TZDIR to a folder that has the data"
        ),
    })
}

/// The years 1973 to 2286, as far before 1970, and zero, which is the same in any unit. That leaves
/// out years, day numbers, today's seconds and microseconds, and dates such as 201801310200.
fn looks_like_millis(count: i64) -> bool {
    let is_date = |digits: i64| digits.to_string().parse::<Date>().is_ok();
    match count.unsigned_abs() {
        190_001_010_000..210_000_000_000 => !is_date(count / 10_000),
        0 | 100_000_000_000..10_000_000_000_000 => true,
        _ => matches!(count, i64::MIN | i64::MAX),
    }
}

/// Rounded down, so that a time stays in its window also before 1970.
fn from_nanos(nanos: i128) -> Option<Timestamp> {
    nanos.div_euclid(1_000_000).try_into().ok().map(Timestamp::from_millis)
}

fn rounded(time: jiff::Timestamp) -> Timestamp {
    calendar::rounded(time.as_second(), time.subsec_nanosecond())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_machine_without_zones_is_told_from_a_misspelt_zone() {
        let none = TimeZoneDatabase::none();
        assert!(find_zone(&none, "Asia/Tokyo").unwrap_err().contains("has no time zone data"));
        assert_eq!(find_zone(&none, "UTC"), Ok(TimeZone::UTC));
    }
}
