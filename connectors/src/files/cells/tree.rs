//! The cells of one record, and how they nest.

use std::ops::Range;

use serde::de::value::MapAccessDeserializer;
use serde::de::{DeserializeSeed, Deserializer, Error as _, MapAccess, SeqAccess, Visitor};

use super::cell::{Cell, Context, Kind};
use super::problem::Problem;
use super::reading::Hint;

/// The cells of one record.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub text: &'a str,
    pub places: &'a [Range<usize>],
    /// Any cell beyond these is a [`Kind::Field`].
    pub kinds: &'a [Kind],
    /// If any: a number that cells share if they stand at one place in the elements of a long list.
    pub roles: &'a [usize],
    pub hints: &'a [Hint],
    pub context: &'a Context,
}

impl<'a> Row<'a> {
    #[inline]
    pub fn cell(&self, index: usize) -> Cell<'a> {
        let kind = self.kinds.get(index).copied().unwrap_or(Kind::Field);
        let cell = self.context.cell(&self.text[self.places[index].clone()], kind);
        Cell { hint: self.hints.get(index).unwrap_or(cell.hint), ..cell }
    }
}

/// A record or a part of one: a cell, or the parts that it is made of.
#[derive(Debug, Default)]
pub struct Node {
    pub name: String,
    /// A CSV column can have both this and parts, if it holds an enum or an `Option` of a struct.
    pub cell: Option<usize>,
    pub parts: Option<Vec<Node>>,
    /// Whether the parts go by their order, and not by their names.
    pub is_list: bool,
    /// Whether it is there only in the rows that have a value in it, as the columns of a table are.
    pub is_optional: bool,
    /// Whether its parent leaves it out if it has no value, since it may belong to another variant.
    pub is_absent_if_null: bool,
}

impl Node {
    fn is_null(&self, row: &Row<'_>) -> bool {
        self.cell.is_none_or(|cell| row.cell(cell).is_null()) && !self.has_parts(row)
    }

    fn has_parts(&self, row: &Row<'_>) -> bool {
        let is_there = |parts: &Vec<Self>| !parts.iter().all(|part| part.is_null(row));
        self.parts.as_ref().is_some_and(|parts| !self.is_optional || is_there(parts))
    }

    /// The names that lead to `cell`, the last first.
    pub fn path_to(&self, cell: usize) -> Option<Vec<&str>> {
        if self.cell == Some(cell) {
            return Some(Vec::new());
        }
        self.parts.iter().flatten().find_map(|part| {
            let mut path = part.path_to(cell)?;
            path.push(&part.name);
            Some(path)
        })
    }
}

/// A [`Node`] in one row.
#[derive(Clone, Copy)]
pub struct Tree<'a> {
    pub node: &'a Node,
    pub row: &'a Row<'a>,
}

impl<'a> Tree<'a> {
    /// The cell that stands for the whole node in this row.
    #[inline]
    fn leaf(self) -> Option<usize> {
        self.node.cell.filter(|_| self.node.parts.is_none() || !self.node.has_parts(self.row))
    }

    #[inline]
    fn parts(self) -> Parts<'a> {
        let nodes = self.node.parts.as_deref().unwrap_or_default();
        Parts { nodes, row: self.row, only: Only::Present }
    }

    /// The parts that count as being there.
    fn filled(self) -> Only {
        if self.node.is_optional { Only::Filled } else { Only::Present }
    }

    fn expect_end(self, rest: Parts<'a>, problem: &str) -> Result<(), Problem> {
        let mut rest = Parts { only: self.filled(), ..rest };
        rest.next_part().map_or(Ok(()), |_| Err(Problem::custom(problem)))
    }

    #[inline]
    pub fn deserialize<S: DeserializeSeed<'a>>(self, seed: S) -> Result<S::Value, Problem> {
        match self.leaf() {
            Some(cell) => seed.deserialize(self.row.cell(cell)).map_err(|problem| problem.at(cell)),
            None => seed.deserialize(self).map_err(|problem| {
                problem.within(self.node.cell.filter(|_| !self.node.is_optional))
            }),
        }
    }
}

impl<'de> Deserializer<'de> for Tree<'de> {
    type Error = Problem;

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        if !self.node.has_parts(self.row) {
            return visitor.visit_unit();
        }
        self.deserialize_map(visitor)
    }

    #[inline]
    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        if self.node.is_list {
            self.deserialize_seq(visitor)
        } else {
            visitor.visit_map(self.parts())
        }
    }

    #[inline]
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        self.deserialize_map(visitor)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        let mut parts = self.parts();
        if self.node.is_optional {
            parts.only = Only::Numbered;
        } else if !self.node.is_list {
            return visitor.visit_map(parts);
        }
        let value = visitor.visit_seq(&mut parts)?;
        self.expect_end(parts, "it has more elements than its type").map(|()| value)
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

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        if self.node.has_parts(self.row) { visitor.visit_some(self) } else { visitor.visit_none() }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Problem> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        let mut variants = Parts { only: self.filled(), ..self.parts() };
        let value = visitor.visit_enum(MapAccessDeserializer::new(&mut variants))?;
        self.expect_end(variants, "it names more than one variant of its enum").map(|()| value)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct identifier
    }
}

/// The parts of a node that are still to be read.
#[derive(Clone, Copy)]
struct Parts<'a> {
    nodes: &'a [Node],
    row: &'a Row<'a>,
    only: Only,
}

/// Which parts are read. The others are columns that belong to other variants.
#[derive(Clone, Copy)]
enum Only {
    /// Those that are not [left out](Hint::is_absent).
    Present,
    Filled,
    Numbered,
}

impl<'a> Parts<'a> {
    #[inline(always)]
    fn next_part(&mut self) -> Option<&'a Node> {
        loop {
            let part = self.nodes.first()?;
            let is_read = match (self.only, part.cell) {
                (Only::Present, Some(cell)) => {
                    let is_absent = |hint: &Hint| hint.is_absent(|| part.is_null(self.row));
                    !self.row.hints.get(cell).is_some_and(is_absent)
                }
                (Only::Present, None) => !part.is_absent_if_null || !part.is_null(self.row),
                (Only::Filled, _) => !part.is_null(self.row),
                (Only::Numbered, _) => part.name.parse::<usize>().is_ok(),
            };
            if is_read {
                return Some(part);
            }
            self.nodes = &self.nodes[1..];
        }
    }
}

impl<'de> MapAccess<'de> for Parts<'de> {
    type Error = Problem;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Problem> {
        let name = self.next_part().map(|part| self.row.context.cell(&part.name, Kind::Name));
        name.map(|name| seed.deserialize(name)).transpose()
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Problem> {
        let node =
            self.nodes.split_off_first().ok_or_else(|| Problem::custom("a value has no name"))?;
        Tree { node, row: self.row }.deserialize(seed)
    }
}

impl<'de> SeqAccess<'de> for Parts<'de> {
    type Error = Problem;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Problem> {
        self.next_part().map(|_| self.next_value_seed(seed)).transpose()
    }
}

/// A row whose cells have no names. Each plain value takes the next cell, also inside a tuple.
pub struct Positions<'a> {
    row: &'a Row<'a>,
    next: usize,
}

impl<'a> Positions<'a> {
    pub fn new(row: &'a Row<'a>) -> Self {
        Self { row, next: 0 }
    }

    /// How many cells have been read.
    pub fn taken(&self) -> usize {
        self.next
    }

    #[inline]
    fn take<T>(&mut self, read: impl FnOnce(Cell<'a>) -> Result<T, Problem>) -> Result<T, Problem> {
        let index = self.next;
        self.next += 1;
        if index >= self.row.places.len() {
            return Err(Problem::custom("the row has too few fields"));
        }
        read(self.row.cell(index)).map_err(|problem| problem.at(index))
    }
}

macro_rules! from_next_cell {
    ($($method:ident($($name:ident: $type:ty),*))*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, $($name: $type,)* visitor: V) -> Result<V::Value, Problem> {
            self.take(|cell| cell.$method($($name,)* visitor))
        }
    )*};
}

macro_rules! from_next_cells {
    ($($method:ident($($type:ty),*))*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, $(_: $type,)* visitor: V) -> Result<V::Value, Problem> {
            visitor.visit_seq(self)
        }
    )*};
}

impl<'de> Deserializer<'de> for &mut Positions<'de> {
    type Error = Problem;

    from_next_cell! {
        deserialize_any() deserialize_bool() deserialize_i8() deserialize_i16() deserialize_i32()
        deserialize_i64() deserialize_i128() deserialize_u8() deserialize_u16() deserialize_u32()
        deserialize_u64() deserialize_u128() deserialize_f32() deserialize_f64() deserialize_char()
        deserialize_str() deserialize_string() deserialize_bytes() deserialize_byte_buf()
        deserialize_option() deserialize_unit() deserialize_unit_struct(name: &'static str)
        deserialize_enum(name: &'static str, variants: &'static [&'static str])
        deserialize_identifier() deserialize_ignored_any()
    }

    from_next_cells! {
        deserialize_seq() deserialize_tuple(usize) deserialize_tuple_struct(&'static str, usize)
        deserialize_map() deserialize_struct(&'static str, &'static [&'static str])
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Problem> {
        visitor.visit_newtype_struct(self)
    }
}

impl<'de> SeqAccess<'de> for Positions<'de> {
    type Error = Problem;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Problem> {
        (self.next < self.row.places.len()).then(|| seed.deserialize(self)).transpose()
    }
}
