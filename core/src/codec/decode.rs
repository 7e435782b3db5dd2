//! The decoder. Malformed input gives an error, never a panic.

use std::borrow::Cow;

use serde::de::value::{BorrowedStrDeserializer, MapAccessDeserializer};
use serde::de::{self, Deserialize, DeserializeOwned, DeserializeSeed, Visitor};

use super::error::{Error, MAX_DEPTH};
use super::tag;

/// Reads the values that one [`Encoder`](super::Encoder) wrote.
#[derive(Debug)]
pub struct Decoder<'de> {
    bytes: &'de [u8],
    /// The names of fields and variants read so far, which later values refer to by index.
    names: Cow<'de, [&'de str]>,
    depth: u16,
    /// Whether the type has just ignored a value, as it does an unknown field. Errors mention that.
    has_ignored: bool,
}

impl<'de> Decoder<'de> {
    /// Starts at the first value of `bytes`.
    pub fn new(bytes: &'de [u8]) -> Self {
        Self::with_names(bytes, &[])
    }

    /// Starts at a value in the middle of an encoder's output. `names` must have all that were
    /// written up to the end of that value.
    #[inline]
    pub(crate) fn with_names(bytes: &'de [u8], names: &'de [&'de str]) -> Self {
        Self { bytes, names: Cow::Borrowed(names), depth: 0, has_ignored: false }
    }

    /// Starts at a value whose encoder kept these `names` apart.
    pub(crate) fn with_dictionary(bytes: &'de [u8], names: &'de [String]) -> Self {
        Self { names: names.iter().map(String::as_str).collect(), ..Self::new(bytes) }
    }

    /// Whether every value has been read.
    pub fn is_at_end(&self) -> bool {
        self.bytes.is_empty()
    }

    /// Reads the next value.
    #[inline]
    pub fn read<T: Deserialize<'de>>(&mut self) -> Result<T, Error> {
        T::deserialize(self)
    }

    /// Reads the next value, and also returns a way to read it again.
    pub(crate) fn read_with_raw<T: Deserialize<'de>>(
        &mut self,
    ) -> Result<(T, RawValue<'_>), Error> {
        let before = self.bytes;
        let value = self.read()?;
        let bytes = &before[..before.len() - self.bytes.len()];
        Ok((value, RawValue { bytes, names: &self.names }))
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

    /// Consumes the next byte if it is `tag`, and returns whether it was.
    #[inline]
    fn skip_tag(&mut self, tag: u8) -> bool {
        self.bytes.first() == Some(&tag) && self.bytes.split_off_first().is_some()
    }

    /// Reads a little-endian integer of `extra_bytes + 1` bytes.
    #[inline]
    fn wide(&mut self, extra_bytes: u8) -> Result<u64, Error> {
        let word = self.bytes.first_chunk().copied().map(u64::from_le_bytes);
        let bytes = self.take(usize::from(extra_bytes) + 1)?;
        // If eight bytes are left, one masked load is faster than a loop of varying length.
        if let Some(word) = word {
            return Ok(word & u64::MAX >> (56 - 8 * extra_bytes));
        }
        Ok(bytes.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    #[inline(always)]
    fn unsigned(&mut self) -> Result<u64, Error> {
        match self.tag()? {
            small @ ..tag::UNSIGNED => Ok(small.into()),
            wide @ tag::UNSIGNED..tag::NEGATIVE => self.wide(wide - tag::UNSIGNED),
            _ => Err(malformed()),
        }
    }

    #[inline]
    fn count(&mut self) -> Result<usize, Error> {
        self.unsigned()?.try_into().map_err(|_| malformed())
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

    /// Reads the name of a field or variant: a text the first time, and an index after that.
    #[inline(always)]
    fn name(&mut self) -> Result<&'de str, Error> {
        if let [index @ ..tag::UNSIGNED, ref rest @ ..] = *self.bytes {
            self.bytes = rest;
            return self.names.get(usize::from(index)).copied().ok_or_else(malformed);
        }
        self.rare_name()
    }

    #[inline(never)]
    fn rare_name(&mut self) -> Result<&'de str, Error> {
        if self.skip_tag(tag::TEXT) {
            let name = self.text()?;
            self.names.to_mut().push(name);
            return Ok(name);
        }
        let index = self.count()?;
        self.names.get(index).copied().ok_or_else(malformed)
    }

    /// The next value if it is text, without moving past it.
    #[inline]
    fn peek_text(&mut self) -> &'de [u8] {
        let before = self.bytes;
        let text = if self.skip_tag(tag::TEXT) { self.counted().unwrap_or_default() } else { &[] };
        self.bytes = before;
        text
    }

    /// Lets `visit` read the parts of the compound value that `tag` opened, and consumes its end.
    #[inline]
    fn compound<T>(
        &mut self,
        tag: u8,
        visit: impl FnOnce(&mut Compound<'_, 'de>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(Error::too_deep());
        }
        let has_name = tag == tag::VARIANT;
        let mut compound = Compound { decoder: self, tag, has_name, field: &[], ignored: &[] };
        let value = visit(&mut compound).map_err(|error| error.after_ignoring(compound.ignored))?;
        self.depth -= 1;
        if matches!(tag, tag::SOME | tag::VARIANT) || self.skip_tag(tag::END) {
            Ok(value)
        } else {
            Err(Error::new("more elements are stored than the type has"))
        }
    }

    /// [`visit`](Self::visit) for a type that expects an integer. It is small enough to be inlined.
    #[inline(always)]
    fn visit_integer<V: Visitor<'de>>(&mut self, visitor: V) -> Result<V::Value, Error> {
        if self.bytes.first().is_some_and(|&tag| tag < tag::NEGATIVE) {
            return visitor.visit_u64(self.unsigned()?);
        }
        self.visit(visitor)
    }

    #[inline]
    fn visit<V: Visitor<'de>>(&mut self, visitor: V) -> Result<V::Value, Error> {
        match self.tag()? {
            small @ ..tag::UNSIGNED => visitor.visit_u64(small.into()),
            wide @ tag::UNSIGNED..tag::NEGATIVE => {
                visitor.visit_u64(self.wide(wide - tag::UNSIGNED)?)
            }
            wide @ tag::NEGATIVE..tag::U128 => {
                visitor.visit_i64(!self.wide(wide - tag::NEGATIVE)?.cast_signed())
            }
            tag::U128 => {
                visitor.visit_u128(u128::from_le_bytes(self.array()?)).map_err(Error::wide_integer)
            }
            tag::I128 => {
                visitor.visit_i128(i128::from_le_bytes(self.array()?)).map_err(Error::wide_integer)
            }
            tag::F32 => visitor.visit_f32(f32::from_le_bytes(self.array()?)),
            tag::F64 => visitor.visit_f64(f64::from_le_bytes(self.array()?)),
            tag @ (tag::FALSE | tag::TRUE) => visitor.visit_bool(tag == tag::TRUE),
            tag::UNIT => visitor.visit_unit(),
            tag::NONE => visitor.visit_none(),
            tag::TEXT => visitor.visit_borrowed_str(self.text()?),
            tag::BYTES => visitor.visit_borrowed_bytes(self.counted()?),
            tag::UNIT_VARIANT => visitor.visit_borrowed_str(self.name()?),
            tag::SOME => self.compound(tag::SOME, |some| visitor.visit_some(&mut *some.decoder)),
            tag::LIST => self.compound(tag::LIST, |list| visitor.visit_seq(list)),
            tag @ (tag::MAP | tag::STRUCT | tag::VARIANT) => {
                self.compound(tag, |map| visitor.visit_map(map))
            }
            _ => Err(malformed()),
        }
    }
}

#[cold]
fn malformed() -> Error {
    Error::new("the bytes are malformed")
}

macro_rules! integers {
    ($($method:ident)*) => {$(
        #[inline(always)]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            self.visit_integer(visitor)
        }
    )*};
}

impl<'de> de::Deserializer<'de> for &mut Decoder<'de> {
    type Error = Error;

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.visit(visitor)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.visit(visitor).inspect(|_| self.has_ignored = true)
    }

    /// A value that was stored before its type became optional is read as `Some`.
    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.skip_tag(tag::NONE) {
            return visitor.visit_none();
        }
        self.skip_tag(tag::SOME);
        self.compound(tag::SOME, |some| visitor.visit_some(&mut *some.decoder))
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    /// Also accepts a text or a map with one entry, which is how a [`Tree`](super::Tree) writes
    /// variants.
    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        if self.skip_tag(tag::UNIT_VARIANT) {
            visitor.visit_enum(BorrowedStrDeserializer::new(self.name()?))
        } else if let Some(tag) =
            [tag::VARIANT, tag::MAP].into_iter().find(|&tag| self.skip_tag(tag))
        {
            self.compound(tag, |map| visitor.visit_enum(MapAccessDeserializer::new(map)))
        } else if self.skip_tag(tag::TEXT) {
            visitor.visit_enum(BorrowedStrDeserializer::new(self.text()?))
        } else {
            self.visit(visitor)
        }
    }

    integers!(deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_i32 deserialize_i64);

    serde::forward_to_deserialize_any! {
        bool u128 i8 i16 i128 f32 f64 char str string bytes byte_buf
        unit unit_struct seq tuple tuple_struct map struct identifier
    }
}

/// The bytes of one value that a [`Decoder`] has read.
#[derive(Clone, Copy)]
pub(crate) struct RawValue<'a> {
    bytes: &'a [u8],
    names: &'a [&'a str],
}

impl<'a> RawValue<'a> {
    pub(crate) fn read<T: Deserialize<'a>>(self) -> Result<T, Error> {
        Decoder::with_names(self.bytes, self.names).read()
    }

    /// Decodes the value with every byte of `text` replaced by the ASCII character `mask`. `text`
    /// is found by its address, so it must be borrowed from this value or its names.
    pub(crate) fn read_masking<T: DeserializeOwned>(
        self,
        text: &str,
        mask: u8,
    ) -> Result<T, Error> {
        let masked = char::from(mask).to_string().repeat(text.len());
        let swap = |&name: &&'a str| if std::ptr::eq(name, text) { &*masked } else { name };
        let names: Vec<_> = self.names.iter().map(swap).collect();
        let mut bytes = self.bytes.to_vec();
        if self.bytes.as_ptr_range().contains(&text.as_ptr()) {
            let start = text.as_ptr().addr() - self.bytes.as_ptr().addr();
            bytes[start..][..text.len()].fill(mask);
        }
        Decoder::with_names(&bytes, &names).read()
    }
}

/// Gives serde the parts of a list, a map or a struct. A variant is a map with one entry.
struct Compound<'a, 'de> {
    decoder: &'a mut Decoder<'de>,
    tag: u8,
    /// Whether it is a variant whose name has not been read.
    has_name: bool,
    /// The name of the current field, for errors.
    field: &'de [u8],
    /// The name of the last field that the type ignored, for errors.
    ignored: &'de [u8],
}

impl Compound<'_, '_> {
    #[inline]
    fn is_at_end(&self) -> bool {
        match self.tag {
            tag::VARIANT => !self.has_name,
            _ => self.decoder.bytes.first() == Some(&tag::END),
        }
    }
}

impl<'de> de::SeqAccess<'de> for Compound<'_, 'de> {
    type Error = Error;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        if self.is_at_end() { Ok(None) } else { seed.deserialize(&mut *self.decoder).map(Some) }
    }
}

impl<'de> de::MapAccess<'de> for Compound<'_, 'de> {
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
            self.field = self.decoder.peek_text();
            return seed.deserialize(&mut *self.decoder).map(Some);
        }
        let name = self.decoder.name()?;
        (self.has_name, self.field) = (false, name.as_bytes());
        seed.deserialize(BorrowedStrDeserializer::new(name)).map(Some)
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        let value =
            seed.deserialize(&mut *self.decoder).map_err(|error| error.within(self.field))?;
        if self.decoder.has_ignored {
            (self.decoder.has_ignored, self.ignored) = (false, self.field);
        }
        Ok(value)
    }
}
