//! The bytes of a file, a row group at a time.

use std::borrow::Cow;
use std::io::Write;
use std::sync::{Arc, LazyLock};

use parquet::basic::Compression;
use parquet::column::writer::{ColumnWriter, ColumnWriterImpl};
use parquet::data_type::{ByteArray, DataType};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, KeyValue, ParquetMetaData, ParquetMetaDataReader,
    ParquetMetaDataWriter, RowGroupMetaData,
};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedRowGroupWriter, TrackedWrite};
use parquet::schema::types::SchemaDescriptor;

use super::column::{Column, Data, Values};
use super::levels::Levels;
use super::schema;

const MAGIC: &[u8] = b"PAR1";

/// The rows whose levels are worked out at once.
const BATCH_ROWS: usize = 1024;

static PROPERTIES: LazyLock<Arc<WriterProperties>> = LazyLock::new(|| {
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true);
    Arc::new(properties.build())
});

/// The columns of a file, each with the name that it has there.
pub type Named<'a> = [(Cow<'a, str>, &'a Column)];

/// A file that is being written. It is small, since a sink may have thousands open.
#[derive(Default)]
pub struct ParquetWriter {
    length: usize,
    /// For each row group, a footer that describes it alone. Decoded, it is ten times the size.
    footers: Vec<Box<[u8]>>,
    footer_bytes: usize,
}

impl ParquetWriter {
    pub fn has_started(&self) -> bool {
        self.length > 0
    }

    pub fn memory(&self) -> usize {
        self.footer_bytes + self.footers.capacity() * size_of::<Box<[u8]>>()
    }

    /// Appends the rows of `columns` to `bytes`, as one row group.
    pub fn write(&mut self, columns: &Named<'_>, bytes: &mut Vec<u8>) -> Result<()> {
        if !self.has_started() {
            bytes.extend_from_slice(MAGIC);
            self.length = MAGIC.len();
        }
        let (schema, mut sink) = (descriptor(columns)?, TrackedWrite::new(bytes));
        let (properties, ordinal) = (Arc::clone(&PROPERTIES), self.footers.len().try_into()?);
        let mut group = SerializedRowGroupWriter::new(
            Arc::clone(&schema),
            properties,
            &mut sink,
            ordinal,
            None,
        );
        for (_, column) in columns {
            write_leaves(&mut vec![column], column.len(), &mut group)?;
        }
        let group = moved(Arc::unwrap_or_clone(group.close()?), self.length.try_into()?)?;
        sink.flush()?;
        self.length += sink.bytes_written();

        let mut footer = Vec::new();
        write_footer(schema, vec![group], None, &mut footer)?;
        self.footer_bytes += footer.len();
        self.footers.push(footer.into());
        Ok(())
    }

    /// Appends the footer, with `note` in it.
    pub fn finish(
        self,
        columns: &Named<'_>,
        note: Option<KeyValue>,
        bytes: &mut Vec<u8>,
    ) -> Result<()> {
        let mut groups = Vec::new();
        for footer in self.footers {
            // A footer ends with its length and the magic number.
            let decoded = ParquetMetaDataReader::decode_metadata(&footer[..footer.len() - 8])?;
            groups.extend(decoded.into_builder().take_row_groups());
        }
        write_footer(descriptor(columns)?, groups, note, bytes)
    }
}

fn descriptor(columns: &Named<'_>) -> Result<Arc<SchemaDescriptor>> {
    Ok(Arc::new(SchemaDescriptor::new(Arc::new(schema::message(
        columns.iter().map(|(name, column)| (&**name, *column)),
    )?))))
}

fn write_footer(
    schema: Arc<SchemaDescriptor>,
    groups: Vec<RowGroupMetaData>,
    note: Option<KeyValue>,
    bytes: &mut Vec<u8>,
) -> Result<()> {
    let rows = groups.iter().map(RowGroupMetaData::num_rows).sum();
    let author = Some(PROPERTIES.created_by().to_owned());
    let file = FileMetaData::new(1, rows, author, note.map(|it| vec![it]), schema, None);
    ParquetMetaDataWriter::new(bytes, &ParquetMetaData::new(file, groups)).finish()
}

/// The description of a row group that was written at offset zero, and lies at `start` in its file.
fn moved(group: RowGroupMetaData, start: i64) -> Result<RowGroupMetaData> {
    let mut group = group.into_builder();
    let moved = |chunk: ColumnChunkMetaData| {
        let (data, dictionary) = (chunk.data_page_offset(), chunk.dictionary_page_offset());
        let chunk = chunk.into_builder().set_data_page_offset(start + data);
        chunk.set_dictionary_page_offset(dictionary.map(|offset| start + offset)).build()
    };
    let chunks = group.take_columns().into_iter().map(moved).collect::<Result<_>>()?;
    group.set_column_metadata(chunks).set_file_offset(start).build()
}

/// Writes a column chunk for each leaf at or below the end of `path`.
fn write_leaves<W: Write + Send>(
    path: &mut Vec<&Column>,
    rows: usize,
    group: &mut SerializedRowGroupWriter<'_, W>,
) -> Result<()> {
    let column = path[path.len() - 1];
    let Data::Leaf(_, values) = &column.data else {
        for child in column.children() {
            path.push(child);
            write_leaves(path, rows, group)?;
            path.pop();
        }
        return Ok(());
    };
    let mismatch = || ParquetError::General(format!("`{}` is not in the schema", column.name));
    let mut chunk = group.next_column()?.ok_or_else(mismatch)?;
    match (chunk.untyped(), values) {
        (ColumnWriter::BoolColumnWriter(it), Values::Bool(all)) => {
            write(it, path, rows, |at| all[at])
        }
        (ColumnWriter::Int32ColumnWriter(it), Values::Int32(all)) => {
            write(it, path, rows, |at| all[at])
        }
        (ColumnWriter::Int64ColumnWriter(it), Values::Int64(all)) => {
            write(it, path, rows, |at| all[at])
        }
        (ColumnWriter::FloatColumnWriter(it), Values::Float(all)) => {
            write(it, path, rows, |at| all[at])
        }
        (ColumnWriter::DoubleColumnWriter(it), Values::Double(all)) => {
            write(it, path, rows, |at| all[at])
        }
        (ColumnWriter::ByteArrayColumnWriter(it), Values::Bytes(all)) => {
            write(it, path, rows, |at| all.get(at).into())
        }
        (ColumnWriter::FixedLenByteArrayColumnWriter(it), Values::Bytes(all)) => {
            write(it, path, rows, |at| ByteArray::from(all.get(at)).into())
        }
        _ => Err(mismatch()),
    }?;
    chunk.close()
}

fn write<T: DataType>(
    writer: &mut ColumnWriterImpl<'_, T>,
    path: &[&Column],
    rows: usize,
    value: impl Fn(usize) -> T::T,
) -> Result<()> {
    for first in (0..rows).step_by(BATCH_ROWS) {
        let (mut levels, mut slots) = (Levels::default(), Vec::new());
        (first..rows.min(first + BATCH_ROWS)).for_each(|row| levels.shred(path, row, &mut slots));
        let values: Vec<_> = slots.into_iter().map(&value).collect();
        writer.write_batch(&values, Some(&levels.definition), Some(&levels.repetition))?;
    }
    Ok(())
}
