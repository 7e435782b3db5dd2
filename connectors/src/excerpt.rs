//! Shortens input that is quoted in an error.

/// Enough of `text` to recognize it in a message.
pub fn excerpt(text: &str) -> String {
    match text.char_indices().nth(200) {
        Some((cut, _)) => format!("{}…", &text[..cut]),
        None => text.to_owned(),
    }
}
