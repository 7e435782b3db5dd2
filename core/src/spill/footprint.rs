//! Estimates the memory that a value owns, from what serde shows of it.

use std::fmt::Display;
use std::mem::needs_drop;
use std::ops::Range;

use serde::ser::{self, Serialize};

/// So many elements of a collection stand for all.
const SAMPLE: usize = 32;

/// What a `String` or a `Vec` takes in its owner.
const HEADER: usize = size_of::<Vec<u8>>();

/// The bytes of the allocations that `value` owns.
#[inline]
pub fn heap_of<T: Serialize>(value: &T) -> usize {
    if !needs_drop::<T>() {
        return 0;
    }
    let start = std::ptr::from_ref(value).addr();
    let mut footprint = Footprint { bytes: 0, inline: start..start + size_of::<T>() };
    // A value that cannot be serialized is refused when it is stored, not when it is measured.
    _ = value.serialize(&mut footprint);
    footprint.bytes.saturating_sub(size_of::<T>())
}

/// The same for a collection of `count` elements that has room for `room` bytes of them. `owned` has the
/// [`heap_of`] each.
pub fn heap_of_all(room: usize, count: usize, owned: impl Iterator<Item = usize>) -> usize {
    allocation(room) + owned.take(SAMPLE).sum::<usize>() * count / count.clamp(1, SAMPLE)
}

/// What an allocator takes for a request of `bytes`.
fn allocation(bytes: usize) -> usize {
    if bytes == 0 { 0 } else { (bytes + 8).next_multiple_of(16).max(32) }
}

/// Adds up the bytes of a value, in itself and in its allocations.
struct Footprint {
    bytes: usize,
    /// The addresses of the value itself. Text that lies there needs no allocation.
    inline: Range<usize>,
}

type Error = serde::de::value::Error;

impl Footprint {
    fn text(&mut self, text: &[u8]) {
        let is_inline = self.inline.contains(&text.as_ptr().addr());
        self.bytes += HEADER + if is_inline { 0 } else { allocation(text.len()) };
    }

    /// A field has at least the size of its type, which covers padding and unused variants.
    fn field<T: ?Sized + Serialize>(&mut self, value: &T) -> Result<(), Error> {
        let before = self.bytes;
        value.serialize(&mut *self)?;
        self.bytes = self.bytes.max(before + size_of_val(value));
        Ok(())
    }

    /// Adds a collection, which has `spare` eighths more room than it uses.
    fn collection<E>(
        &mut self,
        mut elements: impl Iterator<Item = E>,
        spare: usize,
        add: impl Fn(&mut Self, E) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (before, mut seen) = (std::mem::take(&mut self.bytes), 0);
        for element in elements.by_ref().take(SAMPLE) {
            add(self, element)?;
            seen += 1;
        }
        let used = self.bytes * (seen + elements.size_hint().0) / seen.max(1);
        self.bytes = before + HEADER + allocation(used + used * spare / 8);
        Ok(())
    }
}

macro_rules! scalars {
    ($($method:ident($($type:ty),*) => $bytes:expr;)*) => {$(
        fn $method(self $(, _: $type)*) -> Result<(), Error> {
            self.bytes += $bytes;
            Ok(())
        }
    )*};
}

macro_rules! wrappers {
    ($($method:ident($($type:ty),*);)*) => {$(
        fn $method<T: ?Sized + Serialize>(self $(, _: $type)*, value: &T) -> Result<(), Error> {
            self.field(value)
        }
    )*};
}

macro_rules! openings {
    ($($method:ident($($type:ty),*) => $bytes:expr;)*) => {$(
        fn $method(self $(, _: $type)*) -> Result<Self, Error> {
            self.bytes += $bytes;
            Ok(self)
        }
    )*};
}

impl ser::Serializer for &mut Footprint {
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
        serialize_bool(bool) => 1;
        serialize_u8(u8) => 1;
        serialize_u16(u16) => 2;
        serialize_u32(u32) => 4;
        serialize_u64(u64) => 8;
        serialize_u128(u128) => 16;
        serialize_i8(i8) => 1;
        serialize_i16(i16) => 2;
        serialize_i32(i32) => 4;
        serialize_i64(i64) => 8;
        serialize_i128(i128) => 16;
        serialize_f32(f32) => 4;
        serialize_f64(f64) => 8;
        serialize_char(char) => 4;
        serialize_none() => 8;
        serialize_unit() => 0;
        serialize_unit_struct(&'static str) => 0;
        serialize_unit_variant(&'static str, u32, &'static str) => 1;
    }

    wrappers! {
        serialize_some();
        serialize_newtype_struct(&'static str);
        serialize_newtype_variant(&'static str, u32, &'static str);
    }

    openings! {
        serialize_seq(Option<usize>) => 2 * HEADER;
        serialize_map(Option<usize>) => 2 * HEADER;
        serialize_tuple(usize) => 0;
        serialize_tuple_struct(&'static str, usize) => 0;
        serialize_struct(&'static str, usize) => 0;
        serialize_tuple_variant(&'static str, u32, &'static str, usize) => 8;
        serialize_struct_variant(&'static str, u32, &'static str, usize) => 8;
    }

    fn serialize_str(self, text: &str) -> Result<(), Error> {
        self.serialize_bytes(text.as_bytes())
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Result<(), Error> {
        self.text(bytes);
        Ok(())
    }

    /// What formats itself, as a date or a decimal does, is seldom held as text.
    fn collect_str<T: ?Sized + Display>(self, value: &T) -> Result<(), Error> {
        self.bytes += size_of_val(value);
        Ok(())
    }

    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, elements: I) -> Result<(), Error> {
        self.collection(elements.into_iter(), 2, |this, element| element.serialize(this))
    }

    fn collect_map<K: Serialize, V: Serialize, I: IntoIterator<Item = (K, V)>>(
        self,
        entries: I,
    ) -> Result<(), Error> {
        self.collection(entries.into_iter(), 6, |this, (key, value)| {
            key.serialize(&mut *this).and_then(|()| value.serialize(this))
        })
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

macro_rules! compounds {
    ($($trait:ident { $($method:ident($($name:ty)?)),* })*) => {$(
        impl ser::$trait for &mut Footprint {
            type Ok = ();
            type Error = Error;

            $(fn $method<T: ?Sized + Serialize>(&mut self, $(_: $name,)? part: &T) -> Result<(), Error> {
                self.field(part)
            })*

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

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;
    use crate::{SmallString, Timestamp};

    #[test]
    fn an_estimate_is_within_half_of_what_is_allocated() {
        let text = "x".repeat(1000);
        let map: HashMap<u64, u64> = (0..10_000).map(|key| (key, key)).collect();
        for (estimate, allocated) in [
            (heap_of(&(7_u64, Timestamp::MIN)), 0),
            (heap_of(&SmallString::from("short")), 0),
            (heap_of(&text), 1000),
            (heap_of(&(Timestamp::MIN, Some(text.clone()))), 1000),
            (heap_of(&vec![7_u8; 100_000]), 100_000),
            (heap_of(&vec![text; 100]), 102_400),
            (heap_of(&Box::new([0_u64; 32])), 256),
            (heap_of(&map), 16_384 * 17),
        ] {
            assert!(estimate.abs_diff(allocated) <= allocated / 2, "{estimate} for {allocated}");
        }
    }
}
