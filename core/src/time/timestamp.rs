//! Points in time.

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::Error;

/// One second, as in `5 * SECOND`.
pub const SECOND: Duration = Duration::from_secs(1);
/// One minute.
pub const MINUTE: Duration = Duration::from_secs(60);
/// One hour.
pub const HOUR: Duration = Duration::from_secs(3600);
/// 24 hours.
pub const DAY: Duration = Duration::from_secs(86_400);

/// Milliseconds since the Unix epoch. Arithmetic on it saturates.
///
/// In text formats it is written as in RFC 3339, and read from that or from a number of
/// milliseconds.
///
/// ```
/// # use chainfuse::prelude::*;
/// let noon: Timestamp = "2018-01-31T13:00:00+01:00".parse()?;
/// assert_eq!((noon + 90 * SECOND).to_string(), "2018-01-31T12:01:30Z");
/// # Ok::<(), chainfuse::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(i64);

impl Timestamp {
    /// Earlier than every other time. A record that has no timestamp has this one.
    pub const MIN: Self = Self(i64::MIN);
    /// Later than every other time.
    pub const MAX: Self = Self(i64::MAX);

    /// The time `millis` milliseconds after the epoch.
    pub const fn from_millis(millis: i64) -> Self {
        Self(millis)
    }

    /// The milliseconds since the epoch.
    pub const fn as_millis(self) -> i64 {
        self.0
    }

    #[inline]
    pub(crate) const fn shifted(self, millis: i64) -> Self {
        Self(self.0.saturating_add(millis))
    }

    /// The latest time not after this one that is `offset` plus a multiple of `step`.
    #[inline]
    pub(crate) const fn floor(self, step: i64, offset: i64) -> Self {
        self.shifted(-self.0.saturating_sub(offset).rem_euclid(step))
    }

    /// Nothing beyond the years that RFC 3339 can write.
    fn on_calendar(self) -> Option<jiff::Timestamp> {
        jiff::Timestamp::from_millisecond(self.0).ok()
    }
}

#[inline]
pub(crate) fn millis(length: Duration) -> i64 {
    i64::try_from(length.as_millis()).unwrap_or(i64::MAX)
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, length: Duration) -> Self {
        self.shifted(millis(length))
    }
}

impl Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, length: Duration) -> Self {
        self.shifted(-millis(length))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.on_calendar() {
            Some(time) => time.fmt(f),
            None => self.0.fmt(f),
        }
    }
}

impl fmt::Debug for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

const FORMS: &str =
    "a time with an offset, such as 2018-01-31T02:00:00Z, or milliseconds since 1970";

impl FromStr for Timestamp {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        // Rounded down, so that a time stays in its window also before 1970.
        let from_calendar =
            |time: jiff::Timestamp| time.as_nanosecond().div_euclid(1_000_000).try_into().ok();
        let millis = text.parse().ok().or_else(|| from_calendar(text.parse().ok()?));
        millis.map(Self).ok_or_else(|| Error::setup(format!("{text:?} is not {FORMS}")))
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.on_calendar().filter(|_| serializer.is_human_readable()) {
            Some(time) => serializer.collect_str(&time),
            None => serializer.serialize_i64(self.0),
        }
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            deserializer.deserialize_any(TextOrNumber)
        } else {
            deserializer.deserialize_i64(TextOrNumber)
        }
    }
}

struct TextOrNumber;

impl de::Visitor<'_> for TextOrNumber {
    type Value = Timestamp;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(FORMS)
    }

    fn visit_i64<E>(self, millis: i64) -> Result<Timestamp, E> {
        Ok(Timestamp(millis))
    }

    fn visit_u64<E: de::Error>(self, millis: u64) -> Result<Timestamp, E> {
        millis
            .try_into()
            .map(Timestamp)
            .map_err(|_| E::invalid_value(de::Unexpected::Unsigned(millis), &self))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Timestamp, E> {
        text.parse().map_err(E::custom)
    }
}
