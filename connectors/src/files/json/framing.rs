//! Detects from the first value of a JSON file how its records are separated.

use serde::de::IgnoredAny;

use super::scan::{ValueScanner, trim_start, with_finite_numbers};
use crate::files::columns::Layout;
use crate::files::peek::Head;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Framing {
    /// A record to a line. Reading can start at any line, and go on after any damage.
    Lines,
    /// Records one after another, wherever the lines end.
    Documents,
    /// Like `Documents`, but the elements of a top-level array are the records.
    Array,
}

/// What is known of the record type and the file, to tell an array of records from a record that is
/// an array.
pub struct ArrayDetector<'a> {
    pub layout: Layout,
    pub is_record: &'a mut dyn FnMut(&[u8]) -> bool,
    /// Whether the file's extension is `.json`, which suggests one document.
    pub is_document: bool,
}

impl Framing {
    /// `None` if more text than `head` is needed to tell.
    pub fn of(head: Head<'_>, detector: &mut ArrayDetector<'_>) -> Option<Self> {
        let text = trim_start(head.text);
        let end = ValueScanner::default().end_in(text);
        let (value, rest) = text.split_at(end.unwrap_or(text.len()));
        let has_lines = value.contains(&b'\n');
        if let Some(inside) = value.strip_prefix(b"[")
            && detector.is_array(trim_start(inside), end.map(|_| value), has_lines, head.is_last)?
        {
            return Some(Self::Array);
        }
        if has_lines {
            // A first line that is cut short must not swallow the lines after it.
            let is_json = match serde_json::from_slice::<IgnoredAny>(&with_finite_numbers(value)) {
                _ if value[1..].iter().find(|it| !b" \r".contains(it)) == Some(&b'\n') => true,
                Err(error) if error.is_eof() => head.is_last.then_some(!head.is_whole)?,
                parsed => parsed.is_ok(),
            };
            return Some(if is_json { Self::Documents } else { Self::Lines });
        }
        match rest.iter().find(|byte| !b" \t\r".contains(byte))? {
            b',' | b'{' | b'[' if value.starts_with(b"{") => Some(Self::Documents),
            _ => Some(Self::Lines),
        }
    }
}

impl ArrayDetector<'_> {
    /// Whether the array whose contents start with `inside` holds records, or `None` if more text
    /// is needed. `whole` is the entire array, if its end has been seen.
    fn is_array(
        &mut self,
        inside: &[u8],
        whole: Option<&[u8]>,
        has_lines: bool,
        is_last: bool,
    ) -> Option<bool> {
        let is_complete = whole.is_some() || is_last;
        let next = inside.first()?;
        let first = &inside[..ValueScanner::default().end_in(inside).unwrap_or(0)];
        let holds_records = *next == b']' || (self.is_record)(first);
        match self.layout {
            Layout::Positions if holds_records => {
                is_complete.then(|| !whole.is_some_and(&mut self.is_record))
            }
            Layout::Positions => Some(false),
            // A type such as `serde_json::Value` takes either.
            Layout::Names if (self.is_record)(b"[]") => {
                let is_array = matches!(next, b'{' | b']') && (self.is_document || has_lines);
                (is_array || is_complete).then_some(is_array)
            }
            _ => Some(holds_records || *next == b'{'),
        }
    }
}
