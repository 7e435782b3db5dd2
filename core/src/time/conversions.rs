//! Timestamps to and from the times of other libraries. What is finer than a millisecond is rounded down.

use std::time::{Duration, SystemTime};

use super::calendar::floor_millis;
use super::{Timestamp, millis};

/// A [`Timestamp`] that lies beyond the years which another type can hold.
///
/// ```
/// # use chainfuse::prelude::*;
/// let noon: Timestamp = "2018-01-31T12:00:00Z".parse()?;
/// assert_eq!(Timestamp::from(std::time::SystemTime::from(noon)), noon);
/// assert_eq!(Timestamp::from(jiff::Timestamp::try_from(noon)?), noon);
/// assert!(jiff::Timestamp::try_from(Timestamp::MAX).is_err());
/// # Ok::<(), chainfuse::BoxError>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the timestamp {0} is too far from the present for `{1}`")]
pub struct OutOfRange(Timestamp, &'static str);

impl From<jiff::Timestamp> for Timestamp {
    fn from(time: jiff::Timestamp) -> Self {
        Self::from_millis(floor_millis(time.as_second(), time.subsec_nanosecond()))
    }
}

impl TryFrom<Timestamp> for jiff::Timestamp {
    type Error = OutOfRange;

    fn try_from(time: Timestamp) -> Result<Self, OutOfRange> {
        Self::from_millisecond(time.as_millis()).map_err(|_| OutOfRange(time, "jiff::Timestamp"))
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        const ALMOST_A_MILLISECOND: Duration = Duration::from_nanos(999_999);
        Self::from_millis(match time.duration_since(SystemTime::UNIX_EPOCH) {
            Ok(after) => millis(after),
            Err(before) => -millis(before.duration().saturating_add(ALMOST_A_MILLISECOND)),
        })
    }
}

/// As with jiff's own conversion, it panics where the system cannot hold the time, as Windows cannot before 1601.
impl From<Timestamp> for SystemTime {
    fn from(time: Timestamp) -> Self {
        let distance = Duration::from_millis(time.as_millis().unsigned_abs());
        if time.as_millis() < 0 { Self::UNIX_EPOCH - distance } else { Self::UNIX_EPOCH + distance }
    }
}

#[cfg(feature = "chrono")]
impl<Zone: chrono::TimeZone> From<chrono::DateTime<Zone>> for Timestamp {
    fn from(time: chrono::DateTime<Zone>) -> Self {
        Self::from_millis(time.timestamp_millis())
    }
}

#[cfg(feature = "chrono")]
impl TryFrom<Timestamp> for chrono::DateTime<chrono::Utc> {
    type Error = OutOfRange;

    fn try_from(time: Timestamp) -> Result<Self, OutOfRange> {
        Self::from_timestamp_millis(time.as_millis()).ok_or(OutOfRange(time, "chrono::DateTime"))
    }
}
