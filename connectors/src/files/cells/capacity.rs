//! The numerals that an `f32` or a `Decimal` has no room for.
//!
//! Neither type says so. Serde casts a buffered float to `f32`, which may give infinity, and
//! `rust_decimal` rounds.

use std::any::type_name;

use super::numeral::significand;

/// A `Decimal` holds any numeral of this length, and has this many places.
const DECIMAL_DIGITS: u8 = 28;
const DECIMAL_BITS: u32 = 96;

/// A type of number that alters what it cannot hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Narrow {
    F32,
    Decimal,
}

impl Narrow {
    /// The type whose visitor is `V`, for a field that asks the cell itself.
    #[inline]
    pub fn of_visitor<V>() -> Option<Self> {
        type_name::<V>().starts_with("rust_decimal::").then_some(Self::Decimal)
    }

    /// The type that describes itself as `expected`, for a field behind serde's buffer.
    pub fn of_expected(expected: &str) -> Option<Self> {
        match expected {
            "f32" => Some(Self::F32),
            _ => expected.starts_with("a Decimal type").then_some(Self::Decimal),
        }
    }

    /// Whether it has room for a plain numeral.
    pub fn holds(self, plain: &str) -> bool {
        match self {
            Self::F32 => plain.parse().is_ok_and(f32::is_finite),
            Self::Decimal => significand(plain).is_some_and(|(digits, exponent)| {
                digits.is_empty()
                    || exponent >= -i64::from(DECIMAL_DIGITS)
                        && digits.parse().is_ok_and(|it: u128| it >> DECIMAL_BITS == 0)
            }),
        }
    }

    pub fn refusal(self) -> &'static str {
        match self {
            Self::F32 => "this is too large for the field's type",
            Self::Decimal => "a `Decimal` cannot hold all the digits of this",
        }
    }
}

/// Whether a numeral is long or has an exponent. Every [`Narrow`] type holds any other.
#[inline]
pub fn may_be_extreme(numeral: &str) -> bool {
    numeral.len() > DECIMAL_DIGITS.into() || numeral.bytes().any(|it| matches!(it, b'e' | b'E'))
}

/// Whether some [`Narrow`] type has no room for a plain numeral.
#[inline]
pub fn is_extreme(plain: &str) -> bool {
    may_be_extreme(plain) && !(Narrow::F32.holds(plain) && Narrow::Decimal.holds(plain))
}
