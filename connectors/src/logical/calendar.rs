//! Dates and times as ISO 8601 text, for every year that a column can hold, which is more than jiff has.

use std::fmt::{self, Display};

use jiff::{SignedDuration, civil};

pub const MICROSECOND: i64 = 1000;
pub const MILLISECOND: i64 = 1000 * MICROSECOND;
pub const SECOND: i64 = 1000 * MILLISECOND;
pub const DAY: i64 = 86_400 * SECOND;

/// The days in 400 years, after which the calendar repeats. jiff works on a date's twin in the era from 1970.
const ERA: i64 = 146_097;

const EPOCH: civil::Date = civil::date(1970, 1, 1);

/// Days since 1970.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Date(pub i64);

/// Nanoseconds since midnight.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Time(pub i64);

/// Nanoseconds since 1970, in UTC or on some local clock.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct DateTime {
    pub nanos: i128,
    pub is_utc: bool,
}

/// Parquet's INTERVAL, and Avro's `duration`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Interval {
    pub months: u32,
    pub days: u32,
    pub millis: u32,
}

impl Date {
    pub fn parse(text: &str) -> Option<Self> {
        let mut parts = text.rsplitn(3, '-');
        let (day, month) = (two_digits(parts.next()?)?, two_digits(parts.next()?)?);
        let years = i64::from(parts.next()?.parse::<i32>().ok()?) - 1970;
        let year = 1970 + i16::try_from(years.rem_euclid(400)).ok()?;
        let twin = civil::Date::new(year, month.try_into().ok()?, day.try_into().ok()?).ok()?;
        Some(Self(years.div_euclid(400) * ERA + twin.duration_since(EPOCH).as_hours() / 24))
    }

    fn parts(self) -> (i64, i8, i8) {
        let twin = EPOCH + SignedDuration::from_hours(24 * self.0.rem_euclid(ERA));
        (self.0.div_euclid(ERA) * 400 + i64::from(twin.year()), twin.month(), twin.day())
    }

    pub fn midnight(self) -> DateTime {
        DateTime { nanos: i128::from(self.0) * i128::from(DAY), is_utc: false }
    }
}

impl Time {
    pub fn parse(text: &str) -> Option<Self> {
        let (clock, fraction) = text.split_once('.').unwrap_or((text, "0"));
        let mut parts = clock.splitn(3, ':').map(two_digits);
        let (hour, minute, second) = (parts.next()??, parts.next()??, parts.next()??);
        let unit = 10_i64.pow(9_usize.checked_sub(fraction.len())?.try_into().ok()?);
        let nanos = i64::from(fraction.parse::<u32>().ok()?) * unit;
        (hour < 24 && minute < 60 && second < 60)
            .then_some(Self(((hour * 60 + minute) * 60 + second) * SECOND + nanos))
    }
}

impl DateTime {
    /// Of offsets it takes only `Z`, since a column cannot keep one.
    pub fn parse(text: &str) -> Option<Self> {
        let local = text.strip_suffix('Z');
        let (date, time) = local.unwrap_or(text).split_once('T')?;
        let nanos = Date::parse(date)?.midnight().nanos + i128::from(Time::parse(time)?.0);
        Some(Self { nanos, is_utc: local.is_some() })
    }

    #[allow(clippy::cast_possible_truncation, reason = "no column counts more days than an i64")]
    pub fn parts(self) -> (Date, Time) {
        let day = i128::from(DAY);
        (Date(self.nanos.div_euclid(day) as i64), Time(self.nanos.rem_euclid(day) as i64))
    }

    /// The number of `unit`s since 1970, if that is whole.
    pub fn count(self, unit: i64) -> Option<i128> {
        let unit = i128::from(unit);
        (self.nanos % unit == 0).then(|| self.nanos / unit)
    }
}

fn two_digits(text: &str) -> Option<i64> {
    let &[tens @ b'0'..=b'9', ones @ b'0'..=b'9'] = text.as_bytes() else { return None };
    Some(i64::from((tens - b'0') * 10 + (ones - b'0')))
}

impl Display for Date {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.parts() {
            (year @ 0..=9999, month, day) => write!(f, "{year:04}-{month:02}-{day:02}"),
            (year, month, day) => write!(f, "{year:+07}-{month:02}-{day:02}"),
        }
    }
}

impl Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.0 / SECOND;
        write!(f, "{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)?;
        match self.0 % SECOND {
            0 => Ok(()),
            nanos if nanos % MILLISECOND == 0 => write!(f, ".{:03}", nanos / MILLISECOND),
            nanos if nanos % MICROSECOND == 0 => write!(f, ".{:06}", nanos / MICROSECOND),
            nanos => write!(f, ".{nanos:09}"),
        }
    }
}

impl Display for DateTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (date, time) = self.parts();
        write!(f, "{date}T{time}{}", if self.is_utc { "Z" } else { "" })
    }
}

impl Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("P")?;
        for (count, unit) in [(self.months, 'M'), (self.days, 'D')] {
            if count > 0 {
                write!(f, "{count}{unit}")?;
            }
        }
        match (self.millis / 1000, self.millis % 1000) {
            (0, 0) if self.months > 0 || self.days > 0 => Ok(()),
            (seconds, 0) => write!(f, "T{seconds}S"),
            (seconds, millis) => write!(f, "T{seconds}.{millis:03}S"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_agree_with_counting_days() {
        let (mut year, mut month, mut day) = (-400, 1, 1);
        for days in -865_625..200_000 {
            assert_eq!(Date(days).parts(), (year, month, day));
            if days % 97 == 0 {
                assert_eq!(Date::parse(&Date(days).to_string()), Some(Date(days)));
            }
            let is_leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
            let length = match month {
                2 => 28 + i8::from(is_leap),
                4 | 6 | 9 | 11 => 30,
                _ => 31,
            };
            (year, month, day) = match (month, day == length) {
                (12, true) => (year + 1, 1, 1),
                (_, true) => (year, month + 1, 1),
                _ => (year, month, day + 1),
            };
        }
        assert_eq!(Date(0).to_string(), "1970-01-01");
        assert_eq!(["2023-02-29", "2024-13-01", "2024-1-01", ""].map(Date::parse), [None; 4]);
    }
}
