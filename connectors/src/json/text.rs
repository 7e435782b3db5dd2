//! What the quick reader and the quick writer of JSON share.

use std::fmt::Display;

use serde::{de, ser};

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

/// The index of the first quote, backslash or control character from `start` on, or else the end.
#[inline(always)]
pub fn end_of_plain_text(bytes: &[u8], start: usize) -> usize {
    const ONES: u64 = u64::MAX / 0xff;
    // A borrow may also flag bytes above a match, but never one below the first.
    let below = |word: u64, byte: u8| word.wrapping_sub(ONES * u64::from(byte)) & !word;
    let equal = |word: u64, byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
    let mut at = start;
    while let Some(&word) = bytes.get(at..).and_then(<[u8]>::first_chunk) {
        let word = u64::from_le_bytes(word);
        let found = (equal(word, b'"') | equal(word, b'\\') | below(word, b' ')) & ONES << 7;
        if found != 0 {
            return at + found.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    while bytes.get(at).is_some_and(|byte| !matches!(byte, b'"' | b'\\' | ..b' ')) {
        at += 1;
    }
    at
}
