//! Detects numbers that an `f32` or a `Decimal` cannot hold.
//!
//! Neither type reports that itself. Serde casts a buffered float to `f32`, which may give
//! infinity, and `rust_decimal` rounds.

use std::any::type_name;

use crate::significand::significand;

/// A `Decimal` holds any numeral of this length, and has at most this many decimal places.
const DECIMAL_DIGITS: u8 = 28;
const DECIMAL_BITS: u32 = 96;

/// A numeric type that silently alters a number which it cannot hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LossyType {
    F32,
    Decimal,
}

impl LossyType {
    /// Recognizes the type by its visitor `V`. This works for a field that is deserialized straight
    /// from its cell.
    #[inline]
    pub fn of_visitor<V>() -> Option<Self> {
        type_name::<V>().starts_with("rust_decimal::").then_some(Self::Decimal)
    }

    /// Recognizes the type by what it says it expects. This works for a field behind serde's
    /// buffer.
    pub fn of_expected(expected: &str) -> Option<Self> {
        match expected {
            "f32" => Some(Self::F32),
            _ => expected.starts_with("a Decimal type").then_some(Self::Decimal),
        }
    }

    /// Whether this type holds the numeral `plain` without overflow or, for a `Decimal`, rounding.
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

/// A quick filter: whether `numeral` is long or has an exponent. Every [`LossyType`] type holds any
/// other numeral.
#[inline]
pub fn may_be_extreme(numeral: &str) -> bool {
    numeral.len() > DECIMAL_DIGITS.into() || numeral.bytes().any(|it| matches!(it, b'e' | b'E'))
}

/// Whether some [`LossyType`] type cannot hold the numeral `plain`.
#[inline]
pub fn is_extreme(plain: &str) -> bool {
    may_be_extreme(plain) && !(LossyType::F32.holds(plain) && LossyType::Decimal.holds(plain))
}
