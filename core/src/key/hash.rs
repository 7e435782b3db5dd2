//! The hash that decides a key's group. Stored state depends on it, so it can never change.
//!
//! A key is hashed as serde shows it, in 64-bit words. Integers are widened, names of types and
//! fields are left out, and variants count by name. So `u32` can become `u64`, `String` can become
//! an inline string and variants can be reordered, and no key changes its group.

use serde::ser::{self, Serialize};

use crate::Result;

/// The hash of `key`, the same on every platform and in every release.
#[inline]
pub fn key_hash(key: &impl Serialize) -> Result<u32> {
    let mut hasher = Hasher(0x243f_6a88_85a3_08d3);
    key.serialize(&mut hasher).map_err(|error| format!("cannot serialize a key: {error}"))?;
    Ok((hasher.0 >> 32) as u32)
}

type Error = serde::de::value::Error;

struct Hasher(u64);

impl Hasher {
    #[inline]
    #[allow(clippy::cast_possible_truncation, reason = "both halves are folded together")]
    fn word(&mut self, word: u64) {
        let product = u128::from(self.0 ^ word) * 0x9e37_79b9_7f4a_7c15;
        self.0 = (product >> 64) as u64 ^ product as u64;
    }

    /// Hashes the length, and then the bytes as little-endian words, the last padded with zeros.
    #[inline]
    fn bytes(&mut self, bytes: &[u8]) {
        self.word(bytes.len() as u64);
        let (words, rest) = bytes.as_chunks();
        for word in words {
            self.word(u64::from_le_bytes(*word));
        }
        if !rest.is_empty() {
            self.word(padded_word(rest));
        }
    }
}

/// One to seven bytes as a little-endian word. Overlapping loads avoid a loop of varying length.
#[inline]
fn padded_word(bytes: &[u8]) -> u64 {
    let at = |index: usize| u64::from(bytes[index]) << (8 * index);
    match (bytes.first_chunk(), bytes.last_chunk()) {
        (Some(&first), Some(&last)) => {
            let [first, last] = [first, last].map(|half| u64::from(u32::from_le_bytes(half)));
            first | last << (8 * (bytes.len() - 4))
        }
        _ => at(0) | at(bytes.len() / 2) | at(bytes.len() - 1),
    }
}

macro_rules! scalars {
    ($($method:ident($value:ident: $type:ty) => $write:ident($bits:expr);)*) => {$(
        #[inline]
        fn $method(self, $value: $type) -> Result<(), Error> {
            self.$write($bits);
            Ok(())
        }
    )*};
}

/// Implements the methods that start a compound value. Only a variant's name is hashed here, and
/// the parts follow one after another.
macro_rules! openings {
    ($($method:ident($($type:ty),*) $(($variant:ident))?;)*) => {$(
        #[inline]
        fn $method(self, $(_: $type),* $(, $variant: &'static str, _: usize)?) -> Result<Self, Error> {
            $(self.bytes($variant.as_bytes());)?
            Ok(self)
        }
    )*};
}

impl ser::Serializer for &mut Hasher {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    scalars! {
        serialize_bool(value: bool) => word(value.into());
        serialize_u8(value: u8) => word(value.into());
        serialize_u16(value: u16) => word(value.into());
        serialize_u32(value: u32) => word(value.into());
        serialize_u64(value: u64) => word(value);
        serialize_u128(value: u128) => bytes(&value.to_le_bytes());
        serialize_i8(value: i8) => word(i64::from(value).cast_unsigned());
        serialize_i16(value: i16) => word(i64::from(value).cast_unsigned());
        serialize_i32(value: i32) => word(i64::from(value).cast_unsigned());
        serialize_i64(value: i64) => word(value.cast_unsigned());
        serialize_i128(value: i128) => bytes(&value.to_le_bytes());
        // Adding zero turns -0.0 into 0.0, which it equals.
        serialize_f32(value: f32) => word((f64::from(value) + 0.0).to_bits());
        serialize_f64(value: f64) => word((value + 0.0).to_bits());
        serialize_char(value: char) => word(value.into());
        serialize_str(value: &str) => bytes(value.as_bytes());
        serialize_bytes(value: &[u8]) => bytes(value);
    }

    openings! {
        serialize_seq(Option<usize>);
        serialize_map(Option<usize>);
        serialize_tuple(usize);
        serialize_tuple_struct(&'static str, usize);
        serialize_struct(&'static str, usize);
        serialize_tuple_variant(&'static str, u32) (variant);
        serialize_struct_variant(&'static str, u32) (variant);
    }

    fn serialize_unit(self) -> Result<(), Error> {
        Ok(())
    }

    fn serialize_unit_struct(self, _: &'static str) -> Result<(), Error> {
        Ok(())
    }

    fn serialize_none(self) -> Result<(), Error> {
        self.serialize_bool(false)
    }

    fn serialize_some<T: ?Sized + Serialize>(self, value: &T) -> Result<(), Error> {
        (true, value).serialize(self)
    }

    fn serialize_unit_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
    ) -> Result<(), Error> {
        self.serialize_str(variant)
    }

    fn serialize_newtype_struct<T: ?Sized + Serialize>(
        self,
        _: &'static str,
        value: &T,
    ) -> Result<(), Error> {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: ?Sized + Serialize>(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        value: &T,
    ) -> Result<(), Error> {
        (variant, value).serialize(self)
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

macro_rules! compounds {
    ($($trait:ident { $($method:ident($($name:ty)?)),* })*) => {$(
        impl ser::$trait for &mut Hasher {
            type Ok = ();
            type Error = Error;

            $(#[inline]
            fn $method<T: ?Sized + Serialize>(&mut self, $(_: $name,)? part: &T) -> Result<(), Error> {
                part.serialize(&mut **self)
            })*

            #[inline]
            fn end(self) -> Result<(), Error> {
                Ok(())
            }
        }
    )*};
}

compounds! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key(), serialize_value() }
    SerializeStruct { serialize_field(&'static str) }
    SerializeStructVariant { serialize_field(&'static str) }
}
