//! Converts between dates and milliseconds since 1970, over the whole range of an `i64`.
//!
//! jiff's timestamps end on 9999-12-30, a day before the date that databases use for "never". The
//! calendar repeats every 400 years, so a time outside jiff's range is shifted by whole cycles to a
//! *twin* inside it.

use std::fmt;

use jiff::civil::{Date, DateTime, datetime};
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
    let fraction = match ([4, 7, 10, 13, 16].map(|at| head[at]) == *b"--T::", tail) {
        (true, b"Z") => *b"000",
        (true, &[b'.', a, b, c, b'Z']) => [a, b, c],
        _ => return None,
    };
    let digit = |byte: u8| i64::from(byte.wrapping_sub(b'0'));
    let mut highest = 0;
    let mut pair = |tens: u8, ones: u8| {
        highest = highest.max(digit(tens)).max(digit(ones));
        10 * digit(tens) + digit(ones)
    };
    let mut at = |index: usize| pair(head[index], head[index + 1]);
    let (year, month, day) = (100 * at(0) + at(2), at(5), at(8));
    let (hour, minute, second) = (at(11), at(14), at(17));
    let millis = 100 * pair(b'0', fraction[0]) + pair(fraction[1], fraction[2]);
    if highest > 9 || hour > 23 || minute > 59 || second > 59 {
        return None;
    }
    Date::new(year.try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?).ok()?;
    let hours = 24 * days_since_1970(year, month, day) + hour;
    Some(((hours * 60 + minute) * 60 + second) * 1000 + millis)
}

/// For a valid date in the years 0 to 9999.
#[inline]
fn days_since_1970(year: i64, month: i64, day: i64) -> i64 {
    // Counted from March, a year ends with its leap day. A cycle is added to keep year 0 positive.
    let years = (year + CYCLE_YEARS - i64::from(month < 3)).cast_unsigned();
    let months = if month < 3 { month + 9 } else { month - 3 }.cast_unsigned();
    let days = 365 * years + years / 4 - years / 100 + years / 400 + (153 * months + 2) / 5;
    days.cast_signed() + day - 865_566
}

/// Spells a time in the years 0 to 9999 as [`write()`] does, and several times as fast.
#[inline]
pub fn spell_utc(millis: i64, buffer: &mut [u8; 24]) -> Option<&str> {
    let time = Offset::UTC.to_datetime(jiff::Timestamp::from_millisecond(millis).ok()?);
    let (year, fraction) = (u16::try_from(time.year()).ok()?, time.millisecond().unsigned_abs());
    *buffer = *b"0000-00-00T00:00:00.000Z";
    let mut put = |at: usize, pair: u16| {
        buffer[at] += (pair / 10 % 10).to_le_bytes()[0];
        buffer[at + 1] += (pair % 10).to_le_bytes()[0];
    };
    put(0, year / 100);
    put(2, year % 100);
    let parts = [time.month(), time.day(), time.hour(), time.minute(), time.second()];
    for (index, part) in parts.into_iter().enumerate() {
        put(5 + 3 * index, part.unsigned_abs().into());
    }
    put(19, fraction / 100);
    put(21, fraction % 100);
    let zeros = buffer[20..23].iter().rev().take_while(|digit| **digit == b'0').count();
    let end = if fraction == 0 { 19 } else { 23 - zeros };
    buffer[end] = b'Z';
    str::from_utf8(&buffer[..=end]).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quick_ways_agree_with_jiff() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..50_000 {
            let unit = [1, 10, 100, 1000, 86_400_000][random.usize(..5)];
            let millis = random.i64(-62_167_219_200_000..253_402_000_000_000) / unit * unit;
            let time = jiff::Timestamp::from_millisecond(millis).unwrap();
            assert_eq!(spell_utc(millis, &mut [0; 24]), Some(&*time.to_string()));
            let mut text = format!("{time:.3}").into_bytes();
            assert_eq!(parse_utc(str::from_utf8(&text).unwrap()), Some(millis));

            text[random.usize(..24)] = random.u8(b'+'..=b';');
            let text = str::from_utf8(&text).unwrap();
            if let Some(millis) = parse_utc(text).filter(|_| !text.starts_with("9999")) {
                let time: jiff::Timestamp = text.parse().unwrap();
                assert_eq!(floor_millis(time.as_second(), time.subsec_nanosecond()), millis);
            }
        }
    }
}
