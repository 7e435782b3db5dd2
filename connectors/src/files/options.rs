//! The options of a file source, as its formats get them.

use std::sync::Arc;

use chainfuse_core::time::TimeFormat;
use encoding_rs::{Encoding, UTF_8};

use super::cells::Notation;
use super::landmark::Landmark;
use super::view::View;
use crate::lines::MAX_LINE_BYTES;

/// The separators that are detected when `separator` is not set.
pub const SEPARATORS: [u8; 4] = *b",;\t|";

/// The source's options for all formats. Each format ignores those of the others.
#[derive(Clone, Default)]
pub struct Options {
    pub text: TextOptions,
    pub dialect: Dialect,
    pub time: TimeFormat,
    /// For one pass over a followed file: what to read in place of the file at its path.
    pub view: Option<Arc<View>>,
    /// For one split whose line number is unknown: a place before it, from which lines or rows can be counted.
    pub landmark: Option<Landmark>,
}

/// The options of all text formats.
#[derive(Clone, Copy)]
pub struct TextOptions {
    pub encoding: &'static Encoding,
    pub skip_rows: u64,
    pub max_line_bytes: usize,
    /// Whether the file may still be written to. Its text then has no end: a read beyond the last
    /// byte fails with [`WouldBlock`](std::io::ErrorKind::WouldBlock), so that nothing takes half a
    /// record for a whole one.
    pub may_grow: bool,
}

impl Default for TextOptions {
    fn default() -> Self {
        Self { encoding: UTF_8, skip_rows: 0, max_line_bytes: MAX_LINE_BYTES, may_grow: false }
    }
}

/// The options that only CSV has. What is `None` is detected or has a default.
#[derive(Clone, Default)]
pub struct Dialect {
    pub separator: Option<u8>,
    pub header: Option<bool>,
    pub notation: Notation,
    pub null_texts: Vec<String>,
}

pub fn can_separate(byte: u8) -> bool {
    byte.is_ascii() && !b"\"\r\n".contains(&byte)
}
