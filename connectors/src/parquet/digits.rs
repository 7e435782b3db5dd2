//! Decimal numbers as text, by which conversions are checked to lose nothing.

use std::fmt::{LowerExp, Write};
use std::str::FromStr;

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
        let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let unsigned = number.strip_prefix(['-', '+']).unwrap_or(number);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let all = [whole, fraction].concat();
        if all.is_empty() || !all.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let significant = all.trim_end_matches('0');
        let exponent = i64::from(exponent.parse::<i32>().ok()?)
            + i64::try_from(whole.len()).ok()?
            - i64::try_from(significant.len()).ok()?;
        Some(match significant.trim_start_matches('0') {
            "" => Self::default(),
            digits => {
                Self { is_negative: text.starts_with('-'), significand: digits.into(), exponent }
            }
        })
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
    let is_negative = unscaled.first().is_some_and(|&first| first >= 0x80);
    if unscaled.len() <= 16 {
        let start = -i128::from(is_negative);
        return decimal(unscaled.iter().fold(start, |sum, &it| sum << 8 | i128::from(it)), scale);
    }
    // The magnitude in groups of nine digits, the lowest first.
    let mut groups = vec![0_u64];
    let mut multiply_and_add = |factor: u64, mut carry: u64| {
        for group in &mut groups {
            carry += *group * factor;
            (*group, carry) = (carry % 1_000_000_000, carry / 1_000_000_000);
        }
        groups.extend((carry > 0).then_some(carry));
    };
    for &byte in unscaled {
        multiply_and_add(256, u64::from(if is_negative { !byte } else { byte }));
    }
    multiply_and_add(1, u64::from(is_negative));
    let mut text = String::from(if is_negative { "-" } else { "" });
    for (place, group) in groups.iter().rev().enumerate() {
        _ = write!(text, "{group:0width$}", width = if place == 0 { 1 } else { 9 });
    }
    with_point(text, scale)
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
