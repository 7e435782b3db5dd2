//! From the fields of a row to a record.

use std::ops::Range;

use serde::de::value::BorrowedStrDeserializer;
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::Dialect;
use super::value::{Problem, Value};

#[derive(Clone, Copy)]
pub struct Fields<'a> {
    pub text: &'a str,
    pub places: &'a [Range<usize>],
    /// One for each field, if the table has a header.
    pub names: Option<&'a [String]>,
    pub dialect: &'a Dialect,
}

impl<'a> Fields<'a> {
    pub fn texts(self) -> impl Iterator<Item = &'a str> {
        self.places.iter().map(|place| &self.text[place.clone()])
    }
}

impl<'de> Deserializer<'de> for Fields<'de> {
    type Error = Problem;

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        match self.names {
            Some(_) => visitor.visit_map(Walk { fields: self, next: 0 }),
            None => self.deserialize_seq(visitor),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        let mut walk = Walk { fields: self, next: 0 };
        let record = visitor.visit_seq(&mut walk)?;
        let (found, taken) = (self.places.len(), walk.next);
        // Without a header, nothing else would notice a value that holds the separator.
        if self.names.is_none() && found > taken {
            return Err(de::Error::custom(format_args!(
                "the row has {found} fields, and the record has {taken}"
            )));
        }
        Ok(record)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Problem> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &str,
        _: usize,
        visitor: V,
    ) -> Result<V::Value, Problem> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Problem> {
        visitor.visit_newtype_struct(self)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option
        unit unit_struct map struct enum identifier ignored_any
    }
}

struct Walk<'a> {
    fields: Fields<'a>,
    next: usize,
}

impl<'de> MapAccess<'de> for Walk<'de> {
    type Error = Problem;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Problem> {
        let name = self.fields.names.unwrap_or_default().get(self.next);
        name.map(|name| seed.deserialize(BorrowedStrDeserializer::new(name))).transpose()
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Problem> {
        let (Fields { text, places, dialect, .. }, column) = (self.fields, self.next);
        self.next += 1;
        let value = Value { text: &text[places[column].clone()], dialect };
        seed.deserialize(value).map_err(|problem| problem.in_column(column))
    }
}

impl<'de> SeqAccess<'de> for Walk<'de> {
    type Error = Problem;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Problem> {
        (self.next < self.fields.places.len()).then(|| self.next_value_seed(seed)).transpose()
    }
}
