//! Text that a spreadsheet would run as a formula, and the mark that makes it text again.

pub const MARK: char = '\'';

/// Whether `text` gets the mark. A formula that starts with marks already gets one more, so that
/// taking one off always gives the text back.
pub fn needs_mark(text: &str) -> bool {
    let text = text.trim_start_matches(MARK);
    let is_number = || {
        let is_numeral = text.bytes().all(|byte| b"0123456789+-.eE".contains(&byte));
        is_numeral && text.parse::<f64>().is_ok()
    };
    text.starts_with(['\t', '\r', '\n'])
        || text.trim_start().starts_with(['=', '+', '-', '@']) && !is_number()
}

pub fn is_marked(text: &str) -> bool {
    text.strip_prefix(MARK).is_some_and(needs_mark)
}
