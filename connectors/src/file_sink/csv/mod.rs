//! The CSV format of the file sink.
//!
//! Each scalar goes into the column that its path names, such as `window.start`. A file's header
//! comes from its first record. A later record that needs more columns, as another variant of a
//! tagged enum may, starts a new file.

mod field;
mod row;

use chainfuse_core::{Record, Result};

use super::encode::{Encoder, Format, Options};
use crate::files::first_record;
use crate::formats::Csv;
use crate::formula::Formulas;
use crate::part_file::RAW_CSV;
use crate::walk::{FieldPath, walk};
use row::Row;

/// How often a partition may gain columns. Without a limit, maps with ever new keys would start a
/// file for each record.
const MOST_WIDENINGS: usize = 100;

impl<T: Record> Format<T> for Csv {
    type Encoder = CsvEncoder;
    const EXTENSION: &'static str = "csv";

    fn start(options: Options) -> Result<CsvEncoder> {
        Ok(CsvEncoder { row: Row::new(options.formulas), ..CsvEncoder::default() })
    }

    fn extension(options: &Options) -> &'static str {
        if options.formulas == Formulas::Raw { RAW_CSV } else { "csv" }
    }
}

#[derive(Default)]
pub struct CsvEncoder {
    row: Row,
    path: FieldPath,
    /// The number of columns in the file, once it has a row.
    width: Option<usize>,
    /// How often this partition has started a new file for more columns.
    widenings: usize,
}

impl CsvEncoder {
    /// Reads the current row back as the source would, and refuses the record if one of its empty
    /// fields would come back as another value.
    #[cold]
    fn read_back<T: Record>(&mut self) -> Result<(), String> {
        let (mut table, mut row) = (Vec::new(), Row::default());
        self.row.write_header(&mut table);
        self.row.write(&mut table);
        match first_record::<T>(table, self.row.formulas, self.row.has_header) {
            Some(read) if walk(&read, &mut self.path, &mut row).is_ok() => {
                self.row.check_blanks(&row)
            }
            // A type that is only ever written need not be readable.
            _ => Ok(()),
        }
    }
}

impl<T: Record> Encoder<T> for CsvEncoder {
    fn encode(&mut self, record: &T, bytes: &mut Vec<u8>) -> Result<()> {
        self.row.clear();
        walk(record, &mut self.path, &mut self.row)?;
        self.row.check()?;
        if self.row.note_blanks() {
            self.read_back::<T>()?;
        }
        match self.width {
            None => {
                self.width = Some(self.row.width());
                self.row.write_header(bytes);
            }
            Some(width) if width == self.row.width() => {}
            Some(_) if self.widenings < MOST_WIDENINGS => {
                self.widenings += 1;
                return Ok(());
            }
            Some(_) => {
                return Err(format!(
                    "records have brought new columns {MOST_WIDENINGS} times, and now `{}`\n\
                     help: CSV suits records that have the same fields; use `json_lines`",
                    self.row.last_title()
                )
                .into());
            }
        }
        self.row.write(bytes);
        Ok(())
    }

    fn is_outgrown(&self) -> bool {
        self.width.is_some_and(|width| width != self.row.width())
    }

    fn successor(&mut self) -> Option<Self> {
        (self.widenings > 0).then(|| Self { width: None, ..std::mem::take(self) })
    }
}
