//! Quoting and escaping of one CSV field.

use std::any::type_name;

use chainfuse_core::SmallString;

use crate::formula::{self, Formulas};

/// Appends `text`, in quotes if it needs them or `is_quoted` asks for them.
pub fn write(text: &str, formulas: Formulas, is_quoted: bool, bytes: &mut Vec<u8>) {
    let quote: &[u8] = if is_quoted || needs_quotes(text) { b"\"" } else { b"" };
    bytes.extend_from_slice(quote);
    if formulas == Formulas::Escaped && formula::needs_mark(text) {
        bytes.push(formula::MARK as u8);
    }
    if quote.is_empty() || !text.contains('"') {
        bytes.extend_from_slice(text.as_bytes());
    } else {
        bytes.extend_from_slice(text.replace('"', "\"\"").as_bytes());
    }
    bytes.extend_from_slice(quote);
}

/// Whether `text` would be misread without quotes. Readers take an empty field for null, and drop
/// spaces and a byte-order mark. A spreadsheet may also split at `;` and at a tab.
fn needs_quotes(text: &str) -> bool {
    text.is_empty()
        || text.trim_ascii().len() < text.len()
        || text.starts_with('\u{feff}')
        || text.bytes().any(|byte| matches!(byte, b'"' | b',' | b';' | b'\t' | b'\r' | b'\n'))
}

/// Whether `text` needs quotes so that it is not read back as a number or a `bool` by a type that
/// can hold either, such as an untagged enum. Types that are always text need none.
pub fn may_pass_for_literal(text: &str, type_of_text: &str) -> bool {
    let is_numeral = || {
        text.ends_with(|it: char| it.is_ascii_digit() || it == '.') && text.parse::<f64>().is_ok()
    };
    let is_always_text = || {
        [type_name::<String>(), type_name::<str>(), type_name::<char>(), type_name::<SmallString>()]
            .contains(&type_of_text.trim_start_matches('&'))
            || type_of_text.starts_with("rust_decimal::")
    };
    (matches!(text, "true" | "false" | "NaN" | "inf" | "-inf") || is_numeral()) && !is_always_text()
}
