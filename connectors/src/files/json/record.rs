//! Deserializes one JSON value into a record.
//!
//! Nearly all values go through the [quick parser](super::quick), and the unusual ones through
//! `serde_json`. If that refuses one, or would round one of its numbers, the value is split into
//! [cells](crate::files::cells) and read as a CSV row is.

use std::collections::HashMap;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;
use std::path::Path;

use chainfuse_core::Record;
use chainfuse_core::schema::has_untyped_part;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::error::Category;
use serde_json::value::RawValue;

use super::quick::QuickJson;
use super::scan::{deeper_than, has_lossy_number, with_finite_numbers};
use crate::excerpt::excerpt;
use crate::files::cells::{
    self, CellError, CellKind, Context, Node, NodeDeserializer, Notation, Row, fits_a_float,
    is_extreme, may_be_float,
};
use crate::files::columns::Layout;
use crate::files::hive::Partitions;
use crate::files::input::ENCODING_HELP;

/// The nesting limit of `serde_json`.
const MOST_LEVELS: usize = 127;

/// Serde has no longer tuples, so the elements of a longer list are all of one type.
const LONGEST_TUPLE: usize = 16;

pub struct Parser {
    partitions: Partitions,
    /// Tests whether a number survives the way through an `f64`. It is present if some field calls
    /// `deserialize_any`, as a decimal does, and so would be given a float.
    float_will_do: Option<fn(&str) -> bool>,
}

/// Why a JSON value does not make a record.
pub struct BadValue {
    /// The offset of the problem in the value's text.
    offset: usize,
    field: String,
    problem: String,
    /// What may be wrong with the file that it is from.
    help: String,
}

impl Parser {
    pub fn new<T: Record>(path: &Path) -> Result<Self, String> {
        Ok(Self { partitions: Partitions::of(path, Layout::of::<T>())?, ..Self::plain::<T>() })
    }

    /// A parser of values that lie in no folder.
    pub fn plain<T: Record>() -> Self {
        let takes_all =
            ["[]", "{}", "\"?\"", "0.5"].iter().all(|it| serde_json::from_str::<T>(it).is_ok());
        // A type such as `serde_json::Value` has no decimals, and keeps a float as a float.
        let float_will_do =
            if takes_all { may_be_float } else { |it: &str| fits_a_float(it) && !is_extreme(it) };
        let float_will_do = has_untyped_part::<T>().then_some(float_will_do);
        Self { partitions: Partitions::default(), float_will_do }
    }

    #[inline(always)]
    pub fn record<T: Record>(&mut self, text: &str) -> Result<T, Box<BadValue>> {
        let mut json = QuickJson::new(text, self.float_will_do);
        match self.deserialize(&mut json) {
            Ok(record) if json.end().is_ok() => Ok(record),
            _ => self.parse_unusual(text),
        }
    }

    #[inline(always)]
    fn deserialize<'a, T: Record, D: Deserializer<'a>>(&'a self, json: D) -> Result<T, D::Error> {
        if self.partitions.is_empty() { T::deserialize(json) } else { self.with_folders(json) }
    }

    #[inline(never)]
    fn with_folders<'a, T: Record, D: Deserializer<'a>>(&'a self, json: D) -> Result<T, D::Error> {
        T::deserialize(self.partitions.after(json))
    }

    #[inline(never)]
    fn parse_unusual<T: Record>(&mut self, text: &str) -> Result<T, Box<BadValue>> {
        let mut json = serde_json::Deserializer::from_str(text);
        if !self.float_will_do.is_some_and(|will_do| has_lossy_number(text, will_do))
            && let Ok(record) = self.deserialize(&mut json)
            && json.end().is_ok()
        {
            return Ok(record);
        }
        self.parse_as_cells(text)
    }

    #[inline(never)]
    fn parse_as_cells<T: Record>(&mut self, text: &str) -> Result<T, Box<BadValue>> {
        let (cells, root) = Cells::of(text)?;
        let Cells { text, spans, kinds, roles, .. } = &cells;
        let mut read = |has_integer_names| {
            let mut context = Context::new(Notation::POINT, Vec::new());
            context.has_integer_names = has_integer_names;
            let row = Row { text, spans, kinds, roles, hints: &[], context: &context };
            self.partitions.read(|partitions| {
                cells::read(row, &mut Vec::new(), |row| {
                    let tree = NodeDeserializer { node: &root, row };
                    if partitions.is_empty() || root.parts.is_none() {
                        tree.deserialize(PhantomData)
                    } else {
                        T::deserialize(partitions.after(tree))
                    }
                })
            })
        };
        // JSON writes the integer keys of a map as text, which serde's buffer does not undo.
        let record = read(false).or_else(|problem| read(true).map_err(|_| problem));
        record.map_err(|problem| cells.bad_value(&root, &problem).into())
    }
}

/// The values in a document, each with the text that it stands for.
#[derive(Default)]
struct Cells {
    text: String,
    spans: Vec<Range<usize>>,
    kinds: Vec<CellKind>,
    roles: Vec<usize>,
    /// Where each cell starts in the document.
    offsets: Vec<usize>,
}

/// The text of a document, and a copy for the parser with numbers in place of `NaN` and `Infinity`.
struct Document<'a> {
    written: &'a str,
    parsed: &'a str,
}

impl Cells {
    fn of(written: &str) -> Result<(Self, Node), BadValue> {
        if let Some(offset) = deeper_than(MOST_LEVELS, written.as_bytes()) {
            let problem = format!("it is nested more than {MOST_LEVELS} levels deep");
            return Err(BadValue::at(offset, problem));
        }
        let finite = with_finite_numbers(written.as_bytes());
        let document = Document { written, parsed: &String::from_utf8_lossy(&finite) };
        let value = serde_json::from_str(document.parsed).map_err(|it| malformed(written, &it))?;
        let mut cells = Self::default();
        let root = cells.add(String::new(), value, &document)?;
        cells.roles = vec![0; cells.spans.len()];
        cells.assign_roles(&root, 0, &mut HashMap::new());
        Ok((cells, root))
    }

    fn add(
        &mut self,
        name: String,
        value: &RawValue,
        document: &Document<'_>,
    ) -> Result<Node, BadValue> {
        let (json, start) = (value.get(), self.text.len());
        let offset = json.as_ptr().addr() - document.parsed.as_ptr().addr();
        let invalid = |error| BadValue::at(offset, invalid(&error));
        let (kind, parts) = match json.as_bytes() {
            [b'{', ..] => {
                (CellKind::Null, Some(serde_json::from_str::<Entries>(json).map_err(invalid)?.0))
            }
            [b'[', ..] => {
                let elements: Vec<_> = serde_json::from_str(json).map_err(invalid)?;
                (
                    CellKind::Null,
                    Some((0..).map(|index: usize| index.to_string()).zip(elements).collect()),
                )
            }
            [b'"', ..] => {
                self.text += &serde_json::from_str::<String>(json).map_err(invalid)?;
                (CellKind::Text, None)
            }
            b"null" => (CellKind::Null, None),
            _ => {
                self.text += &document.written[offset..][..json.len()];
                (CellKind::Literal, None)
            }
        };
        let cell = Some(self.spans.len());
        self.spans.push(start..self.text.len());
        self.kinds.push(kind);
        self.offsets.push(offset);
        let mut add = |(name, value)| self.add(name, value, document);
        let parts = parts.map(|parts| parts.into_iter().map(&mut add).collect()).transpose()?;
        Ok(Node { name, cell, parts, is_list: json.starts_with('['), ..Node::default() })
    }

    /// Gives `node` this [role](Row::roles), and recurses. `known` maps a parent's role and a
    /// part's name to the part's role.
    fn assign_roles<'a>(
        &mut self,
        node: &'a Node,
        role: usize,
        known: &mut HashMap<(usize, &'a str), usize>,
    ) {
        self.roles[node.cell.unwrap_or(0)] = role;
        let parts = node.parts.as_deref().unwrap_or_default();
        for part in parts {
            let name = if node.is_list && parts.len() > LONGEST_TUPLE { "" } else { &part.name };
            let new = known.len() + 1;
            let role = *known.entry((role, name)).or_insert(new);
            self.assign_roles(part, role, known);
        }
    }

    fn bad_value(&self, root: &Node, problem: &CellError) -> BadValue {
        let cell = problem.cell().unwrap_or(0);
        let mut path = root.path_to(cell).unwrap_or_default();
        path.reverse();
        BadValue { field: path.join("."), ..BadValue::at(self.offsets[cell], problem.to_string()) }
    }
}

/// The entries of an object, in their order and with any repeated keys.
struct Entries<'a>(Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for Entries<'de> {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Entries<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut object: A) -> Result<Self, A::Error> {
        while let Some(entry) = object.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}

/// The parser's message without its line and column, which are relative to the value and not to the
/// file.
fn invalid(error: &serde_json::Error) -> String {
    let (message, place) =
        (error.to_string(), format!(" at line {} column {}", error.line(), error.column()));
    format!("this is not valid JSON: {}", message.trim_end_matches(&place))
}

fn malformed(text: &str, error: &serde_json::Error) -> BadValue {
    let above = text.split_inclusive('\n').take(error.line().saturating_sub(1));
    let offset = above.map(str::len).sum::<usize>() + error.column().saturating_sub(1);
    let help = match error.classify() {
        _ if text.contains('\0') => format!("\n{ENCODING_HELP}"),
        Category::Eof => {
            "\nhelp: the file starts with a value a line, so each has to be whole on its line"
                .into()
        }
        _ if offset < 2 => {
            format!(": {:?}\nhelp: `skip_rows` passes lines above the data", excerpt(text.trim()))
        }
        _ => String::new(),
    };
    BadValue { help, ..BadValue::at(offset, invalid(error)) }
}

impl BadValue {
    fn at(offset: usize, problem: String) -> Self {
        Self { offset, field: String::new(), problem, help: String::new() }
    }

    fn field(&self) -> String {
        match &*self.field {
            "" => String::new(),
            field => format!(", field `{}`", excerpt(field)),
        }
    }

    /// The message for a value that stands alone.
    #[cfg(feature = "kafka")]
    pub fn describe_alone(&self) -> String {
        format!("at byte {}{}: {}", self.offset + 1, self.field(), self.problem)
    }

    /// Returns how many lines of `text` lie above the problem, and the part of the message that
    /// follows the line number. `text` starts after `indent` bytes of its first line in the file.
    pub fn describe(&self, text: &str, indent: u64) -> (u64, String) {
        let before = &text.as_bytes()[..self.offset.min(text.len())];
        let mut lines = before.rsplit(|&byte| byte == b'\n');
        let (within, above) = (lines.next().unwrap_or_default().len() as u64, lines.count() as u64);
        let column = 1 + within + if above == 0 { indent } else { 0 };
        (above, format!(", column {column}{}: {}{}", self.field(), self.problem, self.help))
    }
}
