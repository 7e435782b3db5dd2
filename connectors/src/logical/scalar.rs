//! One value of a logical type, and the conversions of it that lose nothing.

use std::borrow::Cow;
use std::fmt::{self, Display, LowerExp};
use std::str::FromStr;

use chainfuse_core::Timestamp;

use super::calendar::{Date, DateTime, Interval, MILLISECOND, Time};
use super::digits::{Digits, decimal};
use super::misfit::Misfit;
use super::target::Target;

/// What may stand between a date and a time in text.
const BEFORE_TIME: [char; 3] = ['T', 't', ' '];

#[derive(Debug)]
pub enum Scalar<'a> {
    Bool(bool),
    Int(i128),
    F32(f32),
    F64(f64),
    Decimal(String),
    Text(&'a str),
    Bytes(&'a [u8]),
    Uuid(u128),
    Date(Date),
    Time(Time),
    DateTime(DateTime),
    Interval(Interval),
}

impl<'a> Scalar<'a> {
    pub fn to_bool(&self) -> Result<bool, Misfit> {
        match self {
            Self::Bool(it) => Ok(*it),
            Self::Text(text) if text.eq_ignore_ascii_case("true") => Ok(true),
            Self::Text(text) if text.eq_ignore_ascii_case("false") => Ok(false),
            _ => match self.to_integer::<u8>() {
                Ok(bit @ (0 | 1)) => Ok(bit == 1),
                _ => Err(Misfit::needs("true, false, 1 or 0")),
            },
        }
    }

    #[inline]
    pub fn to_integer<N: TryFrom<i128> + FromStr>(&self) -> Result<N, Misfit> {
        let integer = match *self {
            Self::Int(it) => N::try_from(it).ok(),
            Self::Bool(it) => N::try_from(it.into()).ok(),
            Self::F32(it) => whole(it.into()),
            Self::F64(it) => whole(it),
            _ => self
                .numeral()
                .and_then(|text| text.parse().ok().or_else(|| Digits::parse(text)?.scaled(0))),
        };
        let name = std::any::type_name::<N>();
        integer.ok_or_else(|| Misfit::needs(format_args!("a whole number that fits {name}")))
    }

    #[inline]
    #[allow(
        clippy::cast_precision_loss,
        clippy::cast_possible_truncation,
        reason = "it is checked"
    )]
    pub fn to_f64(&self) -> Result<f64, Misfit> {
        match *self {
            Self::F64(it) => Ok(it),
            Self::F32(it) => Ok(it.into()),
            Self::Bool(it) => Ok(it.into()),
            Self::Int(it) if it as f64 as i128 == it => Ok(it as f64),
            _ => self.parsed_float(),
        }
    }

    #[inline]
    #[allow(
        clippy::cast_precision_loss,
        clippy::cast_possible_truncation,
        reason = "it is checked"
    )]
    #[allow(clippy::float_cmp, reason = "only the same number will do")]
    pub fn to_f32(&self) -> Result<f32, Misfit> {
        match *self {
            Self::F32(it) => Ok(it),
            Self::F64(it) if it.is_nan() || f64::from(it as f32) == it => Ok(it as f32),
            Self::Bool(it) => Ok(it.into()),
            Self::Int(it) if it as f32 as i128 == it => Ok(it as f32),
            _ => self.parsed_float(),
        }
    }

    fn parsed_float<F: FromStr + LowerExp>(&self) -> Result<F, Misfit> {
        let exact = |text: &str| {
            // What is a float and has no digits is NaN or an infinity.
            let float = text.parse().ok()?;
            let has_digits = text.contains(|it: char| it.is_ascii_digit());
            (!has_digits || Digits::parse(text)?.survives_as(&float)).then_some(float)
        };
        let name = std::any::type_name::<F>();
        (self.numeral().and_then(exact)).ok_or_else(|| {
            Misfit::needs(format_args!("a number that {name} holds without rounding"))
        })
    }

    /// Text that may spell a number.
    fn numeral(&self) -> Option<&str> {
        match self {
            Self::Decimal(text) => Some(text),
            Self::Text(text) => Some(text),
            Self::Bytes(bytes) => str::from_utf8(bytes).ok(),
            _ => None,
        }
    }

    /// The text from which a `target` parses the same value.
    ///
    /// Some parsers round, or drop a part that they have no place for, so that is refused here.
    #[inline]
    pub fn to_text(&self, target: Target) -> Result<Cow<'a, str>, Misfit> {
        let text = match (self, target) {
            (_, Target::Decimal) => return within_96_bits(self.to_text(Target::Text)?),
            (Self::Text(text), Target::Date | Target::Time) if text.contains(BEFORE_TIME) => {
                return DateTime::parse(&text.replace(BEFORE_TIME, "T"))
                    .map_or_else(|| Err(unfit(target)), |it| Self::DateTime(it).to_text(target));
            }
            (Self::Text(text), Target::Date | Target::Time | Target::LocalDateTime)
                if has_zone(text, target) =>
            {
                return Err(Misfit::new("whose offset or zone the field has no place for"));
            }
            (Self::Text(text), _) => return Ok(Cow::Borrowed(text)),
            (Self::Bytes(bytes), Target::Uuid) if bytes.len() == 16 => {
                Self::Uuid(bytes.iter().fold(0, |sum, &it| sum << 8 | u128::from(it))).to_string()
            }
            (Self::Bytes(bytes), _) => {
                let text = str::from_utf8(bytes).map_err(|_| Misfit::needs("text in UTF-8"))?;
                return Self::Text(text).to_text(target);
            }
            (Self::Decimal(text), Target::Text | Target::Unknown) => text.clone(),
            (Self::Date(date), Target::Instant | Target::Zoned | Target::LocalDateTime) => {
                return Self::DateTime(date.midnight()).to_text(target);
            }
            (Self::DateTime(time), Target::Instant) => instant(*time)?.to_string(),
            (Self::DateTime(time), Target::Zoned) => format!("{}[UTC]", instant(*time)?),
            (Self::DateTime(time), Target::Date) => match time.parts() {
                (date, Time(0)) if !time.is_utc => date.to_string(),
                _ => return Err(unfit(target)),
            },
            (Self::DateTime(_), Target::Time)
            | (Self::Int(_), Target::Date | Target::Time | Target::LocalDateTime) => {
                return Err(unfit(target));
            }
            _ => self.to_string(),
        };
        Ok(Cow::Owned(text))
    }

    /// The number of `unit`s since 1970 of a date or a time.
    pub fn to_count(&self, unit: i64) -> Option<Result<Self, Misfit>> {
        let time = match self {
            Self::Date(date) => date.midnight(),
            Self::DateTime(time) => *time,
            _ => return None,
        };
        let too_fine = || Misfit::new("which is more precise than the field's unit of time");
        Some(instant(time).and_then(|time| time.count(unit).map(Self::Int).ok_or_else(too_fine)))
    }
}

/// That the value is not what a library's type needs.
pub fn unfit(target: Target) -> Misfit {
    Misfit::needs(target.as_text().map_or("another value", |(name, _)| name))
}

/// Whether the text for a `target` has an offset after its time of day, or a zone in brackets.
fn has_zone(text: &str, target: Target) -> bool {
    let time = match text.trim().split_once(BEFORE_TIME) {
        Some((_, time)) => time,
        None if target == Target::Time => text,
        None => "",
    };
    time.contains(['+', '-', 'Z', 'z']) || text.contains('[')
}

#[allow(clippy::cast_possible_truncation, reason = "it is whole and in range")]
fn whole<N: TryFrom<i128> + FromStr>(float: f64) -> Option<N> {
    match (float.fract() == 0.0, float.abs() < 1e38) {
        (true, true) => N::try_from(float as i128).ok(),
        (true, false) => format!("{float:.0}").parse().ok(),
        (false, _) => None,
    }
}

/// Places a local time in the source's `time_zone`.
fn instant(time: DateTime) -> Result<DateTime, Misfit> {
    if time.is_utc {
        return Ok(time);
    }
    let placed: Timestamp = time.to_string().parse().map_err(serde::de::Error::custom)?;
    let unit = i128::from(MILLISECOND);
    let nanos = i128::from(placed.as_millis()) * unit + time.nanos.rem_euclid(unit);
    Ok(DateTime { nanos, is_utc: true })
}

/// A `Decimal` has 96 bits and up to 28 places. Zeros at the end make way, and other digits do not.
fn within_96_bits(text: Cow<'_, str>) -> Result<Cow<'_, str>, Misfit> {
    if text.len() <= 28 && !text.contains(['e', 'E']) {
        return Ok(text);
    }
    let digits = Digits::parse(&text).ok_or_else(|| unfit(Target::Decimal))?;
    let places = text.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    let places = i32::try_from(places).map_or(28, |places| places.min(28));
    let fitting = |scale| {
        let unscaled = digits.scaled::<i128>(scale).filter(|it| it.unsigned_abs() >> 96 == 0)?;
        Some(Cow::Owned(decimal(unscaled, scale)))
    };
    ((0..=places).rev().chain(places..=28).find_map(fitting))
        .ok_or_else(|| Misfit::new("which has more digits than a `Decimal` holds"))
}

impl Display for Scalar<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(it) => it.fmt(f),
            Self::Int(it) => Display::fmt(it, f),
            Self::F32(it) => write!(f, "{it:?}"),
            Self::F64(it) => write!(f, "{it:?}"),
            Self::Decimal(it) => it.fmt(f),
            Self::Text(it) => it.fmt(f),
            Self::Bytes(it) => it.escape_ascii().fmt(f),
            Self::Uuid(it) => {
                let hex = format!("{it:032x}");
                let groups = [0..8, 8..12, 12..16, 16..20, 20..32].map(|digits| &hex[digits]);
                groups.join("-").fmt(f)
            }
            Self::Date(it) => it.fmt(f),
            Self::Time(it) => it.fmt(f),
            Self::DateTime(it) => it.fmt(f),
            Self::Interval(it) => it.fmt(f),
        }
    }
}
