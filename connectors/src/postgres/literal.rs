//! The text of a value, as the input function of its column's type reads it.
//!
//! The server checks nearly all of it. Refused here is what it would take and change, such as a time with an offset
//! for a column without one.

use std::any::type_name;
use std::io::Write;

use chainfuse_core::SmallString;
use serde::Serialize;

use super::table::Kind;
use crate::json::JsonWriter;
use crate::walk::{FieldPath, Group, Value, Visitor, walk};

/// Appends the text of `value` for a column of this `kind`. Returns false, and appends nothing, for NULL.
#[inline]
pub fn write<T: ?Sized + Serialize>(
    value: &T,
    (kind, is_array): (Kind, bool),
    path: &mut FieldPath,
    text: &mut Vec<u8>,
) -> Result<bool, String> {
    if kind == Kind::Json && !is_array && !is_string::<T>() {
        return json(value, text);
    }
    let mut writer = LiteralWriter { kind, is_array, text, is_null: false };
    walk(value, path, &mut writer)?;
    Ok(!writer.is_null)
}

/// A string for a column of JSON is the text of a document, as in other clients.
fn is_string<T: ?Sized>() -> bool {
    let name = type_name::<T>().trim_start_matches('&');
    let option = type_name::<Option<()>>().trim_end_matches("()>");
    let name = name.strip_prefix(option).and_then(|it| it.strip_suffix('>')).unwrap_or(name);
    // The last covers `Box<str>`, `Arc<str>` and `Cow<str>`.
    name == type_name::<String>()
        || name == type_name::<SmallString>()
        || name.starts_with("alloc::") && name.matches('<').count() == 1 && name.ends_with("str>")
}

fn json<T: ?Sized + Serialize>(value: &T, text: &mut Vec<u8>) -> Result<bool, String> {
    /// Ends the walk at its first step, and notes whether that was a `None`.
    struct NoneProbe(bool);

    impl Visitor for NoneProbe {
        fn value(&mut self, _: &FieldPath, value: Value<'_>) -> Result<(), String> {
            self.0 = matches!(value, Value::None);
            Ok(())
        }

        fn enter(&mut self, _: &FieldPath, _: Group) -> Result<(), String> {
            Err(String::new())
        }
    }

    let mut probe = NoneProbe(false);
    _ = walk(value, &mut FieldPath::default(), &mut probe);
    if !probe.0 {
        // `Some` of JSON's null stays apart from `None`, which is SQL's.
        JsonWriter { is_for_display: true, ..JsonWriter::default() }.write(&value, text)?;
    }
    Ok(!probe.0)
}

struct LiteralWriter<'a> {
    kind: Kind,
    is_array: bool,
    text: &'a mut Vec<u8>,
    is_null: bool,
}

impl LiteralWriter<'_> {
    /// Appends one element of an array, whose text `write` appends unless it is NULL.
    fn element(
        &mut self,
        write: impl FnOnce(&mut Vec<u8>) -> Result<bool, String>,
    ) -> Result<(), String> {
        self.separate();
        let start = self.text.len();
        if !write(self.text)? {
            self.text.extend(b"NULL");
            return Ok(());
        }
        let plain = self.text.split_off(start);
        self.text.push(b'"');
        for byte in plain {
            self.text
                .extend(matches!(byte, b'"' | b'\\').then_some(b'\\').into_iter().chain([byte]));
        }
        self.text.push(b'"');
        Ok(())
    }

    fn separate(&mut self) {
        if self.text.last() != Some(&b'{') {
            self.text.push(b',');
        }
    }
}

impl Visitor for LiteralWriter<'_> {
    #[inline]
    fn value(&mut self, path: &FieldPath, value: Value<'_>) -> Result<(), String> {
        let kind = self.kind;
        match value {
            _ if path.depth == 0 => self.is_null = !scalar(value, kind, self.text)?,
            _ if self.is_array => self.element(|text| scalar(value, kind, text))?,
            Value::Unsigned(byte @ ..=255) => _ = write!(self.text, "{byte:02x}"),
            _ => {
                return Err(
                    "it is no byte, which a list for a column of `bytea` has to hold".into()
                );
            }
        }
        Ok(())
    }

    /// An element that is JSON or bytes may be a list itself, without being a further dimension.
    fn take<T: ?Sized + Serialize>(&mut self, _: &FieldPath, part: &T) -> Result<bool, String> {
        let kind = self.kind;
        let is_whole = self.is_array && matches!(kind, Kind::Json | Kind::Bytes);
        if is_whole {
            self.element(|text| write(part, (kind, false), &mut FieldPath::default(), text))?;
        }
        Ok(is_whole)
    }

    #[inline]
    fn enter(&mut self, path: &FieldPath, group: Group) -> Result<(), String> {
        match group {
            Group::Some => {}
            Group::List | Group::Tuple if self.is_array => {
                if path.depth > 0 {
                    self.separate();
                }
                self.text.push(b'{');
            }
            Group::List | Group::Tuple if self.kind == Kind::Bytes && path.depth == 0 => {
                self.text.extend(br"\x");
            }
            Group::List | Group::Tuple => {
                return Err("it is a list, and its column is no array and not JSON".into());
            }
            _ => {
                return Err("it has parts, and its column is not JSON\n\
                            help: `#[serde(flatten)]` gives each field of a struct a column of its own"
                    .into());
            }
        }
        Ok(())
    }

    #[inline]
    fn leave(&mut self, _: &FieldPath, group: Group) -> Result<(), String> {
        if self.is_array && group != Group::Some {
            self.text.push(b'}');
        }
        Ok(())
    }
}

#[inline]
fn scalar(value: Value<'_>, kind: Kind, text: &mut Vec<u8>) -> Result<bool, String> {
    let is_time = matches!(kind, Kind::Instant | Kind::LocalTime | Kind::Date | Kind::TimeOfDay);
    let mut put = |it: &str| text.extend_from_slice(it.as_bytes());
    match value {
        Value::None | Value::Unit | Value::Skipped => return Ok(false),
        Value::Displayed(it) => return scalar(Value::Text(&it.to_string()), kind, text),
        Value::Text(it) if is_time => put(time(it, kind)?),
        Value::Text(it) if kind == Kind::Bytes => hex(it.as_bytes(), text),
        Value::Text(it) => put(it),
        Value::Bytes(it) if kind == Kind::Bytes => hex(it, text),
        Value::Bytes(_) => return Err("it is bytes, and its column is no `bytea`".into()),
        // The ends of time, which a window can have, are serialized as numbers.
        Value::Signed(it) if is_time && it == i64::MIN.into() => put("-infinity"),
        Value::Signed(it) if is_time && it == i64::MAX.into() => put("infinity"),
        _ if is_time => {
            return Err("it is no time, which its column needs\nhelp: make it a `Timestamp`".into());
        }
        _ if kind == Kind::Bytes => return Err("it is no bytes, which its column needs".into()),
        Value::Bool(it) => put(if it { "true" } else { "false" }),
        Value::Unsigned(it) => put(itoa::Buffer::new().format(it)),
        Value::Signed(it) => put(itoa::Buffer::new().format(it)),
        Value::F32(it) => put(spell_out(ryu::Buffer::new().format(it))),
        Value::F64(it) => put(spell_out(ryu::Buffer::new().format(it))),
    }
    Ok(true)
}

fn spell_out(float: &str) -> &str {
    match float {
        "inf" => "Infinity",
        "-inf" => "-Infinity",
        other => other,
    }
}

fn hex(bytes: &[u8], text: &mut Vec<u8>) {
    let digit = |it: u8| b"0123456789abcdef"[usize::from(it)];
    text.extend(br"\x");
    text.extend(bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]));
}

/// `text` without the name of a zone in brackets, unless a column of this `kind` would take it for another time.
fn time(text: &str, kind: Kind) -> Result<&str, String> {
    let text = text.split_once('[').map_or(text, |(time, _)| time);
    let is_clock = |it: char| matches!(it, '0'..=':' | '.');
    let (date, rest) = text.split_once(['T', ' ']).unwrap_or((text, ""));
    let (clock, zone) = rest.split_at(rest.find(|it| !is_clock(it)).unwrap_or(rest.len()));
    let zone = zone.trim_start();
    let is_zero = |part: &str| part.chars().all(|it| matches!(it, '0' | ':' | '.' | '+' | '-'));
    let is_utc = matches!(zone, "Z" | "UTC");
    let problem = match kind {
        Kind::TimeOfDay if !text.chars().all(is_clock) => {
            "is more than a time of day, which is all that its column keeps"
        }
        Kind::TimeOfDay => return Ok(text),
        _ if text.ends_with("infinity") => return Ok(text),
        // The server would read other forms by its settings, as with the order of day and month.
        _ if date.as_bytes().get(4) != Some(&b'-')
            || !(is_utc || zone.is_empty() || zone.starts_with(['+', '-'])) =>
        {
            "is not a time in the form of ISO 8601"
        }
        Kind::Instant if zone.is_empty() => "has no offset, which a column of `timestamptz` needs",
        Kind::LocalTime if !is_utc && !is_zero(zone) => {
            "has an offset, which a column of `timestamp` would drop"
        }
        Kind::Date if !is_zero(clock) => "has a time of day, which a column of `date` would drop",
        _ => return Ok(text),
    };
    Err(format!("{text:?} {problem}"))
}
