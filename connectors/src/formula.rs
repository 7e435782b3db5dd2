//! Guards against CSV injection: text that a spreadsheet would run as a formula is escaped with a
//! leading `'`.

pub const MARK: char = '\'';

/// Whether the CSV sink escapes text that a spreadsheet would run as a formula.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Formulas {
    #[default]
    Escaped,
    Raw,
}

/// Whether `text` has to be escaped. A formula that already starts with marks gets one more, so
/// that removing one always gives the text back.
pub fn needs_mark(text: &str) -> bool {
    let text = text.trim_start_matches(MARK);
    let is_number = || {
        let is_numeral = text.bytes().all(|byte| b"0123456789+-.eE".contains(&byte));
        is_numeral && text.parse::<f64>().is_ok()
    };
    text.starts_with(['\t', '\r', '\n'])
        || text.trim_start().starts_with(['=', '+', '-', '@']) && !is_number()
}

/// Whether `text` starts with a mark that the sink has added.
pub fn is_marked(text: &str) -> bool {
    text.strip_prefix(MARK).is_some_and(needs_mark)
}
