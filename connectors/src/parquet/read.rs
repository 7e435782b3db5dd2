//! The rows of a file, a batch at a time.

use std::collections::VecDeque;
use std::ops::Range;
use std::slice::IterMut;

use bytes::Bytes;
use chainfuse_core::Result;
use parquet::basic::Compression;
use parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use parquet::data_type::{ByteArray, DataType};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData};
use parquet::file::reader::ChunkReader;

use super::chunks::Chunks;
use super::column::{ByteStrings, Column, Data, Values};
use super::damage::{Damage, decoding};
use super::levels::{Depth, Levels};
use super::note::Note;
use super::pages::Pages;
use super::schema;
use super::store::push;
use crate::logical::tree::Tree;

/// The most rows of a batch, and about the most bytes.
const BATCH_ROWS: u64 = 1024;
const BATCH_BYTES: u64 = 8 << 20;

/// A file whose footer has been read.
pub struct ParquetFile {
    file: Chunks,
    footer: ParquetMetaData,
    note: Note,
}

/// A column of a file, empty, and where its values are.
pub struct Stored {
    pub column: Column,
    origin: Origin,
}

enum Origin {
    Leaves(Range<usize>),
    /// The note has the value of all rows.
    Constant(Tree),
}

impl ParquetFile {
    pub fn open(file: Chunks) -> Result<Self> {
        let length = file.length();
        let magic = if length >= 12 { file.get_bytes(length - 4, 4)? } else { Bytes::new() };
        match &*magic {
            b"PAR1" => {}
            b"PARE" => return Err("it is encrypted, which is not supported".into()),
            _ => {
                return Err(
                    "it has no Parquet footer, so it is cut short or in another format".into()
                );
            }
        }
        let footer = decoding(|| ParquetMetaDataReader::new().parse_and_finish(&file))
            .map_err(|damage| damage.of("its footer"))?;
        let entries = footer.file_metadata().key_value_metadata();
        let note = Note::read(entries.map_or(&[], Vec::as_slice))?;
        Ok(Self { file, footer, note })
    }

    pub fn columns(&self) -> Vec<Stored> {
        let (fields, mut end) = (self.footer.file_metadata().schema().get_fields(), 0);
        let mut columns = Vec::new();
        for mut column in fields.iter().filter_map(|field| schema::column(field)) {
            self.note.apply(&mut column);
            let leaves = end..end + column.leaf_count();
            end = leaves.end;
            columns.push(Stored { column, origin: Origin::Leaves(leaves) });
        }
        for (column, value) in self.note.constants() {
            // A tool that has rewritten the file may have kept the note and filled the column in.
            if columns.iter().all(|stored| stored.column.name != column.name) {
                columns.push(Stored { column, origin: Origin::Constant(value) });
            }
        }
        columns
    }

    /// For each row group, an offset within the file at which it starts, and its number of rows.
    ///
    /// The footer's count for the whole file is not used, since some writers get it wrong.
    pub fn row_groups(&self) -> impl Iterator<Item = (u64, u64)> {
        self.footer.row_groups().iter().map(|group| {
            let first =
                group.columns().first().map_or(0, |it| it.data_page_offset().unsigned_abs());
            (first.min(self.file.length() - 1), rows(group))
        })
    }

    /// Starts to read these of its `columns`, in these of its row `groups`.
    pub fn read(self, columns: Vec<Stored>, groups: VecDeque<usize>) -> Batches {
        let (columns, origins) = columns.into_iter().map(|it| (it.column, it.origin)).unzip();
        let rows = Column::new(Data::Struct(columns));
        Batches { file: self, origins, groups, group: None, rows }
    }

    /// If there are no `leaves` to read, the first of the file counts the rows.
    fn open_row_group(&self, index: usize, leaves: &[usize]) -> Result<RowGroup> {
        let group = self.footer.row_group(index);
        let open = |&leaf: &usize| -> Result<Leaf> {
            let missing = || Damage::Malformed.of(&format!("row group {}", index + 1));
            let chunk = group.columns().get(leaf).ok_or_else(missing)?;
            let name = format!("the column `{}`", chunk.column_path().string());
            if chunk.compression() == Compression::LZO {
                return Err(format!("{name} is compressed with LZO, which is not supported").into());
            }
            let name = format!("{name} in row group {}", index + 1);
            let reader = decoding(|| {
                let pages = Pages::open(self.file.fork(), chunk, self.footer.file_metadata())?;
                Ok(get_column_reader(chunk.column_descr_ptr(), Box::new(pages)))
            });
            let reader = reader.map_err(|damage| damage.of(&name))?;
            Ok(Leaf { name, reader, levels: Levels::default(), values: None })
        };
        let leaves = if leaves.is_empty() { &[0] } else { leaves };
        let row_bytes = group.total_byte_size().unsigned_abs() / rows(group).max(1);
        Ok(RowGroup {
            leaves: leaves.iter().map(open).collect::<Result<_>>()?,
            rows: rows(group),
            left: rows(group),
            batch: (BATCH_BYTES / row_bytes.max(1)).clamp(1, BATCH_ROWS),
        })
    }
}

fn rows(group: &RowGroupMetaData) -> u64 {
    group.num_rows().try_into().unwrap_or(0)
}

/// The rows of some row groups of a file.
pub struct Batches {
    file: ParquetFile,
    /// One for each column of `rows`.
    origins: Vec<Origin>,
    /// The row groups that follow the current one.
    groups: VecDeque<usize>,
    group: Option<RowGroup>,
    rows: Column,
}

impl Batches {
    /// The current batch, which is empty at first.
    pub fn rows(&self) -> &Column {
        &self.rows
    }

    /// Moves on to the next batch, which may be empty, and returns whether there is one.
    pub fn advance(&mut self) -> Result<bool> {
        self.rows.clear();
        let group = if let Some(group) = self.group.take().filter(|group| group.left > 0) {
            self.group.insert(group)
        } else {
            let Some(index) = self.groups.pop_front() else { return Ok(false) };
            let leaves = self.origins.iter().flat_map(|origin| match origin {
                Origin::Leaves(leaves) => leaves.clone(),
                Origin::Constant(_) => 0..0,
            });
            self.group.insert(self.file.open_row_group(index, &leaves.collect::<Vec<_>>())?)
        };
        let (count, mut leaves) = (group.read()?, group.leaves.iter_mut());
        for (column, origin) in self.rows.children_mut().iter_mut().zip(&self.origins) {
            match origin {
                Origin::Leaves(_) => assemble(column, count, Depth::default(), &mut leaves)?,
                Origin::Constant(value) => (0..count).try_for_each(|_| push(column, value))?,
            }
        }
        self.rows.present.resize(count, true);
        Ok(true)
    }
}

/// A row group that is being read.
struct RowGroup {
    leaves: Vec<Leaf>,
    /// What the footer counts, and how many of those are still to come.
    rows: u64,
    left: u64,
    batch: u64,
}

impl RowGroup {
    /// Has each leaf read the next rows, and returns their number.
    fn read(&mut self) -> Result<usize> {
        let expected = usize::try_from(self.left.min(self.batch))?;
        // To ask for one more at the end shows whether the footer has counted too few.
        let asked = expected + usize::from(self.left <= self.batch);
        for leaf in &mut self.leaves {
            let found = decoding(|| leaf.read(asked)).map_err(|damage| damage.of(&leaf.name))?;
            if found != expected {
                let (name, rows) = (&leaf.name, self.rows);
                let other = if found < expected { "fewer" } else { "more" };
                return Err(format!(
                    "it is damaged: its footer counts {rows} rows for {name}, which has {other}"
                )
                .into());
            }
        }
        self.left -= expected as u64;
        Ok(expected)
    }
}

/// Fills `column` from the first of `leaves`, which it takes off. Its parent has given it `slots`.
fn assemble(
    column: &mut Column,
    slots: usize,
    depth: Depth,
    leaves: &mut IterMut<'_, Leaf>,
) -> Result<(), String> {
    let first = leaves.as_slice().first().ok_or_else(|| Damage::Malformed.of("its schema"))?;
    first.levels.assemble(column, depth);
    if column.len() != slots {
        return Err(Damage::Malformed.of(&first.name));
    }
    let inner = depth.within(column);
    let inner_slots = match &mut column.data {
        Data::Leaf(_, values) => {
            if let Some(Leaf { name, values: dense, .. }) = leaves.next() {
                let spread = dense.take().and_then(|dense| dense.spread(&column.present));
                *values = spread.ok_or_else(|| Damage::Malformed.of(name))?;
            }
            0
        }
        Data::Struct(_) => slots,
        Data::List { ends, .. } => ends.last().copied().unwrap_or(0),
    };
    column.children_mut().iter_mut().try_for_each(|it| assemble(it, inner_slots, inner, leaves))
}

/// One column chunk, and its part of the current batch.
struct Leaf {
    /// For messages.
    name: String,
    reader: ColumnReader,
    levels: Levels,
    /// Without slots for the nulls.
    values: Option<Values>,
}

impl Leaf {
    /// Reads up to `rows` rows, and returns their number.
    fn read(&mut self, mut rows: usize) -> Result<usize, ParquetError> {
        let (levels, count) = (&mut self.levels, &mut rows);
        self.values = Some(match &mut self.reader {
            ColumnReader::BoolColumnReader(it) => Values::Bool(read(it, levels, count)?),
            ColumnReader::Int32ColumnReader(it) => Values::Int32(read(it, levels, count)?),
            ColumnReader::Int64ColumnReader(it) => Values::Int64(read(it, levels, count)?),
            ColumnReader::Int96ColumnReader(it) => Values::Int96(read(it, levels, count)?),
            ColumnReader::FloatColumnReader(it) => Values::Float(read(it, levels, count)?),
            ColumnReader::DoubleColumnReader(it) => Values::Double(read(it, levels, count)?),
            ColumnReader::ByteArrayColumnReader(it) => {
                Values::Bytes(ByteStrings::of(read(it, levels, count)?.iter().map(ByteArray::data)))
            }
            ColumnReader::FixedLenByteArrayColumnReader(it) => {
                Values::Bytes(ByteStrings::of(read(it, levels, count)?.iter().map(|it| it.data())))
            }
        });
        Ok(rows)
    }
}

/// Reads up to `rows` rows, and sets that to their number.
fn read<T: DataType>(
    reader: &mut ColumnReaderImpl<T>,
    Levels { definition, repetition }: &mut Levels,
    rows: &mut usize,
) -> Result<Vec<T::T>, ParquetError> {
    let mut values = Vec::with_capacity(*rows);
    definition.clear();
    repetition.clear();
    let (found, _, entries) =
        reader.read_records(*rows, Some(definition), Some(repetition), &mut values)?;
    *rows = found;
    // Levels that can only be zero are not stored.
    definition.resize(entries, 0);
    repetition.resize(entries, 0);
    Ok(values)
}
