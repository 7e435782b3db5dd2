//! A JSON serializer for records that need no special care.
//!
//! It writes the same bytes as `serde_json`, but scans text 16 bytes at a time. What JSON cannot hold as it
//! is, such as NaN or `Some(None)`, it declines, and the record is written again by the full writer.

use std::fmt::Display;
use std::io::Write;

use serde::ser::{self, Serialize, Serializer};
use serde_json::ser::{CompactFormatter, Formatter};

use super::text::{Declined, PRIVATE_NAMES, end_of_plain_text};

type Result<T = ()> = std::result::Result<T, Declined>;
type Name = &'static str;

/// Appends one value to the bytes.
pub struct QuickWriter<'a>(pub &'a mut Vec<u8>);

/// An array or an object that is being written. Each part ends in a comma, which the end replaces.
pub struct Compound<'a> {
    bytes: &'a mut Vec<u8>,
    end: &'static [u8],
}

impl<'a> QuickWriter<'a> {
    #[inline(always)]
    fn open(self, start: u8, end: &'static [u8]) -> Compound<'a> {
        self.0.push(start);
        Compound { bytes: self.0, end }
    }

    /// Writes what comes before the content of a variant.
    fn variant(self, name: Name) -> Result<Self> {
        self.0.push(b'{');
        QuickWriter(self.0).serialize_str(name)?;
        self.0.push(b':');
        Ok(self)
    }
}

macro_rules! numbers {
    ($($method:ident($type:ty) => $write:ident $(if $is_fine:ident)?;)*) => {$(
        #[inline]
        fn $method(self, number: $type) -> Result {
            $(if !number.$is_fine() {
                return Err(Declined);
            })?
            CompactFormatter.$write(self.0, number).map_err(|_| Declined)
        }
    )*};
}

impl<'a> Serializer for QuickWriter<'a> {
    type Ok = ();
    type Error = Declined;
    type SerializeSeq = Compound<'a>;
    type SerializeTuple = Compound<'a>;
    type SerializeTupleStruct = Compound<'a>;
    type SerializeTupleVariant = Compound<'a>;
    type SerializeMap = Compound<'a>;
    type SerializeStruct = Compound<'a>;
    type SerializeStructVariant = Compound<'a>;

    numbers! {
        serialize_bool(bool) => write_bool;
        serialize_u8(u8) => write_u8;
        serialize_u16(u16) => write_u16;
        serialize_u32(u32) => write_u32;
        serialize_u64(u64) => write_u64;
        serialize_u128(u128) => write_u128;
        serialize_i8(i8) => write_i8;
        serialize_i16(i16) => write_i16;
        serialize_i32(i32) => write_i32;
        serialize_i64(i64) => write_i64;
        serialize_i128(i128) => write_i128;
        serialize_f32(f32) => write_f32 if is_finite;
        serialize_f64(f64) => write_f64 if is_finite;
        serialize_bytes(&[u8]) => write_byte_array;
    }

    #[inline(always)]
    fn serialize_str(self, text: &str) -> Result {
        if end_of_plain_text(text.as_bytes(), 0) < text.len() {
            return write_escaped(text, self.0);
        }
        self.0.reserve(text.len() + 2);
        self.0.push(b'"');
        self.0.extend_from_slice(text.as_bytes());
        self.0.push(b'"');
        Ok(())
    }

    #[inline]
    fn collect_str<T: ?Sized + Display>(self, text: &T) -> Result {
        let start = self.0.len() + 1;
        write!(self.0, "\"{text}\"").map_err(|_| Declined)?;
        if end_of_plain_text(self.0, start) + 1 == self.0.len() { Ok(()) } else { Err(Declined) }
    }

    fn serialize_char(self, character: char) -> Result {
        self.serialize_str(character.encode_utf8(&mut [0; 4]))
    }

    #[inline]
    fn serialize_none(self) -> Result {
        self.0.extend_from_slice(b"null");
        Ok(())
    }

    #[inline]
    fn serialize_some<T: ?Sized + Serialize>(self, value: &T) -> Result {
        value.serialize(QuickWriter(self.0))?;
        // Only `null` ends so, since a string ends in a quote.
        if self.0.ends_with(b"null") { Err(Declined) } else { Ok(()) }
    }

    fn serialize_unit(self) -> Result {
        self.serialize_none()
    }

    fn serialize_unit_struct(self, _: Name) -> Result {
        self.serialize_none()
    }

    #[inline]
    fn serialize_unit_variant(self, _: Name, _: u32, variant: Name) -> Result {
        self.serialize_str(variant)
    }

    #[inline]
    fn serialize_newtype_struct<T: ?Sized + Serialize>(self, _: Name, value: &T) -> Result {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: ?Sized + Serialize>(
        self,
        _: Name,
        _: u32,
        variant: Name,
        value: &T,
    ) -> Result {
        value.serialize(QuickWriter(self.0).variant(variant)?)?;
        self.0.push(b'}');
        Ok(())
    }

    #[inline]
    fn serialize_seq(self, _: Option<usize>) -> Result<Compound<'a>> {
        Ok(self.open(b'[', b"]"))
    }

    #[inline]
    fn serialize_tuple(self, _: usize) -> Result<Compound<'a>> {
        self.serialize_seq(None)
    }

    #[inline]
    fn serialize_tuple_struct(self, _: Name, _: usize) -> Result<Compound<'a>> {
        self.serialize_seq(None)
    }

    fn serialize_tuple_variant(
        self,
        _: Name,
        _: u32,
        variant: Name,
        _: usize,
    ) -> Result<Compound<'a>> {
        Ok(self.variant(variant)?.open(b'[', b"]}"))
    }

    #[inline]
    fn serialize_map(self, _: Option<usize>) -> Result<Compound<'a>> {
        Ok(self.open(b'{', b"}"))
    }

    #[inline]
    fn serialize_struct(self, name: Name, _: usize) -> Result<Compound<'a>> {
        if name.starts_with(PRIVATE_NAMES) { Err(Declined) } else { self.serialize_map(None) }
    }

    fn serialize_struct_variant(
        self,
        _: Name,
        _: u32,
        variant: Name,
        _: usize,
    ) -> Result<Compound<'a>> {
        Ok(self.variant(variant)?.open(b'{', b"}}"))
    }
}

#[inline(never)]
fn write_escaped(text: &str, bytes: &mut Vec<u8>) -> Result {
    serde_json::to_writer(bytes, text).map_err(|_| Declined)
}

impl Compound<'_> {
    /// Writes `part`, and the `separator` after it.
    #[inline(always)]
    fn write<T: ?Sized + Serialize>(&mut self, part: &T, separator: u8) -> Result {
        part.serialize(QuickWriter(self.bytes))?;
        self.bytes.push(separator);
        Ok(())
    }

    #[inline(always)]
    fn close(self) {
        self.bytes.pop_if(|last| *last == b',');
        self.bytes.extend_from_slice(self.end);
    }
}

macro_rules! compounds {
    ($($trait:ident::$method:ident($($name:ident)?))*) => {$(
        impl ser::$trait for Compound<'_> {
            type Ok = ();
            type Error = Declined;

            #[inline(always)]
            fn $method<T: ?Sized + Serialize>(&mut self, $($name: Name,)? part: &T) -> Result {
                $(QuickWriter(self.bytes).serialize_str($name)?;
                self.bytes.push(b':');)?
                self.write(part, b',')
            }

            #[inline]
            fn end(self) -> Result {
                self.close();
                Ok(())
            }
        }
    )*};
}

compounds! {
    SerializeSeq::serialize_element()
    SerializeTuple::serialize_element()
    SerializeTupleStruct::serialize_field()
    SerializeTupleVariant::serialize_field()
    SerializeStruct::serialize_field(name)
    SerializeStructVariant::serialize_field(name)
}

impl ser::SerializeMap for Compound<'_> {
    type Ok = ();
    type Error = Declined;

    /// A key that is no string is declined.
    #[inline]
    fn serialize_key<T: ?Sized + Serialize>(&mut self, key: &T) -> Result {
        self.write(key, b':')?;
        if self.bytes.ends_with(b"\":") { Ok(()) } else { Err(Declined) }
    }

    #[inline]
    fn serialize_value<T: ?Sized + Serialize>(&mut self, value: &T) -> Result {
        self.write(value, b',')
    }

    #[inline]
    fn end(self) -> Result {
        self.close();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use chainfuse_core::Timestamp;
    use fastrand::Rng;
    use serde::Serialize;

    use super::*;

    /// One of each kind of value that serde tells apart.
    #[derive(Serialize)]
    enum Any {
        Unit,
        Numbers(bool, u8, i64, u128, f32, f64),
        Text(String, char, Timestamp, std::net::Ipv4Addr),
        Maybe(Option<Box<Any>>),
        List(Vec<Any>),
        Map(BTreeMap<String, Any>),
        Fields { r#type: Box<Any>, empty: (), bytes: Box<std::ffi::CStr> },
    }

    fn text(random: &mut Rng) -> String {
        let character =
            |_| random.choice(['a', 'a', 'a', 'é', ',', '"', '\\', '\n', '\u{7f}']).unwrap();
        (0..20).map(character).take_while(|it| *it != '\u{7f}').collect()
    }

    fn any(random: &mut Rng, depth: u8) -> Any {
        let parts = 0..random.usize(..3);
        match random.u8(..if depth == 0 { 3 } else { 7 }) {
            0 => Any::Unit,
            1 => {
                let (narrow, wide) = (random.f32() * 1e20, random.f64() / 1e9);
                Any::Numbers(
                    random.bool(),
                    random.u8(..),
                    random.i64(..),
                    random.u128(..),
                    narrow,
                    wide,
                )
            }
            2 => {
                let time = Timestamp::from_millis(random.i64(..) >> 20);
                Any::Text(text(random), random.char(..), time, random.u32(..).into())
            }
            3 => Any::Maybe(random.bool().then(|| any(random, depth - 1).into())),
            4 => Any::List(parts.map(|_| any(random, depth - 1)).collect()),
            5 => Any::Map(parts.map(|_| (text(random), any(random, depth - 1))).collect()),
            _ => Any::Fields {
                r#type: any(random, depth - 1).into(),
                empty: (),
                bytes: c"ab".into(),
            },
        }
    }

    fn written(value: &impl Serialize) -> Option<String> {
        let mut bytes = Vec::new();
        value.serialize(QuickWriter(&mut bytes)).ok().map(|()| String::from_utf8(bytes).unwrap())
    }

    #[test]
    fn it_writes_what_serde_json_does() {
        for seed in 0..5000 {
            let value = any(&mut Rng::with_seed(seed), 4);
            assert_eq!(written(&value), serde_json::to_string(&value).ok(), "seed {seed}");
        }
    }

    #[test]
    fn it_declines_what_needs_care() {
        assert_eq!(written(&[f64::NAN]), None);
        assert_eq!(written(&Some(None::<u8>)), None);
        assert_eq!(written(&BTreeMap::from([(1, 2)])), None);
        assert_eq!(written(&format_args!("{}", '"')), None);
        assert_eq!(written(&serde_json::value::to_raw_value(&1).unwrap()), None);
    }
}
