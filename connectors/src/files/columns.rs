//! Matches the columns of a table to the fields of a record type.

use std::cell::Cell;

use serde::de::value::{Error, MapDeserializer};
use serde::de::{self, DeserializeOwned, Deserializer, Visitor};

use super::cells::{Cause, CellError};

/// How a record type takes its values from a row.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    /// By these names, as a struct does.
    Fields(&'static [&'static str]),
    /// By names that it does not list, as a map or a struct with `flatten` does.
    Names,
    /// By their order, as a tuple or a scalar does.
    Positions,
}

impl Layout {
    pub fn of<T: DeserializeOwned>() -> Self {
        let layout = Cell::new(Self::Positions);
        // The probe always fails, after it has noted what the type asked for.
        _ = T::deserialize(LayoutProbe(&layout));
        layout.get()
    }

    /// The first required field of `T`, found by deserializing it from an empty map.
    pub fn first_needed<T: DeserializeOwned>() -> Option<&'static str> {
        let nothing = MapDeserializer::<_, CellError>::new(std::iter::empty::<((), ())>());
        match T::deserialize(nothing).err()?.cause() {
            Cause::MissingField(field) => Some(field),
            _ => None,
        }
    }

    /// For each column, the name of the field that it fills, or else the column's own title.
    ///
    /// A field that no column names exactly gets the one that differs only in case, spaces,
    /// underscores and hyphens.
    pub fn names<'a>(self, columns: impl Iterator<Item = &'a str>) -> Result<Vec<String>, String> {
        let columns: Vec<_> = columns.collect();
        let mut names: Vec<_> = columns.iter().map(|&column| column.to_owned()).collect();
        let Self::Fields(fields) = self else { return Ok(names) };
        for &field in fields {
            let is_exact = columns.contains(&field);
            let fits = |column: &str| {
                column == field || !is_exact && !fields.contains(&column) && is_alike(column, field)
            };
            let mut fitting = (0..columns.len()).filter(|&index| fits(columns[index]));
            match (fitting.next(), fitting.next()) {
                (Some(first), Some(second)) => {
                    let (first, second) = (first + 1, second + 1);
                    return Err(format!(
                        "columns {first} and {second} both name the field `{field}`"
                    ));
                }
                (Some(only), None) => field.clone_into(&mut names[only]),
                (None, _) => {}
            }
        }
        Ok(names)
    }

    /// Whether the record has a use for the column with this name.
    pub fn takes(self, name: &str) -> bool {
        !matches!(self, Self::Fields(fields) if !fields.contains(&name))
    }
}

/// Whether two names differ only in case, spaces, underscores and hyphens.
pub fn is_alike(one: &str, other: &str) -> bool {
    normalized(one).eq(normalized(other))
}

fn normalized(name: &str) -> impl Iterator<Item = char> {
    name.chars().filter(|c| !c.is_whitespace() && !"_-".contains(*c)).flat_map(char::to_lowercase)
}

/// A deserializer that notes which [`Layout`] a type asks for.
struct LayoutProbe<'a>(&'a Cell<Layout>);

impl<'de> Deserializer<'de> for LayoutProbe<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_map(visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.0.set(Layout::Names);
        self.deserialize_seq(visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.0.set(Layout::Fields(fields));
        self.deserialize_seq(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
        Err(de::Error::custom("probed"))
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &str,
        _: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_seq(visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option
        unit unit_struct enum identifier ignored_any
    }
}
