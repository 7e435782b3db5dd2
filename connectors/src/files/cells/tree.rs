//! The cells of one record, and the deserializers that present them as a nested or a flat
//! structure.

use std::ops::Range;

use serde::de::value::MapAccessDeserializer;
use serde::de::{DeserializeSeed, Deserializer, Error as _, MapAccess, SeqAccess, Visitor};

use super::cell::{Cell, CellKind, Context};
use super::hint::Hint;
use super::problem::CellError;

/// The cells of one record.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub text: &'a str,
    /// Where each cell is in `text`.
    pub spans: &'a [Range<usize>],
    /// The kind of each cell. Cells beyond the end of this slice are [`CellKind::Field`].
    pub kinds: &'a [CellKind],
    /// The role of each cell, or empty. Cells share a role if they are the same field in the
    /// elements of a long list.
    pub roles: &'a [usize],
    pub hints: &'a [Hint],
    pub context: &'a Context,
}

impl<'a> Row<'a> {
    #[inline]
    pub fn cell(&self, index: usize) -> Cell<'a> {
        let kind = self.kinds.get(index).copied().unwrap_or(CellKind::Field);
        let cell = self.context.cell(&self.text[self.spans[index].clone()], kind);
        Cell { hint: self.hints.get(index).unwrap_or(cell.hint), ..cell }
    }
}

/// A record or a part of one: a cell, or the parts that it is made of.
#[derive(Debug, Default)]
pub struct Node {
    pub name: String,
    /// The node's own cell. In CSV a node can have both a cell and parts, if it is an enum or an
    /// `Option` of a struct.
    pub cell: Option<usize>,
    pub parts: Option<Vec<Node>>,
    /// Whether the parts go by their order, and not by their names.
    pub is_list: bool,
    /// Whether the node exists only in the rows that have a value for it, as the columns of a table
    /// do.
    pub is_optional: bool,
    /// Whether the node is left out when it has no value, since it may belong to another variant.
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

    /// The names that lead from this node to `cell`, innermost first.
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

/// Deserializes a [`Node`] from the cells of one row.
#[derive(Clone, Copy)]
pub struct NodeDeserializer<'a> {
    pub node: &'a Node,
    pub row: &'a Row<'a>,
}

impl<'a> NodeDeserializer<'a> {
    /// The cell that stands for the whole node in this row.
    #[inline]
    fn leaf(self) -> Option<usize> {
        self.node.cell.filter(|_| self.node.parts.is_none() || !self.node.has_parts(self.row))
    }

    #[inline]
    fn parts(self) -> Parts<'a> {
        let nodes = self.node.parts.as_deref().unwrap_or_default();
        Parts { nodes, row: self.row, filter: PartFilter::Present }
    }

    /// The filter that leaves the parts which exist in this row.
    fn filled(self) -> PartFilter {
        if self.node.is_optional { PartFilter::Filled } else { PartFilter::Present }
    }

    fn expect_end(self, rest: Parts<'a>, problem: &str) -> Result<(), CellError> {
        let mut rest = Parts { filter: self.filled(), ..rest };
        rest.next_part().map_or(Ok(()), |_| Err(CellError::custom(problem)))
    }

    #[inline]
    pub fn deserialize<S: DeserializeSeed<'a>>(self, seed: S) -> Result<S::Value, CellError> {
        match self.leaf() {
            Some(cell) => seed.deserialize(self.row.cell(cell)).map_err(|problem| problem.at(cell)),
            None => seed.deserialize(self).map_err(|problem| {
                problem.within(self.node.cell.filter(|_| !self.node.is_optional))
            }),
        }
    }
}

impl<'de> Deserializer<'de> for NodeDeserializer<'de> {
    type Error = CellError;

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, CellError> {
        if !self.node.has_parts(self.row) {
            return visitor.visit_unit();
        }
        self.deserialize_map(visitor)
    }

    #[inline]
    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, CellError> {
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
    ) -> Result<V::Value, CellError> {
        self.deserialize_map(visitor)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, CellError> {
        let mut parts = self.parts();
        if self.node.is_optional {
            parts.filter = PartFilter::Numbered;
        } else if !self.node.is_list {
            return visitor.visit_map(parts);
        }
        let value = visitor.visit_seq(&mut parts)?;
        self.expect_end(parts, "it has more elements than its type").map(|()| value)
    }

    fn deserialize_tuple<V: Visitor<'de>>(
        self,
        _: usize,
        visitor: V,
    ) -> Result<V::Value, CellError> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &str,
        _: usize,
        visitor: V,
    ) -> Result<V::Value, CellError> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, CellError> {
        if self.node.has_parts(self.row) { visitor.visit_some(self) } else { visitor.visit_none() }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, CellError> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, CellError> {
        let mut variants = Parts { filter: self.filled(), ..self.parts() };
        let value = visitor.visit_enum(MapAccessDeserializer::new(&mut variants))?;
        self.expect_end(variants, "it names more than one variant of its enum").map(|()| value)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, CellError> {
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
    filter: PartFilter,
}

/// Which parts of a node are read. The others are columns that belong to other variants.
#[derive(Clone, Copy)]
enum PartFilter {
    /// The parts that are not [left out](Hint::is_absent).
    Present,
    /// The parts that have a value.
    Filled,
    /// The parts that are named by a number, as the elements of a tuple are.
    Numbered,
}

impl<'a> Parts<'a> {
    #[inline(always)]
    fn next_part(&mut self) -> Option<&'a Node> {
        loop {
            let part = self.nodes.first()?;
            let is_read = match (self.filter, part.cell) {
                (PartFilter::Present, Some(cell)) => {
                    let is_absent = |hint: &Hint| hint.is_absent(|| part.is_null(self.row));
                    !self.row.hints.get(cell).is_some_and(is_absent)
                }
                (PartFilter::Present, None) => !part.is_absent_if_null || !part.is_null(self.row),
                (PartFilter::Filled, _) => !part.is_null(self.row),
                (PartFilter::Numbered, _) => part.name.parse::<usize>().is_ok(),
            };
            if is_read {
                return Some(part);
            }
            self.nodes = &self.nodes[1..];
        }
    }
}

impl<'de> MapAccess<'de> for Parts<'de> {
    type Error = CellError;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, CellError> {
        let name = self.next_part().map(|part| self.row.context.cell(&part.name, CellKind::Name));
        name.map(|name| seed.deserialize(name)).transpose()
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, CellError> {
        let node =
            self.nodes.split_off_first().ok_or_else(|| CellError::custom("a value has no name"))?;
        NodeDeserializer { node, row: self.row }.deserialize(seed)
    }
}

impl<'de> SeqAccess<'de> for Parts<'de> {
    type Error = CellError;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, CellError> {
        self.next_part().map(|_| self.next_value_seed(seed)).transpose()
    }
}

/// Deserializes a row whose cells have no names. Each scalar takes the next cell, also inside a
/// nested tuple.
pub struct PositionalDeserializer<'a> {
    row: &'a Row<'a>,
    next: usize,
}

impl<'a> PositionalDeserializer<'a> {
    pub fn new(row: &'a Row<'a>) -> Self {
        Self { row, next: 0 }
    }

    /// How many cells have been read.
    pub fn taken(&self) -> usize {
        self.next
    }

    #[inline]
    fn take<T>(
        &mut self,
        read: impl FnOnce(Cell<'a>) -> Result<T, CellError>,
    ) -> Result<T, CellError> {
        let index = self.next;
        self.next += 1;
        if index >= self.row.spans.len() {
            return Err(CellError::custom("the row has too few fields"));
        }
        read(self.row.cell(index)).map_err(|problem| problem.at(index))
    }
}

macro_rules! from_next_cell {
    ($($method:ident($($name:ident: $type:ty),*))*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, $($name: $type,)* visitor: V) -> Result<V::Value, CellError> {
            self.take(|cell| cell.$method($($name,)* visitor))
        }
    )*};
}

macro_rules! from_next_cells {
    ($($method:ident($($type:ty),*))*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, $(_: $type,)* visitor: V) -> Result<V::Value, CellError> {
            visitor.visit_seq(self)
        }
    )*};
}

impl<'de> Deserializer<'de> for &mut PositionalDeserializer<'de> {
    type Error = CellError;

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
    ) -> Result<V::Value, CellError> {
        visitor.visit_newtype_struct(self)
    }
}

impl<'de> SeqAccess<'de> for PositionalDeserializer<'de> {
    type Error = CellError;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, CellError> {
        (self.next < self.row.spans.len()).then(|| seed.deserialize(self)).transpose()
    }
}
