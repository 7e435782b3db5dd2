//! The names of a sink's files, which say who wrote them.
//!
//! | File | Name |
//! | --- | --- |
//! | published | `part-MILLIS-SUBTASK-RANDOM-SINK.EXTENSION`; older files have no `-SINK` |
//! | unpublished | a dot, that name, a dot, and its [`Owner`] |
//! | a lock | `.part-lock.`, and its owner |

use std::fmt;
use std::path::Path;

use chainfuse_core::Timestamp;
use chainfuse_core::plan::Subtask;

use crate::formula::Formulas;

/// The extensions of all formats, including any whose feature is off.
const EXTENSIONS: [&str; 4] = ["csv", "jsonl", "parquet", "txt"];

/// The extension of CSV files whose formulas are not escaped.
pub const RAW_CSV: &str = "raw.csv";

/// How the CSV file at `path`, compressed or not, holds formulas. `None` if its name does not show
/// that a file sink wrote it.
pub fn formulas_in(path: &Path) -> Option<Formulas> {
    let (stem, extension) = path.file_name()?.to_str()?.split_once('.')?;
    let Some(SinkFile::Published(Some(_), _)) = SinkFile::named(&format!("{stem}.csv")) else {
        return None;
    };
    Some(if extension.starts_with(RAW_CSV) { Formulas::Raw } else { Formulas::Escaped })
}

/// The writer of a file: one subtask of one sink, across all the runs that share a checkpoint
/// folder.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Owner {
    /// The sink's [identity](chainfuse_core::Setup::identity).
    pub sink: u64,
    pub subtask: usize,
}

impl Owner {
    fn parse(sink: &str, subtask: &str) -> Option<Self> {
        Some(Self { sink: hex(sink, 16)?, subtask: subtask.parse().ok()? })
    }

    /// Whether both owners belong to one job. The upper 32 bits of a sink's identity stand for its
    /// job.
    pub fn shares_job_with(self, other: Self) -> bool {
        self.sink >> 32 == other.sink >> 32
    }

    /// Whether `successor`, a subtask of `sink`, takes over this owner's files, also after a
    /// rescale.
    pub fn is_succeeded_by(self, sink: u64, successor: Subtask) -> bool {
        self.sink == sink && self.subtask % successor.count() == successor.index()
    }

    /// The name under which a new file will be published.
    pub fn new_part_name(self, millis: u128, extension: &str) -> String {
        debug_assert!(EXTENSIONS.contains(&extension) || extension == RAW_CSV);
        let (Self { sink, subtask }, random) = (self, fastrand::u32(..));
        format!("part-{millis:013}-{subtask}-{random:08x}-{sink:016x}.{extension}")
    }

    pub fn lock_name(self) -> String {
        format!(".part-lock.{self}")
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}-{}", self.sink, self.subtask)
    }
}

/// A file that some file sink has made.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SinkFile {
    /// The owner, if the name has one, and the time at which the file was started.
    Published(Option<Owner>, Timestamp),
    Unpublished(Owner),
    Lock(Owner),
}

impl SinkFile {
    /// Parses a file name. `None` if no file sink gives such a name.
    pub fn named(name: &str) -> Option<Self> {
        let (stem, suffix) = name.rsplit_once('.')?;
        if let Some(rest) = stem.strip_prefix(".part-") {
            let (sink, subtask) = suffix.split_once('-')?;
            let owner = Owner::parse(sink, subtask)?;
            return Some(if rest == "lock" { Self::Lock(owner) } else { Self::Unpublished(owner) });
        }
        let fields: Vec<_> = stem.strip_suffix(".raw").unwrap_or(stem).split('-').collect();
        let ["part", millis, subtask, random, ref sink @ ..] = fields[..] else { return None };
        let is_part = EXTENSIONS.contains(&suffix)
            && millis.len() == 13
            && subtask.parse::<u64>().is_ok()
            && hex(random, 8).is_some();
        let begun = Timestamp::from_millis(millis.parse().ok()?);
        match sink {
            [] if is_part => Some(Self::Published(None, begun)),
            [sink] if is_part => Some(Self::Published(Some(Owner::parse(sink, subtask)?), begun)),
            _ => None,
        }
    }
}

fn hex(digits: &str, length: usize) -> Option<u64> {
    u64::from_str_radix(digits, 16).ok().filter(|_| digits.len() == length)
}
