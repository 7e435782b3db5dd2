//! Parses numbers as people write them: with a decimal comma, or with their digits in groups.
//!
//! A *numeral* is the text of a number. A *plain* one is in the form that Rust parses.

use std::iter::repeat_n;

use crate::significand::significand;

/// An `f64` keeps any number that has at most this many significant digits.
const SAFE_DIGITS: usize = 15;

/// No float needs more digits than this, so a numeral that has more was not written from one.
const FLOAT_DIGITS: usize = 17;

/// The digits of the largest integer that serde has.
const INTEGER_DIGITS: usize = 39;

const GROUP_MARKS: [char; 8] = [',', '.', '\'', '’', ' ', '\u{a0}', '\u{202f}', '\u{2009}'];

/// How the numbers of a file are written, as far as that is known.
#[derive(Debug, Clone, Copy, Default)]
pub struct Notation {
    /// The decimal mark. If it is `None`, each numeral has to show which of `.` and `,` it uses.
    pub decimal_mark: Option<char>,
    /// Whether digits may be grouped, so that `1,234` is an integer, or `1.234` if the decimal mark
    /// is a comma.
    pub has_groups: bool,
    /// Whether `1.234` is refused as ambiguous when neither option above is set. `1,234` always is.
    pub doubts_point: bool,
}

/// What the numerals of a file have shown of its decimal mark, when no option sets that.
#[derive(Debug, Clone, Copy, Default)]
pub struct MarkEvidence {
    /// A numeral such as `12,5` has been read.
    pub has_decimal_comma: bool,
    /// A numeral such as `1.234`, whose point might group digits, has been read as a fraction.
    pub has_doubtful_point: bool,
}

impl MarkEvidence {
    #[inline]
    pub fn and(self, other: Self) -> Self {
        Self {
            has_decimal_comma: self.has_decimal_comma | other.has_decimal_comma,
            has_doubtful_point: self.has_doubtful_point | other.has_doubtful_point,
        }
    }
}

/// A number in the form that Rust parses.
#[derive(Debug)]
pub struct Numeral {
    pub plain: String,
    pub marks: MarkEvidence,
}

/// Why a text cannot be read as a number.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NumeralError {
    NoNumber,
    /// The text is a number whose value depends on the notation.
    Ambiguous,
    /// The text is a number only with the other decimal mark.
    OtherMark,
}

impl Notation {
    pub const POINT: Self =
        Self { decimal_mark: Some('.'), has_groups: false, doubts_point: false };

    #[inline]
    pub fn takes_point(self) -> bool {
        self.decimal_mark != Some(',')
    }

    pub fn read(self, text: &str) -> Result<Numeral, NumeralError> {
        let (is_negative, unsigned) = split_sign(text.trim());
        let sign = if is_negative { "-" } else { "" };
        let (digits, exponent) =
            unsigned.split_at(unsigned.find(['e', 'E']).unwrap_or(unsigned.len()));
        if !exponent.is_empty() && exponent[1..].parse::<i32>().is_err() {
            return Err(NumeralError::NoNumber);
        }
        let (by_point, by_comma) = (ungrouped(digits, '.'), ungrouped(digits, ','));
        let has_two_values = by_point.is_some() && by_comma.is_some() && by_point != by_comma;
        let mark = self.decimal_mark.or(self.has_groups.then_some('.'));
        let group_mark = if self.takes_point() { ',' } else { '.' };
        let is_doubted = digits.contains(group_mark) || self.doubts_point && mark.is_none();
        if has_two_values && is_doubted && !self.has_groups {
            return Err(NumeralError::Ambiguous);
        }
        let marks = MarkEvidence {
            has_decimal_comma: mark.is_none() && by_point.is_none(),
            has_doubtful_point: mark.is_none() && has_two_values,
        };
        let digits = match (mark, by_point, by_comma) {
            (_, None, None) => return Err(NumeralError::NoNumber),
            (None | Some('.'), Some(digits), _) | (None | Some(','), _, Some(digits)) => digits,
            _ => return Err(NumeralError::OtherMark),
        };
        Ok(Numeral { plain: format!("{sign}{digits}{exponent}"), marks })
    }
}

/// Whether `text` is negative, and what follows its sign.
#[inline]
pub fn split_sign(text: &str) -> (bool, &str) {
    match text.strip_prefix(['-', '−']) {
        Some(unsigned) => (true, unsigned),
        None => (false, text.strip_prefix('+').unwrap_or(text)),
    }
}

/// `digits` with a point for its `decimal_mark`, and without group separators. `None` if it is no
/// number with that mark.
fn ungrouped(digits: &str, decimal_mark: char) -> Option<String> {
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let (whole, fraction) = digits.split_once(decimal_mark).unwrap_or((digits, ""));
    let mut plain = whole.to_owned();
    if let Some(mark) = whole.chars().find(|it| GROUP_MARKS.contains(it)) {
        let lengths: Vec<_> = whole.split(mark).map(str::len).collect();
        // Indian numbers have pairs before their last three digits.
        let is_group = |&length: &usize| length == 3 || length == 2 && mark == ',';
        let [1..=3, ref middle @ .., 3] = lengths[..] else { return None };
        if whole.starts_with('0') || !middle.iter().all(is_group) {
            return None;
        }
        plain.retain(|it| it != mark);
    }
    let is_number = is_digits(&plain) && is_digits(fraction) && plain.len() + fraction.len() > 0;
    is_number.then(|| if fraction.is_empty() { plain } else { format!("{plain}.{fraction}") })
}

impl Numeral {
    /// The digits of the number if it is whole, as `7.0` and `1e3` are.
    pub fn whole(&self) -> Option<String> {
        let (digits, exponent) = significand(&self.plain)?;
        if digits.is_empty() {
            return Some("0".to_owned());
        }
        let zeros = usize::try_from(exponent).ok().filter(|&zeros| zeros <= INTEGER_DIGITS)?;
        let sign = self.plain.starts_with('-').then_some('-');
        Some(sign.into_iter().chain(digits.chars()).chain(repeat_n('0', zeros)).collect())
    }
}

/// Whether a plain numeral has so few digits that any float keeps them.
#[inline]
pub fn is_short(plain: &str) -> bool {
    plain.len() <= SAFE_DIGITS + 1 && plain.contains('.') || digit_count(plain) <= SAFE_DIGITS
}

/// Whether a plain numeral may have been written from a float.
#[inline]
pub fn may_be_float(plain: &str) -> bool {
    let is_padded = || significand(plain).is_some_and(|(digits, _)| digits.len() <= FLOAT_DIGITS);
    digit_count(plain) <= FLOAT_DIGITS || is_padded()
}

/// The digits of a plain numeral, without leading zeros but with trailing zeros and any exponent's
/// digits.
fn digit_count(plain: &str) -> usize {
    plain.trim_start_matches(['-', '0', '.']).bytes().filter(u8::is_ascii_digit).count()
}

/// Whether the float nearest to a plain numeral is written with the same significant digits.
pub fn fits_a_float(plain: &str) -> bool {
    let comes_back = |float: f64| {
        let mut buffer = ryu::Buffer::new();
        let written = buffer.format(float);
        written == plain || significand(written) == significand(plain)
    };
    is_short(plain) || plain.parse().is_ok_and(comes_back)
}

/// Whether a numeral with a point may as well have its digits in groups, as `1.234` may.
#[inline]
pub fn has_doubtful_point(text: &str) -> bool {
    let is_thousands = |whole: &[u8]| matches!(whole, [b'1'..=b'9', rest @ ..] if rest.len() < 3);
    matches!(split_sign(text).1.as_bytes(), [whole @ .., b'.', _, _, b'0'..=b'9'] if is_thousands(whole))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Writes a number in each notation, and reads it with the options for it and with none.
    #[test]
    fn a_numeral_has_its_value_or_is_refused() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let whole = (random.u64(..1 << 40) >> random.u32(..40)).to_string();
            let fraction: String = (0..random.usize(..5)).map(|_| random.digit(10)).collect();
            let (mark, group) = random
                .choice([('.', ""), ('.', ","), ('.', "'"), (',', ""), (',', "."), (',', " ")])
                .unwrap();
            let groups: Vec<_> = whole.as_bytes().rchunks(3).rev().collect();
            let mut text = String::from_utf8(groups.join(group.as_bytes())).unwrap();
            let mut plain = whole.clone();
            if !fraction.is_empty() {
                (text, plain) = (format!("{text}{mark}{fraction}"), format!("{whole}.{fraction}"));
            }

            let told = Notation { decimal_mark: Some(mark), has_groups: true, doubts_point: true };
            assert_eq!(told.read(&text).unwrap().plain, plain, "{text}");
            match Notation::default().read(&text) {
                Ok(read) => {
                    assert_eq!(
                        read.marks.has_doubtful_point,
                        has_doubtful_point(&text) && text == read.plain,
                        "{text}"
                    );
                    assert!(read.plain == plain || read.marks.has_doubtful_point, "{text}");
                }
                Err(cause) => {
                    assert_eq!(cause, NumeralError::Ambiguous, "{text}");
                    assert!(has_doubtful_point(&text.replace(',', ".")), "{text}");
                }
            }
        }
    }
}
