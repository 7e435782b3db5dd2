//! Quick scans of JSON text before it is parsed: where a value ends, how deep it nests, and which
//! numbers need care.

use std::borrow::Cow;

use crate::files::cells::is_extreme;
use crate::lines::BYTE_ORDER_MARK;

/// How Python and others write the floats that JSON lacks.
const NON_FINITE: [&[u8]; 2] = [b"NaN", b"Infinity"];

/// No shorter number without an exponent loses anything in a float.
const SHORTEST_PLAIN: usize = 16;

/// Follows quotes and brackets, to find where one value ends.
#[derive(Default)]
pub struct ValueScanner {
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
}

impl ValueScanner {
    /// Scans the next `bytes`, and returns how many of them belong to the value if it ends among
    /// them.
    pub fn end_in(&mut self, bytes: &[u8]) -> Option<usize> {
        for (index, &byte) in bytes.iter().enumerate() {
            let is_syntax = self.pass(byte);
            match byte {
                b'{' | b'[' if is_syntax => self.depth += 1,
                b'}' | b']' if is_syntax && self.depth > 0 => self.depth -= 1,
                b',' | b']' | b' ' | b'\t' | b'\r' | b'\n' if is_syntax && self.depth == 0 => {
                    return Some(index);
                }
                _ => {}
            }
            if self.depth == 0 && !self.is_in_string && matches!(byte, b'}' | b']' | b'"') {
                return Some(index + 1);
            }
        }
        None
    }

    /// Whether a bracket or a quote is still to be closed.
    pub fn is_open(&self) -> bool {
        self.depth > 0 || self.is_in_string
    }

    /// Tracks quotes and escapes, and returns whether `byte` is outside any string.
    fn pass(&mut self, byte: u8) -> bool {
        let was_escaped = std::mem::take(&mut self.is_escaped);
        match byte {
            b'"' if !was_escaped => self.is_in_string = !self.is_in_string,
            b'\\' if !was_escaped => self.is_escaped = self.is_in_string,
            _ => return !self.is_in_string,
        }
        false
    }
}

/// Where `text` first nests more than `levels` deep.
pub fn deeper_than(levels: usize, text: &[u8]) -> Option<usize> {
    let mut scanner = ValueScanner::default();
    text.chunks(1).position(|byte| {
        scanner.end_in(byte);
        scanner.depth > levels
    })
}

/// `text` without leading whitespace and without a byte-order mark.
pub fn trim_start(text: &[u8]) -> &[u8] {
    let text = text.trim_ascii_start();
    text.strip_prefix(BYTE_ORDER_MARK).map_or(text, <[u8]>::trim_ascii_start)
}

/// `text` with a number of the same length in place of each `NaN` and `Infinity`.
pub fn with_finite_numbers(text: &[u8]) -> Cow<'_, [u8]> {
    let (mut finite, mut strings) = (Cow::Borrowed(text), ValueScanner::default());
    for (index, &byte) in text.iter().enumerate() {
        let starts_word = strings.pass(byte)
            && matches!(byte, b'N' | b'I')
            && !text[..index].last().is_some_and(u8::is_ascii_alphanumeric);
        if let Some(word) =
            NON_FINITE.iter().find(|it| starts_word && text[index..].starts_with(it))
        {
            finite.to_mut()[index..][..word.len()].fill(b'1');
        }
    }
    finite
}

/// Whether `serde_json` might alter a number in `text`: one that is not a 64-bit integer and fails
/// `float_will_do`, or a quoted one that a decimal may round. It may err towards `true`.
#[inline]
pub fn has_lossy_number(text: &str, float_will_do: fn(&str) -> bool) -> bool {
    let bytes = text.as_bytes();
    // Probing at steps of this length misses no such number.
    let length = if has_exponent(bytes) { "1e39".len() } else { SHORTEST_PLAIN };
    let is_part = |byte: &&u8| is_in_numbers(**byte);
    let is_lossy = |before: &[u8], number: &str, after: &[u8]| match before.trim_ascii_end() {
        [] | [.., b':' | b',' | b'['] => is_lossy_number(number, float_will_do),
        [.., b'"'] => after.starts_with(b"\"") && is_lossy_text(number),
        _ => false,
    };
    let mut index = 0;
    while let Some(rest) = bytes.get(index..) {
        let end = index + rest.iter().take_while(is_part).count();
        if end > index {
            let start = index - bytes[..index].iter().rev().take_while(is_part).count();
            if end - start >= length && is_lossy(&bytes[..start], &text[start..end], &bytes[end..])
            {
                return true;
            }
        }
        index = end + length;
    }
    false
}

/// Whether a type may lose digits of `number` if it is given a float.
#[inline]
pub fn is_lossy_number(number: &str, float_will_do: fn(&str) -> bool) -> bool {
    (number.len() >= SHORTEST_PLAIN || number.bytes().any(|it| it | 0x20 == b'e'))
        && !float_will_do(number)
        && number.parse::<i64>().is_err()
        && number.parse::<u64>().is_err()
}

/// Whether the content of a string is a number that a decimal may round.
#[inline]
pub fn is_lossy_text(text: &str) -> bool {
    text.bytes().all(is_in_numbers) && is_extreme(text) && text.parse::<f64>().is_ok()
}

#[inline]
fn is_in_numbers(byte: u8) -> bool {
    matches!(byte, b'0'..=b'9' | b'.' | b'-' | b'+' | b'e' | b'E')
}

/// Whether an `e` follows a digit and comes before a digit or a sign. It has no branch, so that it
/// is compiled to vector instructions.
#[inline]
#[allow(clippy::needless_bitwise_bool, reason = "`&&` would branch")]
fn has_exponent(text: &[u8]) -> bool {
    let from = |start| text.get(start..).unwrap_or_default();
    text.iter().zip(from(1)).zip(from(2)).fold(false, |found, ((before, letter), after)| {
        found | before.is_ascii_digit() & (letter | 0x20 == b'e') & (b'+'..=b'9').contains(after)
    })
}
