//! The writer of flat records.

use serde::ser::{self, Impossible, Serialize};

use super::{Name, Trail, Unfit};

/// A flat type can nest without end only through `Option`. The codec says how deep is too deep.
const MOST_NESTED_OPTIONS: u8 = 8;

/// It is human-readable as the codec is, since only that form of a type has been traced.
pub(super) struct Writer<'a, L> {
    bytes: &'a mut Vec<u8>,
    trail: &'a mut L,
    depth: u8,
}

impl<'a, L: Trail> Writer<'a, L> {
    #[inline]
    pub fn new(bytes: &'a mut Vec<u8>, trail: &'a mut L) -> Self {
        Self { bytes, trail, depth: 0 }
    }

    #[inline(always)]
    fn put<const N: usize>(&mut self, name: Name, bytes: [u8; N]) -> &mut Self {
        self.trail.note(name);
        self.bytes.extend_from_slice(&bytes);
        self
    }

    #[inline]
    fn counted(&mut self, name: Name, bytes: &[u8]) -> Result<(), Unfit> {
        let length = u32::try_from(bytes.len()).map_err(|_| Unfit)?;
        self.put(name, length.to_le_bytes()).bytes.extend_from_slice(bytes);
        Ok(())
    }
}

macro_rules! numbers {
    ($($method:ident($type:ty))*) => {$(
        #[inline(always)]
        fn $method(self, number: $type) -> Result<(), Unfit> {
            self.put(stringify!($type), number.to_le_bytes());
            Ok(())
        }
    )*};
}

macro_rules! fixed {
    ($($method:ident($($argument:tt: $type:ty)?) => $name:literal, $bytes:expr;)*) => {$(
        #[inline]
        fn $method(self $(, $argument: $type)?) -> Result<(), Unfit> {
            self.put($name, $bytes);
            Ok(())
        }
    )*};
}

macro_rules! unfit {
    ($($method:ident($($type:ty),*) -> $result:ty;)*) => {$(
        fn $method(self, $(_: $type),*) -> Result<$result, Unfit> {
            Err(Unfit)
        }
    )*};
}

impl<L: Trail> ser::Serializer for &mut Writer<'_, L> {
    type Ok = ();
    type Error = Unfit;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeStruct = Self;
    type SerializeSeq = Impossible<(), Unfit>;
    type SerializeMap = Impossible<(), Unfit>;
    type SerializeTupleVariant = Impossible<(), Unfit>;
    type SerializeStructVariant = Impossible<(), Unfit>;

    numbers! {
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64) serialize_u128(u128)
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64) serialize_i128(i128)
        serialize_f32(f32) serialize_f64(f64)
    }

    fixed! {
        serialize_bool(value: bool) => "bool", [value.into()];
        serialize_char(value: char) => "char", u32::from(value).to_le_bytes();
        serialize_unit() => "()", [];
        serialize_unit_struct(_: Name) => "()", [];
        serialize_none() => "None", [0];
    }

    unfit! {
        serialize_seq(Option<usize>) -> Self::SerializeSeq;
        serialize_map(Option<usize>) -> Self::SerializeMap;
        serialize_unit_variant(Name, u32, Name) -> ();
        serialize_tuple_variant(Name, u32, Name, usize) -> Self::SerializeTupleVariant;
        serialize_struct_variant(Name, u32, Name, usize) -> Self::SerializeStructVariant;
    }

    fn serialize_newtype_variant<T: ?Sized + Serialize>(
        self,
        _: Name,
        _: u32,
        _: Name,
        _: &T,
    ) -> Result<(), Unfit> {
        Err(Unfit)
    }

    #[inline]
    fn serialize_str(self, text: &str) -> Result<(), Unfit> {
        self.counted("str", text.as_bytes())
    }

    #[inline]
    fn serialize_bytes(self, bytes: &[u8]) -> Result<(), Unfit> {
        self.counted("[u8]", bytes)
    }

    #[inline]
    fn serialize_some<T: ?Sized + Serialize>(self, value: &T) -> Result<(), Unfit> {
        if self.depth == MOST_NESTED_OPTIONS {
            return Err(Unfit);
        }
        self.depth += 1;
        value.serialize(self.put("Some", [1])).map(|()| self.depth -= 1)
    }

    #[inline]
    fn serialize_newtype_struct<T: ?Sized + Serialize>(
        self,
        _: Name,
        value: &T,
    ) -> Result<(), Unfit> {
        value.serialize(self)
    }

    #[inline]
    fn serialize_tuple(self, _: usize) -> Result<Self, Unfit> {
        Ok(self)
    }

    #[inline]
    fn serialize_tuple_struct(self, _: Name, _: usize) -> Result<Self, Unfit> {
        Ok(self)
    }

    #[inline]
    fn serialize_struct(self, _: Name, _: usize) -> Result<Self, Unfit> {
        Ok(self)
    }
}

macro_rules! compounds {
    ($($trait:ident::$method:ident($($name:ident)?))*) => {$(
        impl<L: Trail> ser::$trait for &mut Writer<'_, L> {
            type Ok = ();
            type Error = Unfit;

            #[inline(always)]
            fn $method<T: ?Sized + Serialize>(&mut self, $($name: Name,)? part: &T) -> Result<(), Unfit> {
                $(self.trail.note($name);)?
                part.serialize(&mut **self)
            }

            #[inline(always)]
            fn end(self) -> Result<(), Unfit> {
                self.trail.note(")");
                Ok(())
            }
        }
    )*};
}

compounds! {
    SerializeTuple::serialize_element()
    SerializeTupleStruct::serialize_field()
    SerializeStruct::serialize_field(name)
}
