//! Converts between dates and milliseconds since 1970, over the whole range of an `i64`.
//!
//! jiff's timestamps end on 9999-12-30, a day before the date that databases use for "never". The
//! calendar repeats every 400 years, so a time outside jiff's range is shifted by whole cycles to a
//! *twin* inside it.

use std::fmt;

use jiff::civil::{DateTime, datetime};
use jiff::tz::Offset;

const CYCLE_YEARS: i64 = 400;
const CYCLE_MILLIS: i64 = 146_097 * 86_400_000;

/// The milliseconds since 1970 at which clocks that are `offset` ahead of UTC show `local`.
pub fn instant(local: DateTime, offset: Offset) -> i64 {
    let since_epoch = local.duration_since(datetime(1970, 1, 1, 0, 0, 0, 0));
    floor_millis(since_epoch.as_secs() - i64::from(offset.seconds()), since_epoch.subsec_nanos())
}

/// The time in milliseconds, rounded down so that a time before 1970 stays in its window too.
pub fn floor_millis(seconds: i64, nanos: i32) -> i64 {
    1000 * seconds + i64::from(nanos.div_euclid(1_000_000))
}

/// Writes RFC 3339 or, outside the years 0 to 9999, ISO 8601's year of a sign and six or more digits.
pub fn write(millis: i64, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    if let Ok(time) = jiff::Timestamp::from_millisecond(millis) {
        return fmt::Display::fmt(&time, f);
    }
    let twin = jiff::Timestamp::from_millisecond(millis.rem_euclid(CYCLE_MILLIS));
    let twin = twin.map_err(|_| fmt::Error)?.to_string();
    let (year, rest) = twin.split_at(4);
    let year = year.parse::<i64>().map_err(|_| fmt::Error)?;
    match year + millis.div_euclid(CYCLE_MILLIS) * CYCLE_YEARS {
        year @ 0..=9999 => write!(f, "{year:04}{rest}"),
        year => write!(f, "{year:+07}{rest}"),
    }
}

/// Reads a time with ISO 8601's expanded year, which has a sign and six or more digits.
pub fn parse_expanded(text: &str) -> Option<i64> {
    let (year, rest) = text.split_at(1 + text.strip_prefix(['+', '-'])?.find('-')?);
    let years = year.parse::<i64>().ok().filter(|_| year.len() > 6)?.checked_sub(2000)?;
    let twin: jiff::Timestamp =
        format!("{}{rest}", 2000 + years.rem_euclid(CYCLE_YEARS)).parse().ok()?;
    let shift = i128::from(years.div_euclid(CYCLE_YEARS)) * i128::from(CYCLE_MILLIS);
    (shift + i128::from(twin.as_millisecond())).try_into().ok()
}

/// Reads `2018-01-31T02:00:00Z`, with or without three digits of a fraction. Nearly all times are written so,
/// and a fixed layout is read several times as fast as any other.
#[inline]
pub fn parse_utc(text: &str) -> Option<i64> {
    let (head, tail) = text.as_bytes().split_first_chunk::<19>()?;
    let number = |digits: &[u8]| {
        digits
            .iter()
            .try_fold(0, |sum, it| it.is_ascii_digit().then(|| 10 * sum + i16::from(it - b'0')))
    };
    let millis = match ([4, 7, 10, 13, 16].map(|at| head[at]) == *b"--T::", tail) {
        (true, b"Z") => 0,
        (true, &[b'.', a, b, c, b'Z']) => number(&[a, b, c])?,
        _ => return None,
    };
    let part = |at: usize| number(&head[at..at + 2])?.try_into().ok();
    let local =
        DateTime::new(number(&head[..4])?, part(5)?, part(8)?, part(11)?, part(14)?, part(17)?, 0);
    Some(instant(local.ok()?, Offset::UTC) + i64::from(millis))
}
