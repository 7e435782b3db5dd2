//! Errors that say how to fix the mistake.

use std::fmt::Display;

use quote::ToTokens;
use syn::Error;

/// An error that underlines `tokens`.
pub fn error(tokens: impl ToTokens, message: impl Display, help: impl Display) -> Error {
    Error::new_spanned(tokens, format!("{message}\nhelp: {help}"))
}

/// The word in `known` that `written` is most likely a misspelling of.
pub fn nearest<'a>(written: &str, known: &[&'a str]) -> Option<&'a str> {
    let plain = |word: &str| word.to_lowercase().replace(['_', '-'], "");
    let written = plain(written);
    let scored = known.iter().map(|&word| (strsim::jaro_winkler(&written, &plain(word)), word));
    let (score, word) = scored.max_by(|a, b| a.0.total_cmp(&b.0))?;
    (score > 0.75).then_some(word)
}

/// For example "`a`, `b` or `c`".
pub fn one_of(words: &[&str]) -> String {
    match words {
        [] => String::new(),
        [only] => format!("`{only}`"),
        [first @ .., last] => format!("`{}` or `{last}`", first.join("`, `")),
    }
}
