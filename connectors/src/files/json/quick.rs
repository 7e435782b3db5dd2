//! A JSON deserializer for values that are in good order.
//!
//! It tracks no position and builds no error: whatever is malformed or unusual, it declines, and the value
//! is read again by `serde_json`. What it accepts, it shows to a visitor exactly as `serde_json` would. That
//! makes it faster, and lets it check a number where it reads it rather than in a pass before.

use std::borrow::Cow;

use serde::de::value::{CowStrDeserializer, MapAccessDeserializer};
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, Visitor};

use super::scan::{is_lossy_number, is_lossy_text};
use crate::json::text::{Declined, PRIVATE_NAMES, end_of_plain_text, plain_text_has_length};

/// Well below the limit of `serde_json`.
const MOST_LEVELS: u8 = 64;

/// 10⁰ to 10¹⁹, each of which is exact as an `f64`.
const POWERS_OF_TEN: [f64; 20] = [
    1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16,
    1e17, 1e18, 1e19,
];

type Result<T> = std::result::Result<T, Declined>;

/// Reads one JSON value.
pub struct QuickJson<'a> {
    text: &'a str,
    at: usize,
    depth: u8,
    /// If present, a number that fails it is declined where it might be rounded.
    float_will_do: Option<fn(&str) -> bool>,
}

enum Number<'a> {
    Unsigned(u64),
    /// The text of a short fraction such as `12.50`, and the float that is nearest to it.
    Fraction(&'a str, f64),
    /// The text of any other.
    Other(&'a str),
}

impl<'a> QuickJson<'a> {
    #[inline]
    pub fn new(text: &'a str, float_will_do: Option<fn(&str) -> bool>) -> Self {
        Self { text, at: 0, depth: 0, float_will_do }
    }

    /// Declines unless only whitespace is left.
    #[inline]
    pub fn end(&mut self) -> Result<()> {
        self.peek();
        if self.at == self.text.len() { Ok(()) } else { Err(Declined) }
    }

    /// Declines the whole value, even if the caller drops the error, as a lenient field does.
    #[cold]
    fn decline(&mut self) -> Declined {
        self.at = self.text.len() + 1;
        Declined
    }

    #[inline(always)]
    fn unless_lossy(&mut self, text: Cow<'a, str>) -> Result<Cow<'a, str>> {
        let is_lossy = self.float_will_do.is_some() && is_lossy_text(&text);
        if is_lossy { Err(self.decline()) } else { Ok(text) }
    }

    /// The next byte, or 0 at the end.
    #[inline(always)]
    fn byte(&self) -> u8 {
        self.text.as_bytes().get(self.at).copied().unwrap_or(0)
    }

    /// The next byte after any whitespace.
    #[inline(always)]
    fn peek(&mut self) -> u8 {
        while matches!(self.byte(), b' ' | b'\t' | b'\r' | b'\n') {
            self.at += 1;
        }
        self.byte()
    }

    /// Takes `byte`, which may follow whitespace.
    #[inline(always)]
    fn expect(&mut self, byte: u8) -> Result<()> {
        if self.byte() != byte && self.peek() != byte {
            return Err(Declined);
        }
        self.at += 1;
        Ok(())
    }

    #[inline(always)]
    fn word<const N: usize>(&mut self, word: &[u8; N]) -> Result<()> {
        let rest = self.text.as_bytes().get(self.at..).unwrap_or_default();
        self.at += N;
        if rest.first_chunk() == Some(word) { Ok(()) } else { Err(self.decline()) }
    }

    #[inline(always)]
    fn string(&mut self) -> Result<Cow<'a, str>> {
        self.expect(b'"')?;
        let start = self.at;
        self.at = end_of_plain_text(self.text.as_bytes(), start);
        if self.byte() != b'"' {
            return self.escaped_string(start).map(Cow::Owned);
        }
        self.at += 1;
        self.text.get(start..self.at - 1).map(Cow::Borrowed).ok_or(Declined)
    }

    /// A string that is likely to have this `length`.
    #[inline(always)]
    fn string_of_length(&mut self, length: usize) -> Result<Cow<'a, str>> {
        let (bytes, start) = (self.text.as_bytes(), self.at + 1);
        if self.byte() == b'"'
            && plain_text_has_length(bytes, start, length)
            && bytes[start + length] == b'"'
        {
            self.at = start + length + 1;
            return self.text.get(start..start + length).map(Cow::Borrowed).ok_or(Declined);
        }
        self.string()
    }

    /// Finds the end of a string that has escapes, and leaves their meaning to `serde_json`.
    #[inline(never)]
    fn escaped_string(&mut self, start: usize) -> Result<String> {
        while self.byte() == b'\\' {
            self.at = end_of_plain_text(self.text.as_bytes(), self.at + 2);
        }
        self.at += 1;
        let quoted = self.text.get(start - 1..self.at).ok_or(Declined)?;
        serde_json::from_str(quoted).map_err(|_| self.decline())
    }

    /// Takes one digit or more, and appends them to the digits of `value`, which wraps around.
    #[inline(always)]
    fn digits(&mut self, mut value: u64) -> Result<u64> {
        let start = self.at;
        while let digit @ 0..=9 = self.byte().wrapping_sub(b'0') {
            value = value.wrapping_mul(10).wrapping_add(digit.into());
            self.at += 1;
        }
        if self.at > start { Ok(value) } else { Err(self.decline()) }
    }

    #[inline(always)]
    fn number(&mut self) -> Result<Number<'a>> {
        let is_negative = self.peek() == b'-';
        let start = self.at;
        self.at += usize::from(is_negative);
        let (first, from) = (self.byte(), self.at);
        let whole = self.digits(0)?;
        let length = self.at - from;
        if first == b'0' && length > 1 {
            return Err(self.decline());
        }
        // No number of 19 digits overflows.
        if !is_negative && length <= 19 && !matches!(self.byte(), b'.' | b'e' | b'E') {
            return Ok(Number::Unsigned(whole));
        }
        self.rest_of_number(start, whole)
    }

    /// Takes any fraction and exponent of the number at `start`, which so far amounts to `whole`.
    #[inline]
    #[allow(clippy::cast_precision_loss, reason = "the digits fit")]
    fn rest_of_number(&mut self, start: usize, whole: u64) -> Result<Number<'a>> {
        let (point, mut digits) = (self.at, u64::MAX);
        if self.byte() == b'.' {
            self.at += 1;
            digits = self.digits(whole)?;
        }
        if matches!(self.byte(), b'e' | b'E') {
            self.at += 1;
            self.at += usize::from(matches!(self.byte(), b'+' | b'-'));
            digits = self.digits(0).map(|_| u64::MAX)?;
        }
        let text = self.text.get(start..self.at).ok_or(Declined)?;
        if text.len() > POWERS_OF_TEN.len() || digits >> f64::MANTISSA_DIGITS > 0 {
            return Ok(Number::Other(text));
        }
        // Both operands are exact, so the quotient is rounded only once.
        let size = digits as f64 / POWERS_OF_TEN[self.at - point - 1];
        Ok(Number::Fraction(text, if text.starts_with('-') { -size } else { size }))
    }

    /// Shows `visitor` an integer if the number is one of 64 bits, and otherwise the float that `parse` gives
    /// for its text and, if that is known, its `f64`.
    #[inline(always)]
    fn visit_number<V: Visitor<'a>>(
        &mut self,
        visitor: V,
        parse: impl Fn(&str, Option<f64>) -> Option<f64>,
    ) -> Result<V::Value> {
        let text = match self.number()? {
            Number::Unsigned(number) => return visitor.visit_u64(number),
            Number::Fraction(text, float) => {
                return visitor.visit_f64(parse(text, Some(float)).ok_or_else(|| self.decline())?);
            }
            Number::Other(text) => text,
        };
        match (text.starts_with('-').then(|| text.parse()), text.len()) {
            // `-0` is a float.
            (Some(Ok(number @ ..0)), _) => return visitor.visit_i64(number),
            (None, 20) => {
                if let Ok(number) = text.parse() {
                    return visitor.visit_u64(number);
                }
            }
            _ => {}
        }
        let float = parse(text, None).filter(|float| float.is_finite());
        visitor.visit_f64(float.ok_or_else(|| self.decline())?)
    }

    /// The same for a visitor that has not asked for an `f64`, and so might want more digits than one has.
    #[inline(always)]
    fn visit_checked_number<V: Visitor<'a>>(&mut self, visitor: V) -> Result<V::Value> {
        let check = self.float_will_do;
        self.visit_number(visitor, |text, float| {
            float
                .or_else(|| text.parse().ok())
                .filter(|_| !check.is_some_and(|will_do| is_lossy_number(text, will_do)))
        })
    }

    /// Lets `visit` read the parts between two brackets.
    #[inline(always)]
    fn within<R>(
        &mut self,
        [open, close]: [u8; 2],
        visit: impl FnOnce(Parts<'_, 'a>) -> Result<R>,
    ) -> Result<R> {
        self.expect(open)?;
        self.depth += 1;
        if self.depth > MOST_LEVELS {
            return Err(Declined);
        }
        let value = visit(Parts { json: self, close, is_first: true, fields: &[] })?;
        self.depth -= 1;
        self.expect(close).map(|()| value)
    }
}

#[inline(always)]
fn visit_text<'a, V: Visitor<'a>>(text: Cow<'a, str>, visitor: V) -> Result<V::Value> {
    match text {
        Cow::Borrowed(text) => visitor.visit_borrowed_str(text),
        Cow::Owned(text) => visitor.visit_str(&text),
    }
}

/// Implements each `$method` of a deserializer by calling `$target`.
macro_rules! forward {
    ($target:ident: $($method:ident($($type:ty),*))*) => {$(
        #[inline(always)]
        fn $method<V: Visitor<'a>>(self, $(_: $type,)* visitor: V) -> Result<V::Value> {
            self.$target(visitor)
        }
    )*};
}

impl<'a> Deserializer<'a> for &mut QuickJson<'a> {
    type Error = Declined;

    #[inline]
    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        match self.peek() {
            b'"' => self.deserialize_str(visitor),
            b'{' => self.deserialize_map(visitor),
            b'[' => self.deserialize_seq(visitor),
            b'n' => self.deserialize_unit(visitor),
            b't' | b'f' => self.deserialize_bool(visitor),
            _ => self.visit_checked_number(visitor),
        }
    }

    forward! { visit_checked_number:
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64()
        deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64()
    }
    forward!(deserialize_str: deserialize_string() deserialize_char() deserialize_identifier());
    forward!(deserialize_seq: deserialize_tuple(usize) deserialize_tuple_struct(&'static str, usize));
    forward!(deserialize_unit: deserialize_unit_struct(&'static str));
    // Bytes that are written as a string are declined.
    forward!(deserialize_seq: deserialize_bytes() deserialize_byte_buf());

    #[inline]
    fn deserialize_f64<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        self.visit_number(visitor, |text, float| float.or_else(|| text.parse().ok()))
    }

    #[inline]
    fn deserialize_f32<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        let check = self.float_will_do;
        self.visit_number(visitor, |text, _| {
            let is_lossy = check.is_some_and(|will_do| is_lossy_number(text, will_do));
            // By way of an `f64` it would be rounded twice.
            text.parse::<f32>().ok().filter(|_| !is_lossy).map(f64::from)
        })
    }

    fn deserialize_u128<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_u128(match self.number()? {
            Number::Unsigned(number) => number.into(),
            Number::Fraction(text, _) | Number::Other(text) => {
                text.parse().map_err(|_| self.decline())?
            }
        })
    }

    fn deserialize_i128<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_i128(match self.number()? {
            Number::Unsigned(number) => number.into(),
            Number::Fraction(text, _) | Number::Other(text) => {
                text.parse().map_err(|_| self.decline())?
            }
        })
    }

    #[inline]
    fn deserialize_bool<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        let value = self.peek() == b't';
        if value { self.word(b"true") } else { self.word(b"false") }?;
        visitor.visit_bool(value)
    }

    #[inline(always)]
    fn deserialize_str<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        let text = self.string()?;
        visit_text(self.unless_lossy(text)?, visitor)
    }

    #[inline]
    fn deserialize_unit<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        self.peek();
        self.word(b"null").and_then(|()| visitor.visit_unit())
    }

    #[inline]
    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        match self.peek() {
            b'n' => self.word(b"null").and_then(|()| visitor.visit_none()),
            _ => visitor.visit_some(self),
        }
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'a>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value> {
        if name.starts_with(PRIVATE_NAMES) {
            Err(Declined)
        } else {
            visitor.visit_newtype_struct(self)
        }
    }

    #[inline]
    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        self.within(*b"[]", |parts| visitor.visit_seq(parts))
    }

    #[inline]
    fn deserialize_map<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        self.within(*b"{}", |parts| visitor.visit_map(parts))
    }

    #[inline]
    fn deserialize_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        if self.peek() == b'[' {
            self.deserialize_seq(visitor)
        } else {
            self.within(*b"{}", |parts| visitor.visit_map(Parts { fields, ..parts }))
        }
    }

    #[inline]
    fn deserialize_enum<V: Visitor<'a>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        if self.peek() == b'"' {
            return visitor.visit_enum(CowStrDeserializer::new(self.string()?));
        }
        self.within(*b"{}", |parts| visitor.visit_enum(MapAccessDeserializer::new(parts)))
    }

    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        match self.peek() {
            b'"' => self.string().map(drop),
            b'-' | b'0'..=b'9' => self.number().map(drop),
            _ => self.deserialize_any(IgnoredAny).map(drop),
        }?;
        visitor.visit_unit()
    }
}

/// The elements of an array, or the entries of an object.
struct Parts<'b, 'a> {
    json: &'b mut QuickJson<'a>,
    close: u8,
    is_first: bool,
    /// The fields of a struct that are still to come, if the object has them all and in order.
    fields: &'static [&'static str],
}

impl Parts<'_, '_> {
    /// Whether another part follows. It takes the comma before that.
    #[inline(always)]
    fn has_next(&mut self) -> Result<bool> {
        let is_first = std::mem::take(&mut self.is_first);
        if !is_first && self.json.byte() == b',' {
            self.json.at += 1;
            return Ok(true);
        }
        if self.json.peek() == self.close {
            return Ok(false);
        }
        if is_first { Ok(true) } else { self.json.expect(b',').map(|()| true) }
    }
}

impl<'a> de::SeqAccess<'a> for Parts<'_, 'a> {
    type Error = Declined;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.has_next()?.then(|| seed.deserialize(&mut *self.json)).transpose()
    }
}

impl<'a> de::MapAccess<'a> for Parts<'_, 'a> {
    type Error = Declined;

    #[inline(always)]
    fn next_key_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        if !self.has_next()? {
            return Ok(None);
        }
        let length = self.fields.split_off_first().map_or(usize::MAX, |field| field.len());
        let key = self.json.string_of_length(length)?;
        seed.deserialize(Key(self.json.unless_lossy(key)?)).map(Some)
    }

    #[inline(always)]
    fn next_value_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<S::Value> {
        self.json.expect(b':')?;
        seed.deserialize(&mut *self.json)
    }
}

/// The key of an entry. It is always a string, which may spell an integer.
struct Key<'a>(Cow<'a, str>);

impl<'a> Key<'a> {
    fn visit_integer<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        match self.0 {
            Cow::Borrowed(text) if text.bytes().all(|it| it == b'-' || it.is_ascii_digit()) => {
                let mut json = QuickJson::new(text, None);
                let value = json.visit_number(visitor, |_, _| None)?;
                json.end().map(|()| value)
            }
            _ => Err(Declined),
        }
    }

    #[allow(clippy::unused_self, reason = "it is a target of `forward!`")]
    fn decline<V: Visitor<'a>>(self, _: V) -> Result<V::Value> {
        Err(Declined)
    }
}

impl<'a> Deserializer<'a> for Key<'a> {
    type Error = Declined;

    #[inline(always)]
    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value> {
        visit_text(self.0, visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        visitor.visit_enum(CowStrDeserializer::new(self.0))
    }

    forward! { visit_integer:
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64()
        deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64()
    }
    forward! { decline:
        deserialize_bool() deserialize_f32() deserialize_f64() deserialize_u128() deserialize_i128()
        deserialize_option() deserialize_bytes() deserialize_byte_buf()
    }
    serde::forward_to_deserialize_any! {
        <W: Visitor<'a>>
        char str string unit unit_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::fmt::Debug;

    use fastrand::Rng;
    use serde::Deserialize;
    use serde::de::DeserializeOwned;
    use serde_json::Value;

    use super::*;

    #[derive(Debug, Deserialize)]
    #[allow(dead_code, reason = "values are compared by their debug text")]
    enum Choice {
        Unit,
        One(f32),
        Two(i64, bool),
        Named { a: Option<u8> },
    }

    #[derive(Debug, Deserialize)]
    #[allow(dead_code, reason = "values are compared by their debug text")]
    struct Typed {
        a: Option<f64>,
        b: Option<String>,
        #[serde(default, rename = "One")]
        choices: Vec<Choice>,
        #[serde(default, rename = "1")]
        by_number: BTreeMap<i8, char>,
    }

    const SCALARS: &str = r#"null true false 0 -0 -0.0 1 -1 255 0.1 1e3 1E-2 -1.5e+300 1e999 1e-999 16777217.0
        1.00000005960464477539063 94.52706955539223 9223372036854775807 9223372036854775808
        -9223372036854775808 -9223372036854775809 18446744073709551615 18446744073709551616
        340282366920938463463374607431768211455 "" "x" "Unit" "é" "a\"b\\" "\u00e9\n" "\ud83d\ude00" "\ud83d"
        "eight_ch" "a_text_of_more_than_sixteen_bytes" "größer_als_acht\t""#;

    fn value(random: &mut Rng, depth: u8) -> String {
        let space = random.choice(["", "", "", " ", "\t"]).unwrap();
        let keys = ["a", "b", "One", "Two", "Named", "Unit", "1", "-1", "01", "\\u0061"];
        let (kind, parts) = (random.u8(..4), 0..random.usize(..4));
        let text = match kind {
            0 if depth > 0 => {
                format!(
                    "[{}]",
                    parts.map(|_| value(random, depth - 1)).collect::<Vec<_>>().join(",")
                )
            }
            1 if depth > 0 => {
                let entry = |_| {
                    format!(
                        "\"{}\"{space}:{}",
                        random.choice(keys).unwrap(),
                        value(random, depth - 1)
                    )
                };
                format!("{{{}}}", parts.map(entry).collect::<Vec<_>>().join(","))
            }
            _ => random.choice(SCALARS.split_whitespace().collect::<Vec<_>>()).unwrap().to_owned(),
        };
        format!("{space}{text}{space}")
    }

    fn damaged(random: &mut Rng, text: &str) -> String {
        let mut characters: Vec<_> = text.chars().collect();
        let at = random.usize(..characters.len());
        let new = random.choice("\",:[]{}\\0-.e \n\0é".chars().collect::<Vec<_>>());
        characters.splice(at..at + random.usize(..2), new.filter(|_| random.bool()));
        characters.into_iter().collect()
    }

    /// Returns whether `serde_json` has accepted `text`, and whether the quick parser has.
    fn compare<T: DeserializeOwned + Debug>(text: &str) -> (bool, bool) {
        let (expected, mut json) = (serde_json::from_str::<T>(text), QuickJson::new(text, None));
        let found = T::deserialize(&mut json).ok().filter(|_| json.end().is_ok());
        if found.is_some() {
            assert_eq!(format!("{found:?}"), format!("{:?}", expected.as_ref().ok()), "{text}");
        }
        (expected.is_ok(), found.is_some())
    }

    #[test]
    fn what_it_accepts_equals_what_serde_json_reads_and_it_seldom_declines_that() {
        let types = [
            compare::<Value>,
            compare::<Typed>,
            compare::<Choice>,
            compare::<Vec<Option<f32>>>,
            compare::<(f64, u64)>,
            compare::<i128>,
            compare::<Option<u128>>,
            compare::<BTreeMap<String, i64>>,
            compare::<BTreeMap<i8, Value>>,
            compare::<IgnoredAny>,
        ];
        let (mut random, mut counts) = (Rng::with_seed(1), types.map(|_| (0, 0)));
        for _ in 0..20_000 {
            let text = value(&mut random, 3);
            for text in [damaged(&mut random, &text), text] {
                for (compare, (valid, accepted)) in types.iter().zip(&mut counts) {
                    let (is_valid, is_accepted) = compare(&text);
                    *valid += u32::from(is_valid);
                    *accepted += u32::from(is_accepted);
                }
            }
        }
        for (valid, accepted) in counts {
            assert!(valid >= 50 && 10 * accepted >= 9 * valid, "{counts:?}");
        }
    }

    #[test]
    fn a_fraction_of_any_length_is_the_nearest_float() {
        let mut random = Rng::with_seed(1);
        for _ in 0..50_000 {
            let [whole, part] = [(); 2].map(|()| random.u64(..) >> random.u8(..64));
            let text = format!(
                "{}{whole}.{part:0width$}",
                ["", "-"][random.usize(..2)],
                width = random.usize(..22)
            );
            assert_eq!([compare::<f64>(&text), compare::<f32>(&text)], [(true, true); 2]);
        }
    }

    #[test]
    fn deep_nesting_is_declined() {
        assert_eq!(compare::<Value>(&("[".repeat(100) + &"]".repeat(100))), (true, false));
        assert_eq!(compare::<IgnoredAny>(&"[".repeat(100_000)), (false, false));
    }
}
