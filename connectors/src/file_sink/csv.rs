//! Records as CSV rows.

use std::cell::RefCell;
use std::io::{self, Write};

use chainfuse_core::Result;
use serde::Serialize;

use super::encode::{Encoder, Format, Options};
use crate::formats::Csv;

impl<T: Serialize> Format<T> for Csv {
    type Encoder = CsvEncoder;
    const EXTENSION: &'static str = "csv";

    fn start(Options { escape_formulas }: Options) -> Result<CsvEncoder> {
        let mut builder = csv::WriterBuilder::new();
        let rows = builder.quote_style(csv::QuoteStyle::Always).from_writer(Spool::default());
        Ok(CsvEncoder { rows, escape_formulas })
    }
}

/// The writer has no hook for a field, so it quotes them all and they are copied from its output.
pub struct CsvEncoder {
    rows: csv::Writer<Spool>,
    escape_formulas: bool,
}

impl<T: Serialize> Encoder<T> for CsvEncoder {
    fn encode(&mut self, record: &T, bytes: &mut Vec<u8>) -> Result<()> {
        self.rows.serialize(record).map_err(|error| {
            format!("{error}\nhelp: a row has no nested fields; `map` to a flat struct, or use `json_lines`")
        })?;
        self.rows.flush()?;
        let mut spool = self.rows.get_ref().0.borrow_mut();
        let (mut rest, mut is_first) = (&spool[..], true);
        while let Some((field, ending, after)) = first_field(rest) {
            let is_formula = self.escape_formulas && is_formula(field);
            // Readers skip a blank row, so one field's quotes show that this is a record.
            let starts_empty_row = is_first && field.is_empty() && is_empty_row(rest);
            let quote: &[u8] = if starts_empty_row || needs_quotes(field) { b"\"" } else { b"" };
            for part in [quote, if is_formula { b"'" } else { b"" }, field, quote, &[ending]] {
                bytes.extend_from_slice(part);
            }
            (rest, is_first) = (after, ending == b'\n');
        }
        spool.clear();
        Ok(())
    }
}

/// What lies between the first pair of outer quotes, the byte after them, and the rest.
fn first_field(rows: &[u8]) -> Option<(&[u8], u8, &[u8])> {
    let mut is_inside = false;
    let end = rows.iter().position(|&byte| {
        is_inside ^= byte == b'"';
        !is_inside && byte != b'"'
    })?;
    Some((rows.get(1..end.checked_sub(1)?)?, rows[end], &rows[end + 1..]))
}

fn is_empty_row(rows: &[u8]) -> bool {
    let row = rows.split_inclusive(|&byte| byte == b'\n').next().unwrap_or_default();
    row.chunks(3).all(|field| matches!(field, b"\"\"," | b"\"\"\n"))
}

/// Readers drop the spaces around a field that has no quotes, and a spreadsheet may split at `;`.
fn needs_quotes(field: &[u8]) -> bool {
    field.trim_ascii().len() < field.len() || field.iter().any(|byte| b"\",;\t\r\n".contains(byte))
}

fn is_formula(field: &[u8]) -> bool {
    let is_number =
        || str::from_utf8(field).is_ok_and(|text| text.parse().is_ok_and(f64::is_finite));
    matches!(field, [b'\t' | b'\r' | b'\n', ..])
        || matches!(field.trim_ascii_start(), [b'=' | b'+' | b'-' | b'@', ..]) && !is_number()
}

/// A buffer that can be emptied while a CSV writer owns it.
#[derive(Default)]
struct Spool(RefCell<Vec<u8>>);

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.get_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
