//! From bytes to values. No input makes it panic.

use std::collections::HashSet;

use serde::Serialize;
use serde::de::value::{BorrowedStrDeserializer, MapAccessDeserializer};
use serde::de::{self, Deserialize, DeserializeSeed, Error as _, IgnoredAny, Visitor};

use super::{Encoder, Error, MOST_LEVELS, tag, too_deep};

/// Reads the values that one [`Encoder`] wrote.
#[derive(Debug)]
pub struct Decoder<'de> {
    bytes: &'de [u8],
    names: Vec<&'de str>,
    levels: u16,
    /// The field names of the current value that went to a type which did not say what it expects.
    unasked: Vec<&'de str>,
}

impl<'de> Decoder<'de> {
    /// Starts at the first value of `bytes`.
    pub fn new(bytes: &'de [u8]) -> Self {
        Self { bytes, names: Vec::new(), levels: 0, unasked: Vec::new() }
    }

    /// Whether every value has been read.
    pub fn is_at_end(&self) -> bool {
        self.bytes.is_empty()
    }

    /// Reads the next value.
    #[inline]
    pub fn read<T: Deserialize<'de>>(&mut self) -> Result<T, Error> {
        self.unasked.clear();
        T::deserialize(self)
    }

    /// Fails if `value`, which has just been read, lacks a field that was stored.
    ///
    /// Inside a `flatten` or a tagged enum, serde drops unknown fields, and no shape shows them.
    pub fn check_kept(&self, value: &impl Serialize) -> Result<(), Error> {
        if self.unasked.is_empty() {
            return Ok(());
        }
        let mut encoder = Encoder::default();
        encoder.write(value)?;
        let bytes = encoder.into_bytes();
        let mut again = Decoder::new(&bytes);
        again.read::<IgnoredAny>()?;
        let kept: HashSet<_> = again.unasked.into_iter().collect();
        match self.unasked.iter().find(|name| !kept.contains(*name)) {
            Some(name) => Err(Error::custom(format_args!("the field `{name}` is gone"))),
            None => Ok(()),
        }
    }

    #[inline]
    fn take(&mut self, count: usize) -> Result<&'de [u8], Error> {
        self.bytes.split_off(..count).ok_or_else(malformed)
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Result<[u8; N], Error> {
        self.take(N)?.try_into().map_err(|_| malformed())
    }

    #[inline]
    fn tag(&mut self) -> Result<u8, Error> {
        self.array().map(|[tag]| tag)
    }

    #[inline]
    fn skips(&mut self, tag: u8) -> bool {
        self.bytes.first() == Some(&tag) && self.bytes.split_off_first().is_some()
    }

    #[inline]
    fn wide(&mut self, extra_bytes: u8) -> Result<u64, Error> {
        let word = self.bytes.first_chunk().copied().map(u64::from_le_bytes);
        let bytes = self.take(usize::from(extra_bytes) + 1)?;
        // Anywhere but at the very end, one load spares a loop of varying length.
        if let Some(word) = word {
            return Ok(word & u64::MAX >> (56 - 8 * extra_bytes));
        }
        Ok(bytes.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    #[inline]
    fn count(&mut self) -> Result<usize, Error> {
        let count = match self.tag()? {
            small @ ..tag::UNSIGNED => small.into(),
            wide @ tag::UNSIGNED..tag::NEGATIVE => self.wide(wide - tag::UNSIGNED)?,
            _ => return Err(malformed()),
        };
        count.try_into().map_err(|_| malformed())
    }

    #[inline]
    fn counted(&mut self) -> Result<&'de [u8], Error> {
        let count = self.count()?;
        self.take(count)
    }

    #[inline]
    fn text(&mut self) -> Result<&'de str, Error> {
        str::from_utf8(self.counted()?).map_err(|_| malformed())
    }

    #[inline]
    fn name(&mut self) -> Result<&'de str, Error> {
        if self.skips(tag::TEXT) {
            let name = self.text()?;
            self.names.push(name);
            return Ok(name);
        }
        let place = self.count()?;
        self.names.get(place).copied().ok_or_else(malformed)
    }

    /// Notes the next value as a field name, if it is text.
    fn note_key(&mut self) -> Result<(), Error> {
        let before = self.bytes;
        if self.skips(tag::TEXT) {
            let name = self.text()?;
            self.unasked.push(name);
        }
        self.bytes = before;
        Ok(())
    }

    /// Lets `visit` read the inside of the compound that `tag` opened.
    #[inline]
    fn inside<T>(
        &mut self,
        tag: u8,
        asked: bool,
        visit: impl FnOnce(Inside<'_, 'de>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.levels += 1;
        if self.levels > MOST_LEVELS {
            return Err(too_deep());
        }
        let value = visit(Inside { decoder: self, tag, asked, has_name: tag == tag::VARIANT })?;
        self.levels -= 1;
        if matches!(tag, tag::SOME | tag::VARIANT) || self.skips(tag::END) {
            Ok(value)
        } else {
            Err(Error::custom("more elements are stored than the type has"))
        }
    }

    /// `asked` says whether the visitor named the kind of value that it expects.
    #[inline]
    fn visit<V: Visitor<'de>>(&mut self, visitor: V, asked: bool) -> Result<V::Value, Error> {
        match self.tag()? {
            small @ ..tag::UNSIGNED => visitor.visit_u64(small.into()),
            wide @ tag::UNSIGNED..tag::NEGATIVE => {
                visitor.visit_u64(self.wide(wide - tag::UNSIGNED)?)
            }
            wide @ tag::NEGATIVE..tag::U128 => {
                visitor.visit_i64(!self.wide(wide - tag::NEGATIVE)?.cast_signed())
            }
            tag::U128 => visitor.visit_u128(u128::from_le_bytes(self.array()?)),
            tag::I128 => visitor.visit_i128(i128::from_le_bytes(self.array()?)),
            tag::F32 => visitor.visit_f32(f32::from_le_bytes(self.array()?)),
            tag::F64 => visitor.visit_f64(f64::from_le_bytes(self.array()?)),
            tag @ (tag::FALSE | tag::TRUE) => visitor.visit_bool(tag == tag::TRUE),
            tag::UNIT => visitor.visit_unit(),
            tag::NONE => visitor.visit_none(),
            tag::TEXT => visitor.visit_borrowed_str(self.text()?),
            tag::BYTES => visitor.visit_borrowed_bytes(self.counted()?),
            tag::UNIT_VARIANT => visitor.visit_borrowed_str(self.name()?),
            tag::SOME => self.inside(tag::SOME, asked, |some| visitor.visit_some(some.decoder)),
            tag::LIST => self.inside(tag::LIST, asked, |list| visitor.visit_seq(list)),
            tag @ (tag::MAP | tag::STRUCT | tag::VARIANT) => {
                self.inside(tag, asked, |map| visitor.visit_map(map))
            }
            _ => Err(malformed()),
        }
    }
}

#[cold]
fn malformed() -> Error {
    Error::custom("the bytes are malformed")
}

macro_rules! asked {
    ($($method:ident($($type:ty),*))*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, $(_: $type,)* visitor: V) -> Result<V::Value, Error> {
            self.visit(visitor, true)
        }
    )*};
}

impl<'de> de::Deserializer<'de> for &mut Decoder<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.visit(visitor, false)
    }

    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.note_key()?;
        self.visit(visitor, true)
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        if self.skips(tag::UNIT_VARIANT) {
            visitor.visit_enum(BorrowedStrDeserializer::new(self.name()?))
        } else if self.skips(tag::VARIANT) {
            self.inside(tag::VARIANT, true, |map| {
                visitor.visit_enum(MapAccessDeserializer::new(map))
            })
        } else {
            self.visit(visitor, true)
        }
    }

    asked! {
        deserialize_seq() deserialize_tuple(usize) deserialize_tuple_struct(&'static str, usize)
        deserialize_map() deserialize_struct(&'static str, &'static [&'static str])
    }

    serde::forward_to_deserialize_any! {
        bool u8 u16 u32 u64 u128 i8 i16 i32 i64 i128 f32 f64 char str string bytes byte_buf
        option unit unit_struct ignored_any
    }
}

/// The parts of a compound. A variant is a map with one entry.
struct Inside<'a, 'de> {
    decoder: &'a mut Decoder<'de>,
    tag: u8,
    asked: bool,
    /// Whether it is a variant whose name has not been read.
    has_name: bool,
}

impl Inside<'_, '_> {
    #[inline]
    fn is_at_end(&self) -> bool {
        match self.tag {
            tag::VARIANT => !self.has_name,
            _ => self.decoder.bytes.first() == Some(&tag::END),
        }
    }
}

impl<'de> de::SeqAccess<'de> for Inside<'_, 'de> {
    type Error = Error;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        if self.is_at_end() { Ok(None) } else { seed.deserialize(&mut *self.decoder).map(Some) }
    }
}

impl<'de> de::MapAccess<'de> for Inside<'_, 'de> {
    type Error = Error;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        if self.is_at_end() {
            return Ok(None);
        }
        if self.tag == tag::MAP {
            if !self.asked {
                self.decoder.note_key()?;
            }
            return seed.deserialize(&mut *self.decoder).map(Some);
        }
        let name = self.decoder.name()?;
        self.has_name = false;
        if !self.asked {
            self.decoder.unasked.push(name);
        }
        seed.deserialize(BorrowedStrDeserializer::new(name)).map(Some)
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(&mut *self.decoder)
    }
}
