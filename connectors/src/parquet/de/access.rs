//! The parts of a [`Cell`], in the forms that serde's visitors take them in.

use std::fmt::Display;
use std::ops::Range;

use serde::de::value::{StrDeserializer, UnitDeserializer};
use serde::de::{self, DeserializeSeed, Deserializer, IntoDeserializer, Visitor};

use super::cell::Cell;
use crate::logical::misfit::{Misfit, Result};
use crate::logical::target::Target;
use crate::parquet::column::{Column, Data};

/// A variant is its name, or the one field of a struct that is not null.
pub fn variant<'de, V: Visitor<'de>>(cell: Cell<'de>, visitor: V) -> Result<V::Value> {
    if !matches!(cell.column.data, Data::Struct(_)) || cell.is_null() {
        let name = cell.scalar(&visitor)?.to_text(Target::Text)?;
        return visitor.visit_enum(StrDeserializer::new(&name));
    }
    let mut filled = cell.fields().filter(|field| !field.is_null());
    match (filled.next(), filled.next()) {
        (Some(only), None) => {
            visitor.visit_enum(only).map_err(|it| it.of(only).within(&only.column.name))
        }
        _ => Err(Misfit::needs("exactly one variant")),
    }
}

/// Deserializes `cell`, and adds its value and its `name` to a misfit.
#[inline]
fn give<'de, S: DeserializeSeed<'de>>(
    cell: Cell<'de>,
    seed: S,
    name: impl Display,
) -> Result<S::Value> {
    seed.deserialize(cell).map_err(|misfit| misfit.of(cell).within(name))
}

impl<'de> de::EnumAccess<'de> for Cell<'de> {
    type Error = Misfit;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self)> {
        Ok((seed.deserialize(StrDeserializer::<Misfit>::new(&self.column.name))?, self))
    }
}

impl<'de> de::VariantAccess<'de> for Cell<'de> {
    type Error = Misfit;

    fn unit_variant(self) -> Result<()> {
        de::Deserialize::deserialize(self)
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value> {
        // A null would mean another variant, so a `None` within this one is JSON's.
        match self.json(true) {
            Some("null") => seed.deserialize(UnitDeserializer::new()),
            _ => seed.deserialize(self),
        }
    }

    fn tuple_variant<V: Visitor<'de>>(self, length: usize, visitor: V) -> Result<V::Value> {
        self.deserialize_tuple(length, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        self.deserialize_struct("", fields, visitor)
    }
}

pub struct Items<'a, I> {
    rest: std::iter::Enumerate<I>,
    /// The fields that the items are, if they are not those of a list.
    fields: Option<&'a [Column]>,
}

impl<'de, I: ExactSizeIterator<Item = Cell<'de>>> Items<'de, I> {
    pub fn visit<V: Visitor<'de>>(
        cells: I,
        fields: Option<&'de [Column]>,
        visitor: V,
    ) -> Result<V::Value> {
        let (count, mut items) = (cells.len(), Self { rest: cells.enumerate(), fields });
        let value = visitor.visit_seq(&mut items)?;
        match items.rest.len() {
            0 => Ok(value),
            left => Err(Misfit::needs(format_args!("a length of {}, not {count}", count - left))),
        }
    }
}

impl<'de, I: ExactSizeIterator<Item = Cell<'de>>> de::SeqAccess<'de> for Items<'de, I> {
    type Error = Misfit;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        let Some((place, cell)) = self.rest.next() else { return Ok(None) };
        match self.fields {
            Some(fields) => give(cell, seed, &fields[place].name).map(Some),
            None => give(cell, seed, format_args!("[{place}]")).map(Some),
        }
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.rest.len())
    }
}

pub struct Fields<'a, I> {
    rest: I,
    value: Option<Cell<'a>>,
}

impl<I> Fields<'_, I> {
    #[inline]
    pub fn new(cells: I) -> Self {
        Self { rest: cells, value: None }
    }
}

impl<'de, I: Iterator<Item = Cell<'de>>> de::MapAccess<'de> for Fields<'de, I> {
    type Error = Misfit;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.value = self.rest.next();
        let name = |cell: Cell<'de>| {
            seed.deserialize(Name(&cell.column.name))
                .map_err(|it| it.of(cell).within(&cell.column.name))
        };
        self.value.map(name).transpose()
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        let cell = self.value.take().ok_or_else(|| Misfit::needs("its key first"))?;
        give(cell, seed, &cell.column.name)
    }
}

/// The name of a column as a key, which may be a newtype or an enum.
struct Name<'a>(&'a str);

impl<'de> Deserializer<'de> for Name<'de> {
    type Error = Misfit;

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_borrowed_str(self.0)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        visitor.visit_enum(self.0.into_deserializer())
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option
        unit unit_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}

pub struct Entries<'a> {
    map: Cell<'a>,
    /// The columns of the keys and of the values.
    pair: &'a [Column],
    slots: Range<usize>,
    slot: usize,
}

impl<'a> Entries<'a> {
    pub fn new(map: Cell<'a>, pair: &'a [Column], slots: Range<usize>) -> Self {
        Self { map, pair, slots, slot: 0 }
    }
}

impl<'de> de::MapAccess<'de> for Entries<'de> {
    type Error = Misfit;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        let Some(slot) = self.slots.next() else { return Ok(None) };
        self.slot = slot;
        give(self.map.at(&self.pair[0], slot), seed, "key").map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        let [key, value] = [0, 1].map(|side| self.map.at(&self.pair[side], self.slot));
        give(value, seed, format_args!("[{key}]"))
    }
}
