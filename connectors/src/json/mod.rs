//! Writes records as JSON, without letting NaN or `Some(None)` silently become `null`.

mod quick_writer;
pub mod text;

use std::io::{self, Write};

use serde::Serialize;
use serde_json::ser::Formatter;

use self::quick_writer::QuickWriter;
use crate::walk::{FieldPath, Group, Value, Visitor, walk};

/// How NaN and the infinities are written, which JSON has no numbers for.
///
/// Without a choice they fail the job. The file source reads `Text` and `Literal` back.
///
/// ```
/// # use chainfuse::{connectors::NonFinite, prelude::*};
/// #[job]
/// fn ratios(env: &Env) {
///     env.source(iter([f64::NAN])).sink(print().non_finite(NonFinite::Text)); // "NaN"
/// }
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum NonFinite {
    /// As `null`, as JavaScript does.
    Null,
    /// As the strings `"NaN"`, `"Infinity"` and `"-Infinity"`, as Spark and Protobuf do.
    Text,
    /// As those words without quotes, as Python does. Strict parsers refuse them.
    Literal,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct JsonWriter {
    pub non_finite: Option<NonFinite>,
    /// Whether `Some(None)` and its like may be written as `null`, because nothing reads the output
    /// back.
    pub is_for_display: bool,
}

impl JsonWriter {
    /// Appends `record` to `bytes`, or nothing if it fails.
    #[inline]
    pub fn write<T: Serialize>(self, record: &T, bytes: &mut Vec<u8>) -> Result<(), String> {
        let start = bytes.len();
        if record.serialize(QuickWriter(bytes)).is_ok() {
            return Ok(());
        }
        bytes.truncate(start);
        self.write_unusual(record, bytes, start).inspect_err(|_| bytes.truncate(start))
    }

    /// `serde_json` writes `null` for several things, and does not say which. So a record with a
    /// `null` is walked to find out, and is written again if a non-finite float needs another
    /// spelling.
    #[inline(never)]
    fn write_unusual<T: Serialize>(
        self,
        record: &T,
        bytes: &mut Vec<u8>,
        start: usize,
    ) -> Result<(), String> {
        let mut nulls = NullFormatter::default();
        let outcome = serialize(record, bytes, &mut nulls);
        if nulls.count == 0 && outcome.is_ok() {
            return outcome;
        }
        let mut classifier =
            NullClassifier { writer: self, nulls: NullFormatter::default(), is_in_some: false };
        walk(record, &mut FieldPath::default(), &mut classifier)?;
        if classifier.nulls.spellings.is_empty() {
            return outcome;
        }
        bytes.truncate(start);
        serialize(record, bytes, &mut NullFormatter { count: 0, ..classifier.nulls })
    }
}

#[inline]
fn serialize<T: Serialize>(
    record: &T,
    bytes: &mut Vec<u8>,
    nulls: &mut NullFormatter,
) -> Result<(), String> {
    let mut json = serde_json::Serializer::with_formatter(bytes, nulls);
    record.serialize(&mut json).map_err(|error| error.to_string())
}

/// Counts the `null`s of a record, and writes other text in place of some.
#[derive(Default)]
struct NullFormatter {
    count: usize,
    /// The replacements, each with the ordinal of its `null`, in ascending order.
    spellings: Vec<(usize, &'static str)>,
}

impl Formatter for &mut NullFormatter {
    #[inline]
    fn write_null<W: ?Sized + Write>(&mut self, writer: &mut W) -> io::Result<()> {
        self.count += 1;
        let index = self.spellings.binary_search_by_key(&self.count, |&(number, _)| number);
        writer.write_all(index.map_or("null", |index| self.spellings[index].1).as_bytes())
    }
}

/// Finds what each `null` of a record stands for.
struct NullClassifier {
    writer: JsonWriter,
    nulls: NullFormatter,
    is_in_some: bool,
}

impl Visitor for NullClassifier {
    #[inline]
    fn value(&mut self, _: &FieldPath, value: Value<'_>) -> Result<(), String> {
        let is_in_some = std::mem::take(&mut self.is_in_some);
        let float = match value {
            Value::None | Value::Unit if is_in_some && !self.writer.is_for_display => {
                return Err("it is `Some` of nothing, which JSON cannot tell from `None`".into());
            }
            Value::None | Value::Unit => None,
            Value::F32(float) if !float.is_finite() => Some(float.into()),
            Value::F64(float) if !float.is_finite() => Some(float),
            _ => return Ok(()),
        };
        self.nulls.count += 1;
        let Some(float) = float else { return Ok(()) };
        let quoted = match float {
            f64::INFINITY => "\"Infinity\"",
            f64::NEG_INFINITY => "\"-Infinity\"",
            _ => "\"NaN\"",
        };
        match self.writer.non_finite {
            Some(NonFinite::Null) => {}
            Some(NonFinite::Text) => self.nulls.spellings.push((self.nulls.count, quoted)),
            Some(NonFinite::Literal) => {
                self.nulls.spellings.push((self.nulls.count, quoted.trim_matches('"')));
            }
            None => {
                return Err(format!(
                    "it is {}, which JSON has no number for\n\
                     help: choose a spelling with `non_finite` on the sink, or with \
                     `KafkaMessage::json_with`",
                    quoted.trim_matches('"')
                ));
            }
        }
        Ok(())
    }

    #[inline]
    fn enter(&mut self, _: &FieldPath, group: Group) -> Result<(), String> {
        self.is_in_some = group == Group::Some;
        Ok(())
    }
}
