//! The digits of a decimal number, by which two spellings of it are compared.

/// The significant digits of a numeral such as `-12.50e3`, and the power of ten that they are multiplied by.
pub fn significand(plain: &str) -> Option<(String, i64)> {
    let (mantissa, exponent) = plain.split_once(['e', 'E']).unwrap_or((plain, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let all = [whole.trim_start_matches('-'), fraction].concat();
    let digits = all.trim_end_matches('0');
    let shift =
        i64::try_from(all.len() - digits.len()).ok()? - i64::try_from(fraction.len()).ok()?;
    let exponent = i64::from(exponent.parse::<i32>().ok()?) + shift;
    Some((digits.trim_start_matches('0').to_owned(), exponent))
}
