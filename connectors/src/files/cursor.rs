//! The traits that a format implements for the file source, and the loop that polls its cursor.

use std::path::Path;

use chainfuse_core::Result;
use chainfuse_core::connector::{Progress, SourceOutput};
use chainfuse_core::time::TimeFormat;

use super::checksum::Seen;
use super::input::TextFile;
use super::options::Options;
use super::split::FileSplit;

/// Roughly the most text that one poll reads, so that its records stay in the CPU's nearest cache.
pub const POLL_BYTES: u64 = 8 << 10;

/// A format from which the file source can read records `T`.
#[diagnostic::on_unimplemented(message = "`{T}` cannot be read from files in the format `{Self}`")]
pub trait Format<T>: 'static {
    type Cursor: Cursor<T>;

    /// The format's name in checkpoints. Formats whose positions mean the same share a name.
    const NAME: &'static str;

    /// For a binary format, the bytes that end a file once it has been written whole.
    const TRAILER: Option<&'static [u8]> = None;
    /// How many files the subtasks of a source may have open in all, as they [merge](super::merge) them.
    const MOST_OPEN: usize = 192;

    /// Whether reading can start in the middle of this file.
    fn can_be_cut(path: &Path, options: &Options) -> Result<bool> {
        Ok(TextFile::new(path, options.text, Seen::default()).open(0)?.is_plain())
    }

    /// Opens the file at `path`, at the position of `split`.
    fn open(path: &Path, split: &FileSplit, options: &Options) -> Result<Self::Cursor>;
}

/// Reads one split, a record at a time.
pub trait Cursor<T>: 'static {
    /// Reads the next record. An error ends this cursor. After [`CaughtUp`](super::input::CaughtUp)
    /// it is still asked to `advance`, and a new cursor goes on from there once the file has grown.
    fn step(&mut self) -> Result<Step<T>>;

    /// A number that rises with the bytes read, so that a chunk of long records can be cut short.
    fn offset(&self) -> u64;

    /// Moves `split` on to just after the last step that succeeded.
    fn advance(&self, split: &mut FileSplit);

    /// The time format to apply while this cursor is stepped, where the user has set `given`.
    fn time_format(&self, given: &TimeFormat) -> TimeFormat {
        given.clone()
    }
}

pub enum Step<T> {
    Record(T),
    /// A record that cannot be read. It fails the job or becomes a dead letter.
    Bad(Box<BadRecord>),
    /// The cursor has passed something that is not a record of this split, such as a blank line.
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

/// Emits records from `cursor` until `out` is full, [`POLL_BYTES`] have been read, or the split
/// ends.
pub fn read_file<T>(cursor: &mut impl Cursor<T>, out: &mut SourceOutput<T>) -> Result<Progress> {
    read_records(cursor, usize::MAX, out)
}

/// The same, for `most` records at most.
pub fn read_records<T>(
    cursor: &mut impl Cursor<T>,
    most: usize,
    out: &mut SourceOutput<T>,
) -> Result<Progress> {
    let (enough, spare) = (cursor.offset() + POLL_BYTES, out.room().saturating_sub(most));
    while out.room() > spare && cursor.offset() < enough {
        if !emit_step(cursor.step()?, out)? {
            return Ok(Progress::End);
        }
    }
    Ok(Progress::More)
}

/// Emits or rejects the record of `step`, and returns whether the split goes on.
#[inline(always)]
pub fn emit_step<T>(step: Step<T>, out: &mut SourceOutput<T>) -> Result<bool> {
    match step {
        Step::Record(record) => out.emit(record),
        Step::Bad(bad) => out.reject(bad.text, bad.error.into())?,
        Step::Skipped => {}
        Step::End => return Ok(false),
    }
    Ok(true)
}
