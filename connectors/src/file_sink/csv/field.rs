//! Text as one field of a row.

use std::any::type_name;

use chainfuse_core::SmallString;

use crate::file_sink::name::Formulas;
use crate::formula;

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

/// Without quotes, readers take an empty field for null, and drop spaces and a byte-order mark. A
/// spreadsheet may also split at `;` and at a tab.
fn needs_quotes(text: &str) -> bool {
    text.is_empty()
        || text.trim_ascii().len() < text.len()
        || text.starts_with('\u{feff}')
        || text.bytes().any(|byte| matches!(byte, b'"' | b',' | b';' | b'\t' | b'\r' | b'\n'))
}

/// Whether only quotes would tell `text` from a number or a `bool` when it is read into a type that
/// can hold either, as an untagged enum can. The types that are always text go without them.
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
