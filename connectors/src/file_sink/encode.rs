//! Records as the bytes of a file.

use std::fmt::Display;
use std::io::Write;

use chainfuse_core::Result;
use serde::Serialize;

use crate::formats::{JsonLines, Lines};

/// Those of all formats. Each reads what concerns it.
#[derive(Debug, Clone, Copy, Default)]
pub struct Options {
    pub escape_formulas: bool,
}

#[diagnostic::on_unimplemented(message = "`{T}` cannot be written to files in the format `{Self}`")]
pub trait Format<T>: 'static {
    type Encoder: Encoder<T>;
    const EXTENSION: &'static str;
    /// Whether a file is whole after each record, so that it can stay open across a checkpoint.
    const CAN_STAY_OPEN: bool = true;

    /// Called for each file.
    fn start(options: Options) -> Result<Self::Encoder>;
}

pub trait Encoder<T> {
    /// Appends `record` to `bytes`, now or with a later one.
    fn encode(&mut self, record: &T, bytes: &mut Vec<u8>) -> Result<()>;

    /// About how many bytes it holds back.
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

pub struct JsonEncoder;

impl<T: Serialize> Format<T> for JsonLines {
    type Encoder = JsonEncoder;
    const EXTENSION: &'static str = "jsonl";

    fn start(_: Options) -> Result<JsonEncoder> {
        Ok(JsonEncoder)
    }
}

impl<T: Serialize> Encoder<T> for JsonEncoder {
    fn encode(&mut self, record: &T, bytes: &mut Vec<u8>) -> Result<()> {
        serde_json::to_writer(&mut *bytes, record)?;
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
