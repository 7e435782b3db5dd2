//! The traits that a format implements for the file sink, with JSON Lines and plain lines.

use std::fmt::Display;
use std::io::Write;

use chainfuse_core::Result;
use serde::Serialize;

use super::partition::Partition;
use crate::formats::{JsonLines, Lines};
use crate::formula::Formulas;
use crate::json::JsonWriter;

/// The sink's options for all formats. Each format ignores those of the others.
#[derive(Debug, Clone, Default)]
pub struct Options {
    pub formulas: Formulas,
    pub json: JsonWriter,
    #[cfg(feature = "parquet")]
    pub columns: std::sync::Arc<super::parquet::Columns>,
}

/// A format in which the file sink can write records `T`.
#[diagnostic::on_unimplemented(message = "`{T}` cannot be written to files in the format `{Self}`")]
pub trait Format<T>: 'static {
    type Encoder: Encoder<T>;
    const EXTENSION: &'static str;
    /// Whether a file is whole after each record, so that it can stay open across a checkpoint.
    const CAN_STAY_OPEN: bool = true;

    /// Creates the encoder for a new file.
    fn start(options: Options) -> Result<Self::Encoder>;

    /// The extension of the files that are written with these options.
    fn extension(_: &Options) -> &'static str {
        Self::EXTENSION
    }

    /// The partition of `record`, for which `partition_by` has given `name`.
    fn partition(name: String, _record: &T) -> Result<Partition> {
        Ok(Partition { name, keys: Vec::new() })
    }
}

/// Turns the records of one file into bytes. A columnar format may buffer records in memory.
pub trait Encoder<T>: Sized {
    /// Tells the encoder the partition of its file, before the first record.
    fn set_partition(&mut self, _partition: &Partition) {}

    /// Appends `record` to `bytes`, or buffers it to be appended later.
    fn encode(&mut self, record: &T, bytes: &mut Vec<u8>) -> Result<()>;

    /// Whether the last record was left unwritten because it does not fit this file's columns. The
    /// writer then rolls the file, and gives the record to the [successor](Self::successor).
    fn is_outgrown(&self) -> bool {
        false
    }

    /// The encoder for the partition's next file, or `None` if a fresh one will do.
    fn successor(&mut self) -> Option<Self> {
        None
    }

    /// Roughly the memory of the buffered records, in bytes. [`release`](Self::release) frees it.
    fn pending(&self) -> usize {
        0
    }

    /// Roughly the encoder's whole memory, in bytes. What is not [`pending`](Self::pending) is
    /// freed only when the file ends.
    fn held(&self) -> usize {
        0
    }

    /// Appends all the buffered records to `bytes`.
    fn release(&mut self, _bytes: &mut Vec<u8>) -> Result<()> {
        Ok(())
    }

    /// Appends whatever completes the file, such as a footer.
    fn finish(&mut self, _bytes: &mut Vec<u8>) -> Result<()> {
        Ok(())
    }
}

impl<T: Serialize> Format<T> for JsonLines {
    type Encoder = JsonWriter;
    const EXTENSION: &'static str = "jsonl";

    fn start(options: Options) -> Result<JsonWriter> {
        Ok(options.json)
    }
}

impl<T: Serialize> Encoder<T> for JsonWriter {
    fn encode(&mut self, record: &T, bytes: &mut Vec<u8>) -> Result<()> {
        self.write(record, bytes)?;
        bytes.push(b'\n');
        Ok(())
    }
}

pub struct LineEncoder;

impl<T: Display> Format<T> for Lines {
    type Encoder = LineEncoder;
    const EXTENSION: &'static str = "txt";

    fn start(_: Options) -> Result<LineEncoder> {
        Ok(LineEncoder)
    }
}

impl<T: Display> Encoder<T> for LineEncoder {
    fn encode(&mut self, record: &T, bytes: &mut Vec<u8>) -> Result<()> {
        Ok(writeln!(bytes, "{record}")?)
    }
}
