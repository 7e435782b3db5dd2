//! What a format does for the reader of files.

use std::path::Path;
use std::sync::Arc;

use chainfuse_core::Result;
use chainfuse_core::time::TimeFormat;

use super::csv::Dialect;
use super::input::{TextFile, TextOptions};
use super::split::{FileSplit, Seen};
use super::watch::View;

/// Those of all formats. Each reads what concerns it.
#[derive(Clone, Default)]
pub struct Options {
    pub text: TextOptions,
    pub dialect: Dialect,
    pub time: TimeFormat,
    /// For one pass over a followed file: what to read in place of the file at its path.
    pub view: Option<Arc<View>>,
}

#[diagnostic::on_unimplemented(message = "`{T}` cannot be read from files in the format `{Self}`")]
pub trait Format<T>: 'static {
    type Cursor: Cursor<T>;

    /// Checkpoints store it. Formats that have the same positions share one.
    const NAME: &'static str;

    /// For a binary format, the bytes that end a file once it has been written whole.
    const TRAILER: Option<&'static [u8]> = None;

    /// Whether reading can start in the middle of this file.
    fn can_be_cut(path: &Path, options: &Options) -> Result<bool> {
        Ok(TextFile::new(path, options.text, Seen::default()).open(0)?.is_plain())
    }

    fn open(path: &Path, split: &FileSplit, options: &Options) -> Result<Self::Cursor>;
}

/// One open split.
pub trait Cursor<T>: 'static {
    /// An error is one that this cursor cannot go on from. After [`CaughtUp`](super::input::CaughtUp)
    /// it is still asked to `advance`, and a new cursor goes on from there once the file has grown.
    fn step(&mut self) -> Result<Step<T>>;

    /// Rises with the bytes that have been read, so that a chunk of long records can be cut short.
    fn offset(&self) -> u64;

    /// Moves `split` on to just after the last step that succeeded.
    fn advance(&self, split: &mut FileSplit);

    /// The format in which its steps are to be taken.
    fn time_format(&self, given: &TimeFormat) -> TimeFormat {
        given.clone()
    }
}

pub enum Step<T> {
    Record(T),
    Bad(Box<BadRecord>),
    /// It has passed something that is no record of this split.
    Skipped,
    End,
}

pub struct BadRecord {
    pub text: String,
    pub error: String,
}

impl<T> Step<T> {
    #[cold]
    pub fn bad(bytes: &[u8], error: String) -> Self {
        let text = String::from_utf8_lossy(bytes).trim_end_matches(['\r', '\n']).to_owned();
        Self::Bad(Box::new(BadRecord { text, error }))
    }
}

/// Enough of `text` to recognize it in a message.
pub fn excerpt(text: &str) -> String {
    match text.char_indices().nth(200) {
        Some((cut, _)) => format!("{}…", &text[..cut]),
        None => text.to_owned(),
    }
}
