//! Flattens one record into a CSV row, and refuses a record that could not be read back unchanged.

use std::collections::HashMap;
use std::fmt::Write;
use std::ops::Range;

use super::field;
use crate::formula::Formulas;
use crate::walk::{FieldPath, Group, NESTING, Value, Visitor};

const HELP: &str = "help: `map` to a record without it, or use `json_lines`";

/// The row that is being built, and the columns that its file has so far.
#[derive(Default)]
pub struct Row {
    pub formulas: Formulas,
    /// The columns of all the records so far.
    columns: Vec<Column>,
    by_title: HashMap<String, usize>,
    /// Whether any record so far had a named field.
    pub has_header: bool,
    /// The current record's fields, quoted and escaped, without separators.
    fields: Vec<u8>,
    /// The column to try first: the one after the last that was filled, since fields come in the
    /// same order in each record.
    next_column: usize,
    /// How many columns the current record has filled.
    filled: usize,
    /// How many of the current record's fields are not null.
    values: usize,
    /// How many of the `values` are not empty text.
    texts: usize,
    /// Whether the current record contains `Some("")`.
    has_some_empty: bool,
    /// The groups around the current value, each with the number of `values` before it.
    groups: Vec<(Group, usize)>,
    displayed: String,
}

#[derive(Default)]
struct Column {
    title: String,
    /// Whether the title has a dot that is part of a name and does not mean nesting. Such a title
    /// is quoted.
    has_own_dot: bool,
    /// Where this record's value is in `fields`.
    field: Option<Range<usize>>,
    /// Set if the current record's value here is written as an empty field without being null.
    blank: Option<Blank>,
    /// The kinds of blank that this column has had, each of which is read back only once.
    blanks: Vec<Blank>,
}

/// A value that is written as an empty field, just as `None` is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Blank {
    /// A field that `skip_serializing_if` leaves out.
    Skipped,
    /// Empty text, which loses its quotes in a row that has no other value.
    Text,
}

impl Row {
    pub fn new(formulas: Formulas) -> Self {
        Self { formulas, ..Self::default() }
    }

    pub fn clear(&mut self) {
        self.columns.iter_mut().for_each(|column| (column.field, column.blank) = (None, None));
        self.fields.clear();
        self.groups.clear();
        (self.next_column, self.filled, self.values, self.texts) = (0, 0, 0, 0);
        self.has_some_empty = false;
    }

    pub fn width(&self) -> usize {
        self.columns.len()
    }

    pub fn last_title(&self) -> &str {
        self.columns.last().map_or("", |column| &column.title)
    }

    /// Refuses a record that has no fields, or whose row would be read back as another record.
    pub fn check(&self) -> Result<(), String> {
        match self.columns.first() {
            None => Err("the record has no fields".to_owned()),
            Some(first)
                if self.has_some_empty
                    && self.texts == 0
                    && self.values == 1
                    && !self.field(first).is_empty() =>
            {
                Err(format!(
                    "the field `{}`: it is `Some(\"\")` in a row with no other value, \
                     which CSV cannot tell from `None`\n{HELP}",
                    first.title
                ))
            }
            Some(_) if !self.has_header && self.filled < self.width() => Err(format!(
                "the record has {} values, and an earlier one had {}",
                self.filled,
                self.width()
            )),
            Some(_) => Ok(()),
        }
    }

    /// Remembers the record's [`Blank`]s, and returns whether one is the first of its kind in its
    /// column.
    pub fn note_blanks(&mut self) -> bool {
        let (is_empty, mut is_new) = (self.is_empty(), false);
        for Column { blank, blanks, .. } in &mut self.columns {
            blank.take_if(|blank| *blank == Blank::Text && !is_empty);
            if let Some(blank) = blank.filter(|blank| !blanks.contains(blank)) {
                blanks.push(blank);
                is_new = true;
            }
        }
        is_new
    }

    /// Refuses the record if one of its blanks has another value in `read`, which is the record
    /// that was read back from its row.
    pub fn check_blanks(&self, read: &Self) -> Result<(), String> {
        for column in &self.columns {
            let Some(&index) = read.by_title.get(&column.title) else { continue };
            let other = &read.columns[index];
            let problem = match (column.blank, other.blank, read.field(other)) {
                (Some(Blank::Skipped), None, []) => {
                    "it is skipped although it is not `None`, and CSV has one empty field for both\n\
                     help: remove its `skip_serializing_if`, or use `json_lines`"
                }
                (Some(Blank::Text), None | Some(Blank::Skipped), _) => {
                    "it is empty in a row with no other value, where CSV cannot tell it from a missing one\n\
                     help: `filter` such records out, or use `json_lines`"
                }
                _ => continue,
            };
            return Err(format!("the field `{}`: {problem}", column.title));
        }
        Ok(())
    }

    fn is_empty(&self) -> bool {
        self.texts == 0 && !self.has_some_empty
    }

    pub fn write_header(&self, bytes: &mut Vec<u8>) {
        if self.has_header {
            self.join(bytes, |column, bytes| {
                field::write(&column.title, self.formulas, column.has_own_dot, bytes);
            });
        }
    }

    pub fn write(&self, bytes: &mut Vec<u8>) {
        if !self.is_empty() {
            return self.join(bytes, |column, bytes| bytes.extend_from_slice(self.field(column)));
        }
        // Readers skip a blank row, so the first field's quotes show that this is a record.
        bytes.extend_from_slice(b"\"\"");
        self.join(bytes, |_, _| ());
    }

    fn field(&self, column: &Column) -> &[u8] {
        &self.fields[column.field.clone().unwrap_or_default()]
    }

    fn join(&self, bytes: &mut Vec<u8>, write: impl Fn(&Column, &mut Vec<u8>)) {
        for column in &self.columns {
            write(column, bytes);
            bytes.push(b',');
        }
        bytes.pop();
        bytes.push(b'\n');
    }

    /// The index of the column for the value at `path`, which is added if it is new. `None` for a
    /// null struct whose fields already have columns.
    #[inline]
    fn column(&mut self, path: &FieldPath, is_null: bool) -> Option<usize> {
        let title = &path.dotted;
        if self.columns.get(self.next_column).is_some_and(|column| column.title == *title) {
            return Some(self.next_column);
        }
        if let Some(&known) = self.by_title.get(title) {
            return Some(known);
        }
        let is_part =
            |it: &Column| it.title.strip_prefix(title).is_some_and(|it| it.starts_with(NESTING));
        if is_null && self.columns.iter().any(|column| !column.has_own_dot && is_part(column)) {
            return None;
        }
        let has_own_dot = title.matches(NESTING).count() >= path.depth.max(1);
        self.by_title.insert(title.clone(), self.columns.len());
        self.columns.push(Column { title: title.clone(), has_own_dot, ..Column::default() });
        Some(self.columns.len() - 1)
    }

    fn push_text(&mut self, text: &str, path: &FieldPath) {
        if text.is_empty() {
            self.texts -= 1;
            self.has_some_empty |= self.is_directly_in(Group::Some);
        }
        let is_quoted = field::may_pass_for_literal(text, path.type_name);
        field::write(text, self.formulas, is_quoted, &mut self.fields);
    }

    /// Writes `1e300` as `1.0e300` unless the field is a plain float, so that a type which can also
    /// hold text does not read it back as text.
    fn push_float(&mut self, text: &str, path: &FieldPath) {
        match text.split_once('e') {
            Some((whole, exponent))
                if !whole.contains('.') && !matches!(path.type_name, "f32" | "f64") =>
            {
                self.push(&format!("{whole}.0e{exponent}"));
            }
            _ => self.push(text),
        }
    }

    fn push(&mut self, literal: &str) {
        self.fields.extend_from_slice(literal.as_bytes());
    }

    fn is_directly_in(&self, group: Group) -> bool {
        self.groups.last().is_some_and(|(last, _)| *last == group)
    }
}

impl Visitor for Row {
    #[inline]
    fn value(&mut self, path: &FieldPath, value: Value<'_>) -> Result<(), String> {
        let is_null = matches!(value, Value::None | Value::Unit | Value::Skipped);
        let Some(column) = self.column(path, is_null) else { return Ok(()) };
        let start = self.fields.len();
        self.values += usize::from(!is_null);
        self.texts += usize::from(!is_null);
        match value {
            Value::Unit if self.is_directly_in(Group::Flattened) => {
                return Err(format!(
                    "it holds nothing, so inside a `flatten` its column cannot show that it is there\n{HELP}"
                ));
            }
            Value::None | Value::Unit | Value::Skipped => {}
            Value::Bool(it) => self.push(if it { "true" } else { "false" }),
            Value::Unsigned(it) => self.push(itoa::Buffer::new().format(it)),
            Value::Signed(it) => self.push(itoa::Buffer::new().format(it)),
            Value::F32(it) => self.push_float(ryu::Buffer::new().format(it), path),
            Value::F64(it) => self.push_float(ryu::Buffer::new().format(it), path),
            Value::Text(text) => self.push_text(text, path),
            Value::Displayed(it) => {
                let mut text = std::mem::take(&mut self.displayed);
                text.clear();
                write!(text, "{it}").map_err(|_| "it cannot be displayed")?;
                self.push_text(&text, path);
                self.displayed = text;
            }
            Value::Bytes(bytes) => {
                let text =
                    str::from_utf8(bytes).map_err(|_| format!("its bytes are not text\n{HELP}"))?;
                self.push_text(text, path);
            }
        }
        self.columns[column].blank = match value {
            Value::Skipped => Some(Blank::Skipped),
            Value::Text("") => Some(Blank::Text),
            _ => None,
        };
        (self.next_column, self.filled) = (column + 1, self.filled + 1);
        match self.columns[column].field.replace(start..self.fields.len()) {
            None => Ok(()),
            Some(_) => Err("the record has two fields of this name".to_owned()),
        }
    }

    #[inline]
    fn enter(&mut self, path: &FieldPath, group: Group) -> Result<(), String> {
        let kind = match (group, path.depth) {
            (Group::List, 1..) => "a list",
            (Group::Map, 1..) => "a map",
            (Group::Variant, 0) => {
                return Err("the record is an enum with data, which has no columns\n\
                            help: give it `#[serde(tag = \"type\")]`"
                    .to_owned());
            }
            _ => {
                self.has_header |= !matches!(group, Group::Some | Group::Tuple | Group::List);
                self.groups.push((group, self.values));
                return Ok(());
            }
        };
        Err(format!("it is {kind}, which has no fixed columns\n{HELP}"))
    }

    #[inline]
    fn leave(&mut self, _: &FieldPath, _: Group) -> Result<(), String> {
        match self.groups.pop() {
            Some((Group::Some | Group::Variant, before)) if before == self.values => Err(format!(
                "all that it holds is `None` or empty, so CSV cannot show that it is there\n{HELP}"
            )),
            _ => Ok(()),
        }
    }
}
