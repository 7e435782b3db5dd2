//! Decimal numbers as text, by which conversions are checked to lose nothing.

use std::fmt::{LowerExp, Write};
use std::str::FromStr;

use num_bigint::BigInt;

use crate::significand::significand;

/// The most bytes of a decimal. Spelling out a longer one would take quadratic time.
pub const DECIMAL_BYTES: usize = 1024;

/// The number `significand × 10^exponent`. Equal numbers have equal fields.
#[derive(Debug, Default, PartialEq)]
pub struct Digits {
    is_negative: bool,
    /// Without zeros at either end.
    significand: String,
    exponent: i64,
}

impl Digits {
    /// Takes such forms as `-12`, `0.50` and `1e-7`.
    pub fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let mantissa = unsigned.split(['e', 'E']).next()?.replacen('.', "", 1);
        if mantissa.is_empty() || !mantissa.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let (significand, exponent) = significand(unsigned)?;
        let digits = Self { is_negative: text.starts_with('-'), significand, exponent };
        Some(if digits.significand.is_empty() { Self::default() } else { digits })
    }

    /// The number times `10^scale`, if that is whole and fits.
    pub fn scaled<N: FromStr>(&self, scale: i32) -> Option<N> {
        if self.significand.is_empty() {
            return "0".parse().ok();
        }
        let zeros = usize::try_from(self.exponent + i64::from(scale)).ok().filter(|&it| it < 40)?;
        let sign = if self.is_negative { "-" } else { "" };
        format!("{sign}{}{}", self.significand, "0".repeat(zeros)).parse().ok()
    }

    /// Whether `float` gives these digits back, as the float nearest to 0.1 does.
    pub fn survives_as(&self, float: impl LowerExp) -> bool {
        let places = self.significand.len().saturating_sub(1).min(800);
        let is_same = |text: String| Self::parse(&text).as_ref() == Some(self);
        is_same(format!("{float:e}")) || is_same(format!("{float:.places$e}"))
    }
}

/// The text of `unscaled / 10^scale`, with all its places.
pub fn decimal(unscaled: i128, scale: i32) -> String {
    with_point(unscaled.to_string(), scale)
}

/// Likewise for a big-endian number in two's complement, of any length.
pub fn long_decimal(unscaled: &[u8], scale: i32) -> String {
    if unscaled.len() <= 16 {
        let start = -i128::from(unscaled.first().is_some_and(|&first| first >= 0x80));
        return decimal(unscaled.iter().fold(start, |sum, &it| sum << 8 | i128::from(it)), scale);
    }
    with_point(BigInt::from_signed_bytes_be(unscaled).to_string(), scale)
}

fn with_point(mut integer: String, scale: i32) -> String {
    match usize::try_from(scale) {
        Ok(0) => {}
        Ok(scale @ ..=1000) => {
            let first = usize::from(integer.starts_with('-'));
            let missing = (first + scale + 1).saturating_sub(integer.len());
            integer.insert_str(first, &"0".repeat(missing));
            integer.insert(integer.len() - scale, '.');
        }
        _ => _ = write!(integer, "e{}", -i64::from(scale)),
    }
    integer
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_decimals_agree_with_short_ones() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let (number, scale) = (random.i128(..) >> random.u32(..128), random.i32(0..45));
            let long = [[if number < 0 { 0xFF } else { 0 }; 16], number.to_be_bytes()].concat();
            let text = decimal(number, scale);
            assert_eq!(long_decimal(&long, scale), text);
            assert_eq!(long_decimal(&long[16..], scale), text);
            assert_eq!(Digits::parse(&text).unwrap().scaled(scale), Some(number));
        }
        assert_eq!(decimal(-5, 3), "-0.005");
    }
}
