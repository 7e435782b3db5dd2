//! What the quick reader and the quick writer of JSON share.

use std::fmt::Display;

use serde::{de, ser};
use wide::u8x16;

/// How the names start by which a type such as `RawValue` speaks to `serde_json` in private.
pub const PRIVATE_NAMES: &str = "$serde_json";

/// The value is left to `serde_json`, which either can deal with it or says why not.
#[derive(Debug, thiserror::Error)]
#[error("the value needs more care")]
pub struct Declined;

impl de::Error for Declined {
    fn custom<T: Display>(_: T) -> Self {
        Self
    }
}

impl ser::Error for Declined {
    fn custom<T: Display>(_: T) -> Self {
        Self
    }
}

/// A bit for each quote, backslash or control character among the 16 bytes from `at` on.
#[inline(always)]
fn specials(bytes: &[u8], at: usize) -> Option<u32> {
    let block = u8x16::from_array(*bytes.get(at..)?.first_chunk()?);
    let is = |byte| block.simd_eq(u8x16::splat(byte));
    let is_control = block.min(u8x16::splat(b' ' - 1)).simd_eq(block);
    Some((is(b'"') | is(b'\\') | is_control).to_bitmask())
}

/// The index of the first quote, backslash or control character from `start` on, or else the end.
#[inline(always)]
pub fn end_of_plain_text(bytes: &[u8], start: usize) -> usize {
    let mut at = start;
    while let Some(found) = specials(bytes, at) {
        if found != 0 {
            return at + found.trailing_zeros() as usize;
        }
        at += 16;
    }
    // The last block overlaps the one before it.
    let last = bytes.len().saturating_sub(16);
    if let Some(found) = specials(bytes, last).filter(|_| at < bytes.len()) {
        return bytes.len().min(at + (found >> (at - last)).trailing_zeros() as usize);
    }
    while bytes.get(at).is_some_and(|byte| !matches!(byte, b'"' | b'\\' | ..b' ')) {
        at += 1;
    }
    at
}

/// Whether the plain text from `start` on is known to have just this `length`.
///
/// The processor runs ahead on a guess that is checked like this, but has to wait for an end that is searched for.
#[inline(always)]
pub fn plain_text_has_length(bytes: &[u8], start: usize, length: usize) -> bool {
    length < 16 && specials(bytes, start).is_some_and(|found| found << (31 - length) == 1 << 31)
}
