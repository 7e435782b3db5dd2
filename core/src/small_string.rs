//! Text that is cheap as a key.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;

use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The most bytes that need no allocation.
const INLINE: usize = 15;

/// Immutable text that needs no allocation up to 15 bytes, and is then hashed and compared as two
/// integers. That makes it a faster key than a `String`.
///
/// It serializes as a `String` does, so a job may change between the two and keep its state.
///
/// ```
/// # use chainfuse::prelude::*;
/// #[operator]
/// fn split(line: &str, out: &mut impl Emit<SmallString>) {
///     for word in line.split_whitespace() {
///         out.emit(word.into());
///     }
/// }
///
/// assert!(SmallString::from("stream").starts_with('s'));
/// ```
#[derive(Clone, Default, Eq, derive_more::Display, derive_more::Debug)]
#[display("{}", self.as_str())]
#[debug("{:?}", self.as_str())]
pub struct SmallString {
    /// Short text, padded with zeros, with its length in the last byte. All zeros for long text.
    inline: [u8; INLINE + 1],
    /// Text of more than 15 bytes. The two fields are not an enum, because the compiler would not
    /// keep that in registers.
    #[allow(clippy::redundant_allocation, reason = "a thin pointer")]
    long: Option<Box<Box<str>>>,
}

/// Up to 15 bytes as a little-endian number. For four bytes or more it uses overlapping loads,
/// which avoid the mispredicted branches of copying text of varied lengths.
#[inline(always)]
fn padded(text: &[u8]) -> u128 {
    let Some(last) = text.len().checked_sub(4) else {
        return text.iter().rfold(0, |number, &byte| number << 8 | u128::from(byte));
    };
    let four_at = |from: usize| {
        u64::from(u32::from_le_bytes([text[from], text[from + 1], text[from + 2], text[from + 3]]))
    };
    let quarter =
        |start: usize| four_at(start.min(last)) >> (8 * start.saturating_sub(last).min(4));
    u128::from(quarter(0) | quarter(4) << 32) | u128::from(quarter(8) | quarter(12) << 32) << 64
}

impl SmallString {
    /// The text.
    #[inline]
    #[allow(unsafe_code, reason = "docs/performance.md has the gain")]
    pub fn as_str(&self) -> &str {
        if let Some(text) = &self.long {
            return text;
        }
        let text = &self.inline[..usize::from(self.inline[INLINE])];
        // SAFETY: only `From<&str>` fills `inline`, with all the bytes of a `str` and their number.
        unsafe { str::from_utf8_unchecked(text) }
    }

    #[inline(always)]
    fn inline_bits(&self) -> u128 {
        u128::from_le_bytes(self.inline)
    }
}

impl From<&str> for SmallString {
    #[inline(always)]
    fn from(text: &str) -> Self {
        let (bits, long) = if text.len() <= INLINE {
            (padded(text.as_bytes()) | (text.len() as u128) << (8 * INLINE), None)
        } else {
            (0, Some(Box::new(text.into())))
        };
        Self { inline: bits.to_le_bytes(), long }
    }
}

impl PartialEq for SmallString {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        self.inline_bits() == other.inline_bits() && self.long == other.long
    }
}

impl From<String> for SmallString {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl From<SmallString> for String {
    fn from(text: SmallString) -> Self {
        text.as_str().into()
    }
}

impl Deref for SmallString {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        self.as_str()
    }
}

impl AsRef<str> for SmallString {
    fn as_ref(&self) -> &str {
        self
    }
}

impl Hash for SmallString {
    #[inline(always)]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        match &self.long {
            None => hasher.write_u128(self.inline_bits()),
            Some(text) => text.hash(hasher),
        }
    }
}

impl PartialEq<str> for SmallString {
    fn eq(&self, other: &str) -> bool {
        self.as_str() == other
    }
}

impl PartialEq<&str> for SmallString {
    fn eq(&self, other: &&str) -> bool {
        self.as_str() == *other
    }
}

impl PartialOrd for SmallString {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for SmallString {
    fn cmp(&self, other: &Self) -> Ordering {
        self.as_str().cmp(other)
    }
}

impl Serialize for SmallString {
    #[inline(always)]
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}

impl<'de> Deserialize<'de> for SmallString {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Text;

        impl Visitor<'_> for Text {
            type Value = SmallString;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<SmallString, E> {
                Ok(text.into())
            }
        }

        deserializer.deserialize_str(Text)
    }
}
