//! Records as the rows of a Parquet file.

use std::sync::Arc;

use arrow_schema::{DataType, FieldRef, Schema, TimeUnit};
use chainfuse_core::time::{Request, TimeFormat};
use chainfuse_core::{Record, Result};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use serde_arrow::ArrayBuilder;
use serde_arrow::schema::{SchemaLike, TracingOptions};

use super::encode::{Encoder, Format, Options};
use crate::formats::Parquet;

/// The records that are turned into columns at once.
const BATCH_ROWS: usize = 256;

impl<T: Record> Format<T> for Parquet {
    type Encoder = ParquetEncoder;
    const EXTENSION: &'static str = "parquet";
    const CAN_STAY_OPEN: bool = false;

    fn start(_: Options) -> Result<ParquetEncoder> {
        let columns = columns::<T>().map_err(|error| {
            format!("`{}` has no Parquet schema: {error}", std::any::type_name::<T>())
        })?;
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        let schema = Arc::new(Schema::new(columns.clone()));
        let file = ArrowWriter::try_new(Vec::new(), schema, Some(properties))?;
        Ok(ParquetEncoder { batch: ArrayBuilder::from_arrow(&columns)?, rows: 0, file, held: 0 })
    }
}

fn columns<T: Record>() -> Result<Vec<FieldRef>> {
    let options = TracingOptions::new()
        .strings_as_large_utf8(false)
        .bytes_as_large_binary(false)
        .sequence_as_large_list(false)
        .map_as_struct(false)
        .enums_without_data_as_strings(true)
        .from_type_budget(10_000);
    let marking = TimeFormat::new().requesting(Request::Marker);
    marking.apply(|| Vec::<FieldRef>::from_type::<T>(options))?.iter().map(stored).collect()
}

/// The type in which a traced field is stored.
fn stored(field: &FieldRef) -> Result<FieldRef> {
    let data_type = match field.data_type() {
        DataType::Struct(parts) if parts.find(Request::MARKER).is_some() => {
            DataType::Timestamp(TimeUnit::Millisecond, Some("UTC".into()))
        }
        DataType::Struct(parts) => {
            DataType::Struct(parts.iter().map(stored).collect::<Result<_>>()?)
        }
        DataType::List(element) => DataType::List(stored(element)?),
        DataType::Map(entries, is_sorted) => DataType::Map(stored(entries)?, *is_sorted),
        DataType::Dictionary(_, text) => (**text).clone(),
        DataType::Union(..) => {
            return Err(format!("the field `{}` is an enum with data", field.name()).into());
        }
        other => other.clone(),
    };
    Ok(Arc::new((**field).clone().with_data_type(data_type)))
}

pub struct ParquetEncoder {
    batch: ArrayBuilder,
    rows: usize,
    file: ArrowWriter<Vec<u8>>,
    /// The size of the row group that is being gathered.
    held: usize,
}

impl ParquetEncoder {
    /// Writes the batch, and `then` does more with the file.
    fn write(
        &mut self,
        bytes: &mut Vec<u8>,
        then: fn(&mut ArrowWriter<Vec<u8>>) -> parquet::errors::Result<()>,
    ) -> Result<()> {
        if std::mem::take(&mut self.rows) > 0 {
            self.file.write(&self.batch.to_record_batch()?)?;
        }
        then(&mut self.file)?;
        self.held = self.file.in_progress_size();
        bytes.append(self.file.inner_mut());
        Ok(())
    }
}

impl<T: Record> Encoder<T> for ParquetEncoder {
    fn encode(&mut self, record: &T, bytes: &mut Vec<u8>) -> Result<()> {
        self.batch.push(record)?;
        self.rows += 1;
        if self.rows < BATCH_ROWS { Ok(()) } else { self.write(bytes, |_| Ok(())) }
    }

    fn held(&self) -> usize {
        self.held
    }

    fn release(&mut self, bytes: &mut Vec<u8>) -> Result<()> {
        self.write(bytes, ArrowWriter::flush)
    }

    fn finish(&mut self, bytes: &mut Vec<u8>) -> Result<()> {
        self.write(bytes, |file| file.finish().map(drop))
    }
}
