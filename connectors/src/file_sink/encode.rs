//! Records as the bytes of a file.

use std::fmt::Display;
use std::io::Write;

use chainfuse_core::Result;
use serde::Serialize;

use super::name::Formulas;
use super::partition::Partition;
use crate::formats::{JsonLines, Lines};
use crate::json::JsonWriter;

/// Those of all formats. Each reads what concerns it.
#[derive(Debug, Clone, Default)]
pub struct Options {
    pub formulas: Formulas,
    pub json: JsonWriter,
    #[cfg(feature = "parquet")]
    pub columns: std::sync::Arc<super::parquet::Columns>,
}

#[diagnostic::on_unimplemented(message = "`{T}` cannot be written to files in the format `{Self}`")]
pub trait Format<T>: 'static {
    type Encoder: Encoder<T>;
    const EXTENSION: &'static str;
    /// Whether a file is whole after each record, so that it can stay open across a checkpoint.
    const CAN_STAY_OPEN: bool = true;

    /// Called for each file.
    fn start(options: Options) -> Result<Self::Encoder>;

    fn extension(_: &Options) -> &'static str {
        Self::EXTENSION
    }

    /// The partition of `record`, for which `partition_by` has given `name`.
    fn partition(name: String, _record: &T) -> Result<Partition> {
        Ok(Partition { name, keys: Vec::new() })
    }
}

pub trait Encoder<T>: Sized {
    /// Tells it the partition of its file, before the first record.
    fn place(&mut self, _partition: &Partition) {}

    /// Appends `record` to `bytes`, now or with a later one.
    fn encode(&mut self, record: &T, bytes: &mut Vec<u8>) -> Result<()>;

    /// Whether the last record did not fit the file, and was left for the [successor](Self::successor).
    fn is_outgrown(&self) -> bool {
        false
    }

    /// The encoder of the partition's next file, if this one has learnt something that it needs.
    fn successor(&mut self) -> Option<Self> {
        None
    }

    /// About how much memory the records take that it holds back.
    fn pending(&self) -> usize {
        0
    }

    /// About how much memory it takes in all, of which the rest is freed only when the file ends.
    fn held(&self) -> usize {
        0
    }

    /// Appends all that it holds back.
    fn release(&mut self, _bytes: &mut Vec<u8>) -> Result<()> {
        Ok(())
    }

    /// Appends the end of the file.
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
