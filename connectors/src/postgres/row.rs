//! Writes a record as a line in the text format of `COPY`.

use std::ops::Range;

use serde::Serialize;

use super::literal;
use super::table::Table;
use crate::walk::{FieldPath, Group, Value, Visitor, walk};

pub const NO_FIELDS: &str = "the record has no named fields, by which values meet their columns\n\
    help: `map` it to a struct";

pub struct RowEncoder {
    pub table: Table,
    /// The columns by which an upsert finds a row.
    pub keys: Vec<usize>,
    /// The columns that the last record fills, in the table's order.
    pub columns: Vec<usize>,
    /// The name and the column of each field of the last record, in their order. The next nearly always has the same.
    fields: Vec<(String, usize)>,
    cells: Vec<Cell>,
    /// The unescaped text of all `cells`.
    text: Vec<u8>,
    /// Scratch space for the walks over a record and over one of its fields.
    paths: [FieldPath; 2],
}

struct Cell {
    column: usize,
    /// `None` for NULL.
    span: Option<Range<usize>>,
}

impl RowEncoder {
    pub fn new(table: Table, keys: Vec<usize>) -> Self {
        let (columns, fields, cells, text, paths) = Default::default();
        Self { table, keys, columns, fields, cells, text, paths }
    }

    /// Takes the values of `record`, for [`write_line`](Self::write_line).
    pub fn load(&mut self, record: &impl Serialize) -> Result<(), String> {
        self.cells.clear();
        self.text.clear();
        let mut path = std::mem::take(&mut self.paths[0]);
        walk(record, &mut path, self)?;
        self.paths[0] = path;
        self.cells.sort_unstable_by_key(|cell| cell.column);
        if self.columns.is_empty() || !self.cells.iter().map(|cell| &cell.column).eq(&self.columns)
        {
            self.columns = self.cells.iter().map(|cell| cell.column).collect();
            self.table.check(&self.columns, &self.keys).inspect_err(|_| self.columns.clear())?;
        }
        // The server would take each row with NULL in its key for a new one.
        match self.cells.iter().find(|cell| cell.span.is_none() && self.keys.contains(&cell.column))
        {
            Some(cell) => {
                Err(format!("the key {:?} is NULL", self.table.columns[cell.column].name))
            }
            None => Ok(()),
        }
    }

    pub fn write_line(&self, line: &mut Vec<u8>) {
        let is_special = |byte: u8| matches!(byte, b'\\' | b'\t' | b'\n' | b'\r');
        // Unlike `any`, this is vectorized.
        let has_special = self.text.iter().fold(false, |found, &byte| found | is_special(byte));
        for cell in &self.cells {
            match cell.span.clone().map(|span| &self.text[span]) {
                None => line.extend(br"\N"),
                Some(text) if has_special => escape(text, line),
                Some(text) => line.extend_from_slice(text),
            }
            line.push(b'\t');
        }
        line.pop();
        line.push(b'\n');
    }

    /// The column for the next field, which has this `name`.
    fn next_column(&mut self, name: &str) -> Result<usize, String> {
        let position = self.cells.len();
        match self.fields.get(position) {
            Some((known, column)) if known == name => Ok(*column),
            _ => {
                let column = self.table.column_for(name)?;
                self.fields.truncate(position);
                self.fields.push((name.to_owned(), column));
                Ok(column)
            }
        }
    }
}

fn escape(text: &[u8], line: &mut Vec<u8>) {
    for &byte in text {
        match byte {
            b'\\' => line.extend(br"\\"),
            b'\t' => line.extend(br"\t"),
            b'\n' => line.extend(br"\n"),
            b'\r' => line.extend(br"\r"),
            _ => line.push(byte),
        }
    }
}

impl Visitor for RowEncoder {
    #[inline]
    fn take<T: ?Sized + Serialize>(&mut self, path: &FieldPath, value: &T) -> Result<bool, String> {
        let (column, start) = (self.next_column(&path.dotted)?, self.text.len());
        let of_column = &self.table.columns[column];
        let has_value = literal::write(
            value,
            (of_column.kind, of_column.is_array),
            &mut self.paths[1],
            &mut self.text,
        )?;
        if self.text[start..].contains(&0) {
            return Err("it has the character NUL, which no text in PostgreSQL can".into());
        }
        self.cells.push(Cell { column, span: has_value.then_some(start..self.text.len()) });
        Ok(true)
    }

    /// Of a record's fields, only those that serde skips come here.
    fn value(&mut self, path: &FieldPath, _: Value<'_>) -> Result<(), String> {
        if path.depth == 0 { Err(NO_FIELDS.into()) } else { self.take(path, &None::<()>).map(drop) }
    }

    #[inline]
    fn enter(&mut self, _: &FieldPath, group: Group) -> Result<(), String> {
        let has_fields = matches!(group, Group::Struct | Group::Flattened | Group::Map);
        if has_fields { Ok(()) } else { Err(NO_FIELDS.into()) }
    }
}
