//! Records as the rows of a Parquet file.

mod columns;
mod keys;

use std::sync::Arc;

use chainfuse_core::time::TimeFormat;
use chainfuse_core::{Record, Result};
pub use columns::Columns;

use super::FileSink;
use super::encode::{Encoder, Format, Options};
use super::partition::Partition;
use crate::formats::Parquet;
use crate::logical::marking;
use crate::logical::tree::Tree;
use crate::parquet::column::{Column, Data};
use crate::parquet::column_type::ColumnType;
use crate::parquet::store::push_record;
use crate::parquet::write::ParquetWriter;

/// The memory at which the rows of one file are written as a row group.
const ROW_GROUP_BYTES: usize = 16 << 20;

impl<T> FileSink<T, Parquet> {
    /// Stores a field in a column of Parquet's own type for it, rather than as text.
    ///
    /// `path` is the field's name, or such as `order.total` for one within another. It reaches through
    /// options, lists and the values of maps. A path that names no field fails the job as it starts,
    /// and so does, when it comes, a value that the column cannot hold exactly.
    ///
    /// ```
    /// # use chainfuse::{connectors::formats::ColumnType, prelude::*};
    /// #[derive(Serialize, Deserialize)]
    /// struct Invoice {
    ///     cents: u128,
    ///     due: String,
    /// }
    ///
    /// let invoices = file_sink("invoices")
    ///     .parquet::<Invoice>()
    ///     .column("cents", ColumnType::Decimal { precision: 38, scale: 0 })
    ///     .column("due", ColumnType::Date);
    /// ```
    pub fn column(mut self, path: &str, column_type: ColumnType) -> Self {
        self.options.columns = Arc::new(self.options.columns.and(path, column_type));
        self
    }
}

impl<T: Record> Format<T> for Parquet {
    type Encoder = ParquetEncoder;
    const EXTENSION: &'static str = "parquet";
    const CAN_STAY_OPEN: bool = false;

    fn start(options: Options) -> Result<ParquetEncoder> {
        let rows = Column::new(Data::Struct(options.columns.known::<T>(None)?));
        let (columns, partition) = (options.columns, Partition::default());
        Ok(ParquetEncoder {
            columns,
            partition,
            rows,
            pending: 0,
            file: ParquetWriter::default(),
            is_outgrown: false,
        })
    }

    fn partition(name: String, record: &T) -> Result<Partition> {
        let keys = if name.contains('=') { keys::find(&name, &tree(record)?) } else { Vec::new() };
        Ok(Partition { name, keys })
    }
}

fn tree(record: &impl Record) -> Result<Tree> {
    Ok(marking(TimeFormat::new()).apply(|| Tree::of(record))?)
}

pub struct ParquetEncoder {
    columns: Arc<Columns>,
    partition: Partition,
    /// The row group that is being gathered, and the memory that it takes.
    rows: Column,
    pending: usize,
    file: ParquetWriter,
    is_outgrown: bool,
}

impl ParquetEncoder {
    /// The fields of `record` that have no column yet.
    fn new_fields<'a>(&self, record: &'a Tree) -> Vec<&'a str> {
        let (names, columns) = (record.fields().iter().map(|it| &*it.0), self.rows.children());
        let is_new = |&(place, name): &(usize, &str)| {
            columns.get(place).is_none_or(|it| *it.name != *name) && self.rows.child(name).is_none()
        };
        names.enumerate().filter(is_new).map(|(_, name)| name).collect()
    }

    fn write_row_group(&mut self, bytes: &mut Vec<u8>) -> Result<()> {
        if self.rows.len() > 0 {
            self.file.write(&keys::stored(&self.partition, &self.rows).0, bytes)?;
            self.rows.clear();
            self.pending = 0;
        }
        Ok(())
    }
}

impl<T: Record> Encoder<T> for ParquetEncoder {
    fn set_partition(&mut self, partition: &Partition) {
        self.partition = partition.clone();
    }

    fn encode(&mut self, record: &T, bytes: &mut Vec<u8>) -> Result<()> {
        let record = tree(record)?;
        if self.rows.len() == 0 && !self.file.has_started() {
            self.rows = Column::new(Data::Struct(self.columns.known::<T>(Some(&record))?));
        }
        for name in self.new_fields(&record) {
            // The columns of a file are fixed by its first row group.
            if self.file.has_started() {
                self.is_outgrown = true;
                return Ok(());
            }
            self.rows.add_field(self.columns.discover(name, &record)?);
        }
        if self.rows.children().is_empty() {
            return Err(
                format!("the record {record} has no named field to make a column of").into()
            );
        }
        marking(TimeFormat::new()).apply(|| push_record::<T>(&mut self.rows, record))?;
        self.pending = self.rows.memory();
        if self.pending < ROW_GROUP_BYTES { Ok(()) } else { self.write_row_group(bytes) }
    }

    fn is_outgrown(&self) -> bool {
        self.is_outgrown
    }

    fn pending(&self) -> usize {
        self.pending
    }

    fn held(&self) -> usize {
        // A rough measure of the empty columns, and of what the sink keeps for each open file.
        let fixed = 1024 + 2 * size_of::<Column>() * self.rows.children().len();
        fixed + self.pending + self.file.memory()
    }

    fn release(&mut self, bytes: &mut Vec<u8>) -> Result<()> {
        self.write_row_group(bytes)
    }

    fn finish(&mut self, bytes: &mut Vec<u8>) -> Result<()> {
        self.write_row_group(bytes)?;
        let rows = std::mem::replace(&mut self.rows, Column::new(Data::Struct(Vec::new())));
        let (columns, note) = keys::stored(&self.partition, &rows);
        Ok(std::mem::take(&mut self.file).finish(&columns, note.to_entry()?, bytes)?)
    }
}
