//! Points in time.

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::calendar;
use super::format::{FORMS, Request, TimeFormat};
use crate::{ParseError, Result};

/// One second, as in `5 * SECOND`.
pub const SECOND: Duration = Duration::from_secs(1);
/// One minute.
pub const MINUTE: Duration = Duration::from_secs(60);
/// One hour.
pub const HOUR: Duration = Duration::from_secs(3600);
/// 24 hours.
pub const DAY: Duration = Duration::from_secs(86_400);

const NO_TIMESTAMP: &str = "it goes by event time, and got a record with no timestamp, as one from a \
    processing-time timer or from a source without `event_time` is\n\
    help: call `.event_time(..)` on the stream before it";

/// Milliseconds since the Unix epoch. Arithmetic on it saturates.
///
/// In text formats it is written as in RFC 3339, and read from that, from the other common
/// spellings that have an offset, or from a number of milliseconds.
///
/// ```
/// # use chainfuse::prelude::*;
/// let noon: Timestamp = "2018-01-31T13:00:00+01:00".parse()?;
/// assert_eq!((noon + 90 * SECOND).to_string(), "2018-01-31T12:01:30Z");
/// assert_eq!(noon - "2018-01-31T11:00:00Z".parse::<Timestamp>()?, HOUR);
/// assert_eq!(noon - (noon + HOUR), Duration::ZERO);
/// # Ok::<(), chainfuse::ParseError>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, derive_more::Debug)]
#[debug("{self}")]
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

    /// This timestamp, or an error if it is [`MIN`](Self::MIN), which marks a record that has none.
    #[inline]
    pub(crate) fn required(self) -> Result<Self> {
        if self == Self::MIN { Err(NO_TIMESTAMP.into()) } else { Ok(self) }
    }

    /// False for [`MIN`](Self::MIN) and [`MAX`](Self::MAX), which are markers and are written as
    /// numbers.
    fn is_date(self) -> bool {
        self != Self::MIN && self != Self::MAX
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

/// The time from an earlier timestamp to this one. As with [`Instant`](std::time::Instant), it is
/// zero if the other is later.
impl Sub for Timestamp {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.abs_diff(earlier.0.min(self.0)))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_date() { calendar::write(self.0, f) } else { self.0.fmt(f) }
    }
}

impl FromStr for Timestamp {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let millis = TimeFormat::with_current(|format| format.parse_text(text));
        millis.map(Self).map_err(|error| ParseError(error.to_string()))
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if !serializer.is_human_readable() {
            return serializer.serialize_i64(self.0);
        }
        match TimeFormat::with_current(|format| (format.writes_numbers, format.request)) {
            (true, _) => serializer.serialize_i64(self.0),
            (_, Request::Any | Request::Text) => Unmarked(*self).serialize(serializer),
            (_, Request::Marker) => {
                serializer.serialize_newtype_struct(Request::MARKER, &Unmarked(*self))
            }
        }
    }
}

/// Serializes a timestamp without the newtype that [`Request::Marker`] puts around it.
struct Unmarked(Timestamp);

impl Serialize for Unmarked {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if !serializer.is_human_readable() || !self.0.is_date() {
            return serializer.serialize_i64(self.0.0);
        }
        match calendar::spell_utc(self.0.0, &mut [0; 24]) {
            Some(text) => serializer.serialize_str(text),
            None => serializer.collect_str(&self.0),
        }
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !deserializer.is_human_readable() {
            return i64::deserialize(deserializer).map(Self);
        }
        match TimeFormat::with_current(|format| format.request) {
            Request::Any => deserializer.deserialize_any(TextOrNumber),
            Request::Text => deserializer.deserialize_str(TextOrNumber),
            Request::Marker => {
                deserializer.deserialize_newtype_struct(Request::MARKER, TextOrNumber)
            }
        }
    }
}

struct TextOrNumber;

impl<'de> de::Visitor<'de> for TextOrNumber {
    type Value = Timestamp;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(FORMS)
    }

    fn visit_i64<E: de::Error>(self, count: i64) -> Result<Timestamp, E> {
        TimeFormat::with_current(|format| format.parse_integer(count))
            .map(Timestamp)
            .map_err(E::custom)
    }

    fn visit_u64<E: de::Error>(self, count: u64) -> Result<Timestamp, E> {
        let too_large = |_| E::invalid_value(de::Unexpected::Unsigned(count), &self);
        Self.visit_i64(count.try_into().map_err(too_large)?)
    }

    fn visit_i128<E: de::Error>(self, millis: i128) -> Result<Timestamp, E> {
        match (TimeFormat::with_current(|format| format.request), millis.try_into()) {
            (Request::Marker, Ok(millis)) => Ok(Timestamp(millis)),
            _ => Err(E::invalid_value(de::Unexpected::Other("a 128-bit integer"), &self)),
        }
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, inner: D) -> Result<Timestamp, D::Error> {
        inner.deserialize_any(self)
    }

    fn visit_f64<E: de::Error>(self, count: f64) -> Result<Timestamp, E> {
        TimeFormat::with_current(|format| format.parse_float(count))
            .map(Timestamp)
            .map_err(E::custom)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Timestamp, E> {
        TimeFormat::with_current(|format| format.parse_text(text)).map(Timestamp).map_err(E::custom)
    }
}
