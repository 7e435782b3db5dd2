//! Parses a CSV header into the tree of fields that its columns fill.

use super::rows::Row;
use crate::excerpt::excerpt;
use crate::files::cells::Node;
use crate::files::columns::Layout;
use crate::files::input::ENCODING_HELP;
use crate::files::options::SEPARATORS;
use crate::formula::{self, Formulas};
use crate::walk::NESTING;

/// A title with more levels is taken as one name, which bounds the depth of a record.
const MOST_LEVELS: usize = 127;

pub struct Header {
    pub line: u64,
    pub titles: Vec<String>,
    /// The fields that the columns fill. `None` if the record takes the columns in their order.
    pub record: Option<Node>,
}

impl Header {
    /// Parses `row` as a header. `formulas` is set for a file that the file sink wrote, where a dot
    /// in an unquoted title always means nesting.
    pub fn new(row: &Row, layout: Layout, formulas: Option<Formulas>) -> Result<Self, String> {
        let mut titles: Vec<String> =
            row.texts().map(|text| String::from_utf8_lossy(text).into()).collect();
        let is_marked =
            |title: &&mut String| formulas == Some(Formulas::Escaped) && formula::is_marked(title);
        titles.iter_mut().filter(is_marked).for_each(|title| _ = title.remove(0));
        let names = layout.names(titles.iter().map(String::as_str))?;
        let mut record = Node { parts: Some(Vec::new()), ..Node::default() };
        for (column, name) in names.iter().enumerate() {
            let is_nested = name.split_once(NESTING).is_some_and(|(field, _)| match layout {
                Layout::Fields(_) if layout.takes(name) => false,
                _ if formulas.is_some() => !row.is_quoted(column),
                // In other files, `note.1` may well be just another column beside `note`.
                Layout::Fields(_) => layout.takes(field) && !names.iter().any(|it| it == field),
                Layout::Names => false,
                Layout::Positions => field.parse::<usize>().is_ok(),
            });
            if is_nested && name.matches(NESTING).count() < MOST_LEVELS {
                name.split(NESTING).fold(&mut record, part_of).cell = Some(column);
            } else {
                let part = part_of(&mut record, name);
                match part.cell {
                    None => part.cell = Some(column),
                    Some(_) if layout == Layout::Names && !name.is_empty() => {
                        return Err(format!("two columns are named {:?}", excerpt(name)));
                    }
                    Some(_) => {}
                }
            }
        }
        find_lists(&mut record);
        for part in record.parts.iter_mut().flatten() {
            part.is_absent_if_null = layout == Layout::Names;
        }
        let is_nested = record.parts.iter().flatten().any(|part| part.parts.is_some());
        record.is_list &= layout == Layout::Positions;
        let record = (layout != Layout::Positions || is_nested && record.is_list).then_some(record);
        Ok(Self { line: row.line, titles, record })
    }

    /// The names that the record knows the columns by.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.record.iter().flat_map(|record| record.parts.iter().flatten()).map(|it| &*it.name)
    }

    /// Whether `row` repeats the header, as it does where files have been concatenated. This is
    /// never assumed with one column, where the title may as well be a value.
    #[inline]
    pub fn repeats_as(&self, row: &Row) -> bool {
        self.titles.len() > 1 && row.texts().eq(self.titles.iter().map(String::as_bytes))
    }

    /// The message for a header that does not name `field`.
    pub fn lacks(&self, field: &str, separator: u8) -> String {
        let (all, separator) = (self.titles.concat(), char::from(separator));
        let other = SEPARATORS.map(char::from);
        let help = match other.into_iter().find(|&it| it != separator && all.contains(it)) {
            _ if all.contains('\0') => ENCODING_HELP.to_owned(),
            Some(other) => format!("help: if {other:?} lies between the columns, set `separator`"),
            None => "help: set `header` if there is none, or `separator` or `skip_rows`".to_owned(),
        };
        let titles = excerpt(&format!("{:?}", self.titles));
        format!(
            "no column is named `{field}`; split at {separator:?}, the header is {titles}\n{help}"
        )
    }
}

/// The part of `node` with this name, which is added if it is new.
fn part_of<'a>(node: &'a mut Node, name: &str) -> &'a mut Node {
    // Only nested columns and mistakes repeat a name, so a search of a very wide header is cut
    // short.
    const NEIGHBOURS: usize = 1000;
    let parts = node.parts.get_or_insert_default();
    let back = parts.iter().rev().take(NEIGHBOURS).position(|part| part.name == name);
    if back.is_none() {
        parts.push(Node { name: name.to_owned(), is_optional: true, ..Node::default() });
    }
    let index = parts.len() - 1 - back.unwrap_or(0);
    &mut parts[index]
}

/// Marks the nodes whose parts are named 0, 1, 2 and so on as lists, since that is how tuples are
/// written.
fn find_lists(node: &mut Node) {
    let Some(parts) = &mut node.parts else { return };
    node.is_list = parts.iter().zip(0_usize..).all(|(part, index)| part.name.parse() == Ok(index));
    parts.iter_mut().for_each(find_lists);
}
