//! Deserializes the rows of one CSV file into records, and words the errors.

use std::fmt::Display;
use std::ops::Range;
use std::path::Path;

use chainfuse_core::Record;
use serde::de::Error as _;

use super::header::Header;
use super::rows::Row;
use crate::excerpt::excerpt;
use crate::files::cells::{
    self, Cause, CellError, CellKind, Context, Hint, MarkEvidence, Node, NodeDeserializer,
    PositionalDeserializer,
};
use crate::files::columns::Layout;
use crate::files::hive::Partitions;
use crate::files::input::{Decoding, ENCODING_HELP};
use crate::files::options::Dialect;
use crate::formula::{self, Formulas};

const TWO_MARKS: &str = "the file has both decimal commas, as in 12,5, and a number such as 1.234, \
    whose point may then group its digits\n\
    help: set `decimal_comma` and `grouped_digits` if it does";

/// Turns rows into records, with what is known of their file.
pub struct RowDecoder {
    pub layout: Layout,
    pub separator: u8,
    pub header: Option<Header>,
    pub partitions: Partitions,
    /// For a file without a header: the fields that its columns fill if they leave out those of the
    /// partition folders.
    beside_folders: Option<Node>,
    decoding: Decoding,
    context: Context,
    hints: Vec<Hint>,
    /// What the numerals of all the rows so far have shown of the decimal mark.
    marks: MarkEvidence,
    /// Present if the file sink wrote this file.
    sink: Option<SinkCells>,
}

/// The cells of a row that the file sink wrote. There, quotes mean text and a leading `'` escapes a
/// formula.
struct SinkCells {
    formulas: Formulas,
    spans: Vec<Range<usize>>,
    kinds: Vec<CellKind>,
}

/// Why a row does not make a record. The text follows the file's name in the message.
pub enum RecordError {
    /// Only this row is bad, and it can become a dead letter.
    Row(String),
    /// No other row can be trusted either, so the job fails.
    File(String),
}

impl RowDecoder {
    /// `formulas` is set for a file that the file sink wrote.
    pub fn new(
        path: &Path,
        formulas: Option<Formulas>,
        layout: Layout,
        dialect: &Dialect,
        decoding: Decoding,
    ) -> Result<Self, String> {
        let sink =
            formulas.map(|formulas| SinkCells { formulas, spans: Vec::new(), kinds: Vec::new() });
        let partitions = Partitions::of(path, layout)?;
        let mut notation = dialect.notation;
        notation.decimal_mark = notation.decimal_mark.or(sink.as_ref().map(|_| '.'));
        Ok(Self {
            layout,
            separator: dialect.separator.unwrap_or(b','),
            header: None,
            beside_folders: beside_folders(layout, &partitions),
            partitions,
            decoding,
            context: Context::new(notation, dialect.null_texts.clone()),
            hints: Vec::new(),
            marks: MarkEvidence::default(),
            sink,
        })
    }

    pub fn is_from_sink(&self) -> bool {
        self.sink.is_some()
    }

    pub fn doubt_point(&mut self) {
        self.context.notation.doubts_point = true;
    }

    /// Forgets the header and all that was learnt from rows, in order to try this `separator`.
    pub fn start_over(&mut self, separator: u8) {
        (self.separator, self.header, self.marks) = (separator, None, MarkEvidence::default());
        self.hints.clear();
    }

    pub fn set_header(&mut self, row: &Row) -> Result<(), String> {
        self.text(row)?;
        let header = Header::new(row, self.layout, self.sink.as_ref().map(|sink| sink.formulas));
        self.header = Some(header.map_err(|problem| self.locate(row, None, problem))?);
        Ok(())
    }

    /// The message for a header that names none of the record's fields.
    pub fn lacks_all(&self) -> Option<String> {
        let (Layout::Fields(fields), Some(header)) = (self.layout, &self.header) else {
            return None;
        };
        let field = fields.iter().find(|field| !self.partitions.has(field))?;
        let is_of_use = header.names().any(|name| self.layout.takes(name));
        (!is_of_use && self.partitions.is_empty()).then(|| self.lacks(field))
    }

    /// Whether `row` is blank or repeats the header, and so is not a record.
    #[inline]
    pub fn should_skip(&self, row: &Row) -> bool {
        !self.is_from_sink()
            && (row.is_blank() || self.header.as_ref().is_some_and(|it| it.repeats_as(row)))
    }

    #[inline(always)]
    pub fn record<T: Record>(&mut self, row: &Row) -> Result<T, RecordError> {
        let text = self.text(row).map_err(RecordError::Row)?;
        if let Some(header) = self.header.as_ref().filter(|it| it.titles.len() != row.fields.len())
        {
            return Err(RecordError::Row(self.ragged(row, header.titles.len())));
        }
        let (spans, kinds) = match &mut self.sink {
            Some(sink) => sink.classify(row, text),
            None => (&*row.fields, &[][..]),
        };
        let cells =
            cells::Row { text, spans, kinds, roles: &[], hints: &[], context: &self.context };
        let node = match &self.header {
            Some(header) => header.record.as_ref(),
            None => self
                .beside_folders
                .as_ref()
                .filter(|it| it.parts.iter().flatten().count() == spans.len()),
        };
        let (has_header, hints) = (self.header.is_some(), &mut self.hints);
        let record = match node {
            Some(node) if self.partitions.is_empty() => {
                cells::read(cells, hints, |row| T::deserialize(NodeDeserializer { node, row }))
            }
            Some(node) => self.partitions.read(|folders| {
                cells::read(cells, hints, |row| {
                    T::deserialize(folders.after(NodeDeserializer { node, row }))
                })
            }),
            None => cells::read(cells, hints, |row| by_position(row, has_header)),
        };
        let record = record.map_err(|problem| self.refusal(row, &problem))?;
        self.marks = self.marks.and(self.context.marks.get());
        if self.marks.has_decimal_comma && self.marks.has_doubtful_point {
            return Err(RecordError::File(self.locate(row, None, TWO_MARKS)));
        }
        Ok(record)
    }

    /// The text of the fields of `row`, or the message for bad encoding or bad quoting.
    #[inline]
    fn text<'a>(&self, row: &'a Row) -> Result<&'a str, String> {
        let text = str::from_utf8(row.text()).ok();
        let Some(text) =
            text.filter(|text| row.fields.iter().all(|it| text.is_char_boundary(it.end)))
        else {
            let column = row.texts().position(|field| str::from_utf8(field).is_err());
            return Err(self.locate(
                row,
                column,
                format!("this is not valid UTF-8\n{ENCODING_HELP}"),
            ));
        };
        self.decoding.check(text).map_err(|problem| self.locate(row, None, problem))?;
        if row.misquoted.is_some() {
            let problem = format!(
                "text follows its closing quote: {:?}\n\
                 help: a quote inside quotes is written twice, and `separator` is {:?}",
                row.excerpt(),
                char::from(self.separator),
            );
            return Err(self.locate(row, row.misquoted, problem));
        }
        Ok(text)
    }

    #[cold]
    fn refusal(&self, row: &Row, problem: &CellError) -> RecordError {
        let is_in_header = |header: &Header, field| header.names().any(|name| name == field);
        match (problem.cause(), &self.header) {
            // Another variant may do without the column.
            (Cause::MissingField(field), Some(header))
                if !is_in_header(header, *field) && !self.context.has_tag() =>
            {
                RecordError::File(self.lacks(field))
            }
            _ => RecordError::Row(self.locate(row, problem.cell(), problem)),
        }
    }

    fn lacks(&self, field: &str) -> String {
        let lacks = |it: &Header| format!("line {}: {}", it.line, it.lacks(field, self.separator));
        self.header.as_ref().map(lacks).unwrap_or_default()
    }

    #[cold]
    fn ragged(&self, row: &Row, wanted: usize) -> String {
        let (found, text) = (row.fields.len(), row.excerpt());
        let help = match row.texts().last() {
            _ if found < wanted => "",
            Some([]) => {
                "\nhelp: a value that holds the separator has to be in quotes, \
                 and a row must not end with a separator unless the header does"
            }
            _ => "\nhelp: a value that holds the separator has to be in quotes",
        };
        let problem = format!("the row has {found} fields, and the header has {wanted}: {text:?}");
        self.locate(row, None, problem + help)
    }

    #[cold]
    pub fn locate(&self, row: &Row, column: Option<usize>, problem: impl Display) -> String {
        let title = |index| {
            Some(format!(" ({:?})", excerpt(self.header.as_ref()?.titles.get(index)? as &String)))
        };
        let column = column.map(|index: usize| {
            format!(", column {}{}", index + 1, title(index).unwrap_or_default())
        });
        format!("line {}{}: {problem}", row.line, column.unwrap_or_default())
    }
}

/// The fields that no partition folder fills, each with the next column. `None` unless the record
/// is a struct and some folder fills a field.
fn beside_folders(layout: Layout, partitions: &Partitions) -> Option<Node> {
    let (Layout::Fields(fields), false) = (layout, partitions.is_empty()) else { return None };
    let names = fields.iter().filter(|field| !partitions.has(field)).map(|&it| it.to_owned());
    let part = |(cell, name)| Node { name, cell: Some(cell), ..Node::default() };
    Some(Node { parts: Some(names.enumerate().map(part).collect()), ..Node::default() })
}

#[inline]
fn by_position<T: Record>(row: &cells::Row<'_>, has_header: bool) -> Result<T, CellError> {
    let mut cells = PositionalDeserializer::new(row);
    let record = T::deserialize(&mut cells)?;
    let (found, taken) = (row.spans.len(), cells.taken());
    // Without a header, nothing else would notice a value that holds the separator.
    if !has_header && found > taken {
        let problem = format!("the row has {found} fields, and the record has {taken}");
        return Err(CellError::custom(problem));
    }
    Ok(record)
}

impl SinkCells {
    fn classify(&mut self, row: &Row, text: &str) -> (&[Range<usize>], &[CellKind]) {
        self.spans.clone_from(&row.fields);
        self.kinds.clear();
        let is_empty_record = row.is_empty_record();
        for (column, span) in self.spans.iter_mut().enumerate() {
            let is_marked =
                self.formulas == Formulas::Escaped && formula::is_marked(&text[span.clone()]);
            span.start += usize::from(is_marked);
            self.kinds.push(match (is_marked || row.is_quoted(column), Range::is_empty(span)) {
                (true, _) if !is_empty_record => CellKind::Text,
                (_, true) => CellKind::Blank,
                (_, false) => CellKind::Field,
            });
        }
        (&self.spans, &self.kinds)
    }
}
