//! The encoder.

use serde::ser::{self, Serialize};

use super::error::{Error, MAX_DEPTH};
use super::{Decoder, tag};

/// Writes values one after another. Later values refer to names in earlier ones, so they have to be
/// decoded in the same order.
#[derive(Debug, Default)]
pub struct Encoder {
    bytes: Vec<u8>,
    names: Vec<&'static str>,
    /// The index after that of the last name used. It is tried first, since fields keep their
    /// order.
    next_name: usize,
    depth: u16,
    is_unusual: bool,
    /// Whether `-0.0` is written as `0.0`, which it equals.
    is_canonical: bool,
    dictionary: Option<Dictionary>,
}

/// Names that are kept apart from the values, which then only have their numbers.
#[derive(Debug)]
struct Dictionary {
    names: Vec<String>,
    /// The number of each of [`Encoder::names`].
    numbers: Vec<usize>,
}

impl Dictionary {
    #[cold]
    fn add(&mut self, name: &str) -> usize {
        let number = self.names.iter().position(|known| known == name).unwrap_or(self.names.len());
        self.names.extend((number == self.names.len()).then(|| name.to_owned()));
        self.numbers.push(number);
        number
    }
}

impl Encoder {
    /// An encoder that spells out no name, and adds new ones to `names`. So each value can be decoded alone,
    /// with the [`dictionary`](Self::dictionary) of any later time.
    pub(crate) fn with_dictionary(names: Vec<String>) -> Self {
        Self { dictionary: Some(Dictionary { names, numbers: Vec::new() }), ..Self::default() }
    }

    pub(crate) fn dictionary(&self) -> &[String] {
        self.dictionary.as_ref().map_or(&[], |dictionary| &dictionary.names)
    }

    /// The same names, for [`Decoder::with_names`].
    pub(crate) fn numbered_names(&self) -> Vec<&'static str> {
        let find =
            |name: &String| self.names.iter().copied().find(|it| it == name).unwrap_or_default();
        self.dictionary().iter().map(find).collect()
    }

    /// Has `write` write a key. With a dictionary, keys that are equal then have the same bytes.
    #[inline]
    pub(crate) fn canonically<R>(&mut self, write: impl FnOnce(&mut Self) -> R) -> R {
        self.is_canonical = true;
        let outcome = write(self);
        self.is_canonical = false;
        outcome
    }

    /// Drops the bytes, and keeps the dictionary.
    #[inline]
    pub(crate) fn clear(&mut self) {
        self.bytes.clear();
    }

    #[inline]
    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Appends `value`.
    #[inline]
    pub fn write<T: ?Sized + Serialize>(&mut self, value: &T) -> Result<(), Error> {
        value.serialize(self)
    }

    /// How many bytes have been written.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// What has been written.
    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    /// A decoder for what has been written since its [`size`](Self::size) was `start`.
    pub(crate) fn decoder(&self, start: usize) -> Decoder<'_> {
        match &self.dictionary {
            None => Decoder::with_names(&self.bytes[start..], &self.names),
            Some(dictionary) => Decoder::with_dictionary(&self.bytes[start..], &dictionary.names),
        }
    }

    /// Whether a value since the last call has skipped a field, or was the first to use some name.
    /// Such a value may take a path through its type that has not been checked yet.
    #[inline]
    pub(crate) fn take_unusual(&mut self) -> bool {
        std::mem::take(&mut self.is_unusual)
    }

    #[inline]
    fn tagged(&mut self, tag: u8, content: &[u8]) {
        self.bytes.push(tag);
        self.bytes.extend_from_slice(content);
    }

    #[inline]
    fn unsigned(&mut self, number: u64) {
        match u8::try_from(number) {
            Ok(small) if small < tag::UNSIGNED => self.bytes.push(small),
            _ => self.wide(tag::UNSIGNED, number),
        }
    }

    #[inline]
    fn signed(&mut self, number: i64) {
        match u64::try_from(number) {
            Ok(number) => self.unsigned(number),
            Err(_) => self.wide(tag::NEGATIVE, !number.cast_unsigned()),
        }
    }

    /// Writes `number` in as few bytes as it needs. Appending all eight and truncating avoids a
    /// loop.
    #[inline]
    fn wide(&mut self, first_tag: u8, number: u64) {
        let spare = ((number | 1).leading_zeros() / 8).to_le_bytes()[0];
        let (mut all, end) =
            ([first_tag + 7 - spare; 9], self.bytes.len() + 9 - usize::from(spare));
        all[1..].copy_from_slice(&number.to_le_bytes());
        self.bytes.extend_from_slice(&all);
        self.bytes.truncate(end);
    }

    #[inline]
    fn counted(&mut self, tag: u8, content: &[u8]) {
        self.bytes.push(tag);
        self.unsigned(content.len() as u64);
        self.bytes.extend_from_slice(content);
    }

    /// Writes the name of a field or variant: as text the first time, and after that as its index.
    #[inline(always)]
    fn name(&mut self, name: &'static str) {
        let likely = if self.next_name < self.names.len() { self.next_name } else { 0 };
        if self.names.get(likely).is_some_and(|&known| std::ptr::eq(known, name)) {
            self.known_name(likely);
        } else {
            self.unlikely_name(name);
        }
    }

    #[inline(always)]
    fn known_name(&mut self, index: usize) {
        self.next_name = index + 1;
        self.unsigned(self.dictionary.as_ref().map_or(index, |it| it.numbers[index]) as u64);
    }

    #[inline(never)]
    fn unlikely_name(&mut self, name: &'static str) {
        if let Some(index) = self.names.iter().position(|&known| std::ptr::eq(known, name)) {
            self.known_name(index);
        } else {
            self.is_unusual = true;
            self.names.push(name);
            match self.dictionary.as_mut().map(|dictionary| dictionary.add(name)) {
                Some(number) => self.unsigned(number as u64),
                None => self.counted(tag::TEXT, name.as_bytes()),
            }
        }
    }

    #[inline]
    fn float<const N: usize>(&mut self, tag: u8, bytes: [u8; N], is_zero: bool) {
        self.tagged(tag, &if is_zero && self.is_canonical { [0; N] } else { bytes });
    }

    #[inline]
    fn open(&mut self, tag: u8) -> Result<&mut Self, Error> {
        self.bytes.push(tag);
        self.depth += 1;
        if self.depth > MAX_DEPTH { Err(Error::too_deep()) } else { Ok(self) }
    }

    #[inline]
    fn open_variant(&mut self, variant: &'static str) -> Result<&mut Self, Error> {
        self.open(tag::VARIANT)?.name(variant);
        Ok(self)
    }

    /// Writes the content of a `Some` or a newtype variant, and closes it. Neither has an end tag.
    #[inline]
    fn wrap<T: ?Sized + Serialize>(&mut self, value: &T) -> Result<(), Error> {
        self.write(value)?;
        self.depth -= 1;
        Ok(())
    }
}

macro_rules! scalars {
    ($($method:ident($($value:ident: $type:ty)?) => $write:ident($($argument:expr),*);)*) => {$(
        #[inline]
        fn $method(self $(, $value: $type)?) -> Result<(), Error> {
            self.$write($($argument),*);
            Ok(())
        }
    )*};
}

macro_rules! openings {
    ($($method:ident($($type:ty),*) $(($variant:ident))? => $tag:ident;)*) => {$(
        #[inline]
        fn $method(self, $(_: $type),* $(, $variant: &'static str, _: usize)?) -> Result<Self, Error> {
            self$(.open_variant($variant)?)?.open(tag::$tag)
        }
    )*};
}

/// The format says that it is human-readable. Serde assumes so when it reads the inside of a
/// `flatten` or an `untagged` enum, so a compact form written there could not be read back.
impl ser::Serializer for &mut Encoder {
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
        serialize_bool(value: bool) => tagged(if value { tag::TRUE } else { tag::FALSE }, &[]);
        serialize_u8(value: u8) => unsigned(value.into());
        serialize_u16(value: u16) => unsigned(value.into());
        serialize_u32(value: u32) => unsigned(value.into());
        serialize_u64(value: u64) => unsigned(value);
        serialize_u128(value: u128) => tagged(tag::U128, &value.to_le_bytes());
        serialize_i8(value: i8) => signed(value.into());
        serialize_i16(value: i16) => signed(value.into());
        serialize_i32(value: i32) => signed(value.into());
        serialize_i64(value: i64) => signed(value);
        serialize_i128(value: i128) => tagged(tag::I128, &value.to_le_bytes());
        serialize_f32(value: f32) => float(tag::F32, value.to_le_bytes(), value == 0.0);
        serialize_f64(value: f64) => float(tag::F64, value.to_le_bytes(), value == 0.0);
        serialize_char(value: char) => counted(tag::TEXT, value.encode_utf8(&mut [0; 4]).as_bytes());
        serialize_str(value: &str) => counted(tag::TEXT, value.as_bytes());
        serialize_bytes(value: &[u8]) => counted(tag::BYTES, value);
        serialize_unit() => tagged(tag::UNIT, &[]);
        serialize_unit_struct(_name: &'static str) => tagged(tag::UNIT, &[]);
        serialize_none() => tagged(tag::NONE, &[]);
    }

    openings! {
        serialize_seq(Option<usize>) => LIST;
        serialize_tuple(usize) => LIST;
        serialize_tuple_struct(&'static str, usize) => LIST;
        serialize_tuple_variant(&'static str, u32) (variant) => LIST;
        serialize_map(Option<usize>) => MAP;
        serialize_struct(&'static str, usize) => STRUCT;
        serialize_struct_variant(&'static str, u32) (variant) => STRUCT;
    }

    #[inline]
    fn serialize_some<T: ?Sized + Serialize>(self, value: &T) -> Result<(), Error> {
        self.open(tag::SOME)?.wrap(value)
    }

    fn serialize_unit_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
    ) -> Result<(), Error> {
        self.bytes.push(tag::UNIT_VARIANT);
        self.name(variant);
        Ok(())
    }

    #[inline]
    fn serialize_newtype_struct<T: ?Sized + Serialize>(
        self,
        _: &'static str,
        value: &T,
    ) -> Result<(), Error> {
        self.write(value)
    }

    fn serialize_newtype_variant<T: ?Sized + Serialize>(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        value: &T,
    ) -> Result<(), Error> {
        self.open_variant(variant)?.wrap(value)
    }
}

/// Implements serde's compound serializers. The number is how many levels `end` closes: two for a
/// variant, which wraps a list or a struct.
macro_rules! compounds {
    ($($trait:ident $depth:literal { $($method:ident($($name:ident)?)),* $(; $skip:ident)? })*) => {$(
        impl ser::$trait for &mut Encoder {
            type Ok = ();
            type Error = Error;

            $(#[inline]
            fn $method<T: ?Sized + Serialize>(&mut self, $($name: &'static str,)? part: &T) -> Result<(), Error> {
                $(self.name($name);)?
                self.write(part)
            })*

            $(#[inline]
            fn $skip(&mut self, _: &'static str) -> Result<(), Error> {
                self.is_unusual = true;
                Ok(())
            })?

            #[inline]
            fn end(self) -> Result<(), Error> {
                self.bytes.push(tag::END);
                self.depth -= $depth;
                Ok(())
            }
        }
    )*};
}

compounds! {
    SerializeSeq 1 { serialize_element() }
    SerializeTuple 1 { serialize_element() }
    SerializeTupleStruct 1 { serialize_field() }
    SerializeTupleVariant 2 { serialize_field() }
    SerializeMap 1 { serialize_key(), serialize_value() }
    SerializeStruct 1 { serialize_field(name); skip_field }
    SerializeStructVariant 2 { serialize_field(name); skip_field }
}
