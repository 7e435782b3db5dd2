//! CSV files, a row to a record.
//!
//! Only a reader that has come from the top knows whether a line ending lies inside quotes. So a
//! part in the middle of a file first passes the rows before it, without making records of them.

mod record;
mod rows;
mod value;

use std::fmt::Display;
use std::path::Path;

use chainfuse_core::{BoxError, Record, Result};

use super::columns::Layout;
use super::cursor::{Cursor, Format, Options, Step, excerpt};
use super::input::{ENCODING_HELP, TextFile};
use super::split::FileSplit;
use crate::formats::Csv;
use record::Fields;
use rows::{Row, Rows, Stuck};
use value::Problem;

#[derive(Clone)]
pub struct Dialect {
    pub separator: u8,
    pub header: Option<bool>,
    pub decimal_comma: bool,
    pub null_texts: Vec<String>,
}

impl Default for Dialect {
    fn default() -> Self {
        Self { separator: b',', header: None, decimal_comma: false, null_texts: Vec::new() }
    }
}

impl<T: Record> Format<T> for Csv {
    type Cursor = Table;
    const NAME: &'static str = "CSV";

    fn open(path: &Path, split: &FileSplit, options: &Options) -> Result<Table> {
        Table::open(path, split, options, Layout::of::<T>())
    }
}

/// One open split.
pub struct Table {
    file: TextFile,
    dialect: Dialect,
    rows: Rows,
    header: Option<Header>,
    start: u64,
    end: u64,
    /// The offset and the line after the last row that was read whole.
    position: (u64, u64),
}

struct Header {
    line: u64,
    /// Its fields, joined as those of a row are.
    text: Vec<u8>,
    titles: Vec<String>,
    /// What the record knows each column by.
    names: Vec<String>,
}

impl Table {
    fn open(path: &Path, split: &FileSplit, options: &Options, layout: Layout) -> Result<Self> {
        let Options { text, dialect, .. } = options;
        let has_header = dialect.header.or((layout != Layout::Positions).then_some(true)).ok_or(
            "the record has no named fields, so say with `header` whether the first row is one",
        )?;
        let file = TextFile::of_split(path, split, options);
        let rows = |input, line| Rows::new(input, line, dialect.separator, text.max_line_bytes);
        let mut this = Self {
            rows: rows(file.open_body()?, text.skip_rows.saturating_add(1)),
            file,
            dialect: dialect.clone(),
            header: None,
            start: split.start,
            end: split.end,
            position: (split.start, split.line),
        };
        while has_header && this.header.is_none() && this.find_row()? {
            this.read_row()?;
            if !this.rows.row.is_blank() {
                this.read_header(layout)?;
            }
        }
        if split.line > 1 && split.start > this.rows.input.offset {
            this.rows = rows(this.file.open(split.start)?, split.line);
        }
        Ok(this)
    }

    #[inline]
    fn find_row(&mut self) -> Result<bool> {
        self.rows.find_row().map_err(|error| self.file.cannot_read(&error))
    }

    #[inline]
    fn read_row(&mut self) -> Result<()> {
        self.rows.read_row().map_err(|stuck| match stuck {
            Stuck::Io(error) => self.file.cannot_read(&error),
            Stuck::Problem(problem) => self.locate(None, problem).into(),
        })
    }

    fn read_header(&mut self, layout: Layout) -> Result<()> {
        let (row, fields) = (&self.rows.row, self.fields()?);
        let titles: Vec<_> = fields.texts().map(str::to_owned).collect();
        let names = layout.names(fields.texts()).map_err(|problem| self.locate(None, problem))?;
        let is_of_use = names.iter().any(|name| layout.takes(name));
        self.header = Some(Header { line: row.line, text: row.text().to_owned(), titles, names });
        match layout {
            Layout::Fields([first, ..]) if !is_of_use => Err(self.lacks(first)),
            _ => Ok(()),
        }
    }

    /// The fields of the current row, or the message for why they cannot be trusted.
    #[inline]
    fn fields(&self) -> Result<Fields<'_>, String> {
        let row = &self.rows.row;
        let text = str::from_utf8(row.text()).ok();
        let Some(text) =
            text.filter(|text| row.fields.iter().all(|it| text.is_char_boundary(it.end)))
        else {
            let is_invalid = |field: &std::ops::Range<usize>| {
                str::from_utf8(&row.text()[field.clone()]).is_err()
            };
            let problem = format!("this is not valid UTF-8\n{ENCODING_HELP}");
            return Err(self.locate(row.fields.iter().position(is_invalid), problem));
        };
        self.rows.input.decoding.check(text).map_err(|problem| self.locate(None, problem))?;
        if row.misquoted.is_some() {
            return Err(self.locate(
                row.misquoted,
                format_args!(
                    "text follows its closing quote: {:?}\n\
                 help: a quote inside quotes is written twice, and `separator` is {:?}",
                    excerpt(String::from_utf8_lossy(&row.raw).trim_end()),
                    char::from(self.dialect.separator),
                ),
            ));
        }
        let names = self.header.as_ref().map(|header| &*header.names);
        Ok(Fields { text, places: &row.fields, names, dialect: &self.dialect })
    }

    #[inline]
    fn record<T: Record>(&self) -> Result<Step<T>> {
        let row = &self.rows.row;
        if row.is_blank() || self.header.as_ref().is_some_and(|header| header.repeats_as(row)) {
            return Ok(Step::Skipped);
        }
        let error = match self.fields() {
            Ok(fields) if fields.names.is_some_and(|names| names.len() != row.fields.len()) => {
                self.ragged(fields)
            }
            Ok(fields) => match T::deserialize(fields) {
                Ok(record) => return Ok(Step::Record(record)),
                Err(Problem::MissingField(field)) => return Err(self.lacks(field)),
                Err(Problem::Invalid { column, message }) => self.locate(column, message),
            },
            Err(error) => error,
        };
        Ok(Step::bad(&row.raw, error))
    }

    #[cold]
    fn ragged(&self, fields: Fields<'_>) -> String {
        let (found, wanted) = (fields.places.len(), fields.names.unwrap_or_default().len());
        let text = excerpt(String::from_utf8_lossy(&self.rows.row.raw).trim_end());
        let help = match fields.texts().last() {
            _ if found < wanted => "",
            Some("") => "\nhelp: it ends with a separator, and the header does not",
            _ => "\nhelp: a value that holds the separator has to be in quotes",
        };
        let problem = format!("the row has {found} fields, and the header has {wanted}: {text:?}");
        self.locate(None, problem + help)
    }

    /// The error for a header that does not name `field`. No row could be read with it.
    #[cold]
    fn lacks(&self, field: &str) -> BoxError {
        let (line, titles) = self.header.as_ref().map_or((1, &[][..]), |it| (it.line, &it.titles));
        let (all, separator) = (titles.concat(), char::from(self.dialect.separator));
        let other =
            [';', '\t', '|', ','].into_iter().find(|&it| it != separator && all.contains(it));
        let help = match other {
            _ if all.contains('\0') => ENCODING_HELP.to_owned(),
            Some(other) => format!(
                "help: set `separator` to {other:?}, and `skip_rows` if the header is further down"
            ),
            None => {
                "help: set `skip_rows` if the header is further down, or `header` if there is none"
                    .to_owned()
            }
        };
        let (path, titles) = (self.file.path.display(), excerpt(&format!("{titles:?}")));
        format!(
            "{path}, line {line}: no column is named `{field}`; \
             split at {separator:?}, the header is {titles}\n{help}"
        )
        .into()
    }

    #[cold]
    fn locate(&self, column: Option<usize>, problem: impl Display) -> String {
        let title = |index| {
            self.header
                .as_ref()?
                .titles
                .get(index)
                .map(|it: &String| format!(" ({:?})", excerpt(it)))
        };
        let column = column.map(|index: usize| {
            format!(", column {}{}", index + 1, title(index).unwrap_or_default())
        });
        let (path, line) = (self.file.path.display(), self.rows.row.line);
        format!("{path}, line {line}{}: {problem}", column.unwrap_or_default())
    }
}

impl Header {
    /// As where files have been joined. In a table of one column it may as well be a value.
    #[inline]
    fn repeats_as(&self, row: &Row) -> bool {
        let fields = row.fields.iter().map(|field| &row.text()[field.clone()]);
        self.text == row.text()
            && self.titles.len() > 1
            && fields.eq(self.titles.iter().map(String::as_bytes))
    }
}

impl<T: Record> Cursor<T> for Table {
    #[inline]
    fn step(&mut self) -> Result<Step<T>> {
        if !self.find_row()? || self.rows.input.offset >= self.end {
            return Ok(Step::End);
        }
        let is_own = self.rows.input.offset >= self.start;
        self.read_row()?;
        self.position = (self.rows.input.offset, self.rows.line);
        if is_own { self.record() } else { Ok(Step::Skipped) }
    }

    fn offset(&self) -> u64 {
        self.rows.input.offset
    }

    fn advance(&self, split: &mut FileSplit) {
        if self.position.0 >= self.start {
            (split.start, split.line) = self.position;
            split.seen = Some(self.file.seen.get());
        }
    }
}
