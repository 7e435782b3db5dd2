//! The reader of flat records.

use serde::de::{self, DeserializeSeed, Visitor};

use super::{Name, Trail, Unfit};

pub(super) struct Reader<'de, L> {
    pub bytes: &'de [u8],
    pub trail: L,
}

impl<'de, L: Trail> Reader<'de, L> {
    #[inline(always)]
    fn note(&mut self, name: Name) -> &mut Self {
        self.trail.note(name);
        self
    }

    #[inline(always)]
    fn take<const N: usize>(&mut self) -> Result<[u8; N], Unfit> {
        let (taken, rest) = self.bytes.split_first_chunk().ok_or(Unfit)?;
        self.bytes = rest;
        Ok(*taken)
    }

    #[inline]
    fn counted(&mut self) -> Result<&'de [u8], Unfit> {
        let length = u32::from_le_bytes(self.take()?);
        self.bytes.split_off(..length as usize).ok_or(Unfit)
    }

    /// Has `visitor` read so many parts, which in a struct have `names`.
    #[inline(always)]
    fn parts<V: Visitor<'de>>(
        &mut self,
        count: usize,
        names: &'static [Name],
        visitor: V,
    ) -> Result<V::Value, Unfit> {
        let value = visitor.visit_seq(Parts { reader: self, left: count, names })?;
        self.note(")");
        Ok(value)
    }
}

macro_rules! numbers {
    ($($method:ident($type:ty) => $visit:ident;)*) => {$(
        #[inline(always)]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Unfit> {
            visitor.$visit(<$type>::from_le_bytes(self.note(stringify!($type)).take()?))
        }
    )*};
}

impl<'de, L: Trail> de::Deserializer<'de> for &mut Reader<'de, L> {
    type Error = Unfit;

    numbers! {
        deserialize_u8(u8) => visit_u8;
        deserialize_u16(u16) => visit_u16;
        deserialize_u32(u32) => visit_u32;
        deserialize_u64(u64) => visit_u64;
        deserialize_u128(u128) => visit_u128;
        deserialize_i8(i8) => visit_i8;
        deserialize_i16(i16) => visit_i16;
        deserialize_i32(i32) => visit_i32;
        deserialize_i64(i64) => visit_i64;
        deserialize_i128(i128) => visit_i128;
        deserialize_f32(f32) => visit_f32;
        deserialize_f64(f64) => visit_f64;
    }

    serde::forward_to_deserialize_any!(seq map enum identifier ignored_any);

    /// This is how a timestamp reads. For any other type that asks so, the trails tell whether it is right.
    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Unfit> {
        self.deserialize_i64(visitor)
    }

    #[inline]
    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Unfit> {
        visitor.visit_bool(self.note("bool").take()? != [0])
    }

    #[inline]
    fn deserialize_char<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Unfit> {
        let code = u32::from_le_bytes(self.note("char").take()?);
        visitor.visit_char(char::from_u32(code).ok_or(Unfit)?)
    }

    #[inline]
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Unfit> {
        visitor.visit_borrowed_str(str::from_utf8(self.note("str").counted()?).map_err(|_| Unfit)?)
    }

    #[inline]
    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Unfit> {
        self.deserialize_str(visitor)
    }

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Unfit> {
        visitor.visit_borrowed_bytes(self.note("[u8]").counted()?)
    }

    fn deserialize_byte_buf<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Unfit> {
        self.deserialize_bytes(visitor)
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Unfit> {
        if self.take()? == [0] {
            self.note("None");
            visitor.visit_none()
        } else {
            visitor.visit_some(self.note("Some"))
        }
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Unfit> {
        self.note("()");
        visitor.visit_unit()
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(
        self,
        _: Name,
        visitor: V,
    ) -> Result<V::Value, Unfit> {
        self.deserialize_unit(visitor)
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: Name,
        visitor: V,
    ) -> Result<V::Value, Unfit> {
        visitor.visit_newtype_struct(self)
    }

    #[inline]
    fn deserialize_tuple<V: Visitor<'de>>(
        self,
        count: usize,
        visitor: V,
    ) -> Result<V::Value, Unfit> {
        self.parts(count, &[], visitor)
    }

    #[inline]
    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: Name,
        count: usize,
        visitor: V,
    ) -> Result<V::Value, Unfit> {
        self.parts(count, &[], visitor)
    }

    #[inline]
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: Name,
        names: &'static [Name],
        visitor: V,
    ) -> Result<V::Value, Unfit> {
        self.parts(names.len(), names, visitor)
    }
}

struct Parts<'a, 'de, L> {
    reader: &'a mut Reader<'de, L>,
    left: usize,
    names: &'static [Name],
}

impl<'de, L: Trail> de::SeqAccess<'de> for Parts<'_, 'de, L> {
    type Error = Unfit;

    #[inline(always)]
    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Unfit> {
        let Some(left) = self.left.checked_sub(1) else { return Ok(None) };
        self.left = left;
        if let Some(name) = self.names.split_off_first() {
            self.reader.note(name);
        }
        seed.deserialize(&mut *self.reader).map(Some)
    }
}
