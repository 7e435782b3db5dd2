//! A byte range of a file as a split, which is what a checkpoint stores of the file source.

use std::path::{Path, PathBuf};
use std::time::Duration;

use chainfuse_objects::is_object;
use serde::{Deserialize, Serialize};

use super::checksum::Seen;
use super::compression::Compression;
use super::fingerprint::Edges;
use super::tracking::{Role, Tracking};
use crate::storage::{Metadata, metadata};

/// The `line` of a split that starts at a record whose line number has not been counted yet.
pub const UNCOUNTED: u64 = 0;

/// The records of a file that start at or after `start` and before `end`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FileSplit {
    /// Relative to the source's own path, so that the input can be moved.
    pub(super) path: PathBuf,
    pub(super) start: u64,
    pub(super) end: u64,
    /// The number of the next line or Parquet row, or 1 if that is unknown. A split that is done
    /// has no next line, and holds its file's [`Stamp`] here.
    pub(super) line: u64,
    /// The checksum of what has been read. `None` for a pipe or a device, which has no positions
    /// and may block.
    pub(super) seen: Option<Seen>,
    #[serde(default)]
    pub(super) kind: Kind,
    /// Present only for a followed file, whose `line` stays a line number even when it is done.
    #[serde(default)]
    pub(super) tracking: Option<Tracking>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// The file was there when the job started, and any subtask may read the split.
    #[default]
    Listed,
    /// The split belongs to one subtask, since its file is watched or has grown after it was done.
    Watched,
    /// The split has been read. It stays in checkpoints so that its file is not taken for new.
    Done,
}

/// A file's modification time and length in one number. While that is unchanged, the file need not
/// be read again to verify it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Stamp(u64);

impl Stamp {
    pub fn of(file: &Metadata) -> Self {
        Self::new(file.length, file.version)
    }

    /// That of the file at `path`, or one that no file has.
    pub fn at(path: &Path) -> Self {
        metadata(path).as_ref().map(Self::of).unwrap_or_default()
    }

    /// `modified` is in nanoseconds since 1970.
    pub fn new(length: u64, modified: u64) -> Self {
        let time = Duration::from_nanos(modified);
        Self((time.as_secs() << 30 | u64::from(time.subsec_nanos())) ^ length.reverse_bits())
    }
}

/// The subtask that has the untracked splits of the file at `path`, modulo the number of readers.
pub fn owner_of_path(path: &Path) -> usize {
    crc32fast::hash(path.as_os_str().as_encoded_bytes()) as usize
}

impl FileSplit {
    pub(super) fn whole(path: PathBuf, is_regular: bool) -> Self {
        let seen = is_regular.then(Seen::default);
        Self { path, start: 0, end: u64::MAX, line: 1, seen, kind: Kind::Listed, tracking: None }
    }

    /// Whether the split reaches to the end of its file.
    pub(super) fn is_tail(&self) -> bool {
        self.end == u64::MAX
    }

    /// Marks the split as done. `stamp` is that of its file from before it was read.
    pub(super) fn finish(&mut self, stamp: Stamp) {
        (self.kind, self.line) = (Kind::Done, stamp.0);
    }

    pub(super) fn was_read_at(&self, stamp: Stamp) -> bool {
        self.line == stamp.0
    }

    /// A placeholder for a watched log that does not exist at present: an empty file at the
    /// source's own path. After a restore, rotated files that were modified later than `modified`
    /// count as new.
    pub(super) fn of_missing_log(modified: u64) -> Self {
        let tracking = Tracking { modified, edges: Some(Edges::default()), ..Tracking::default() };
        Self { kind: Kind::Done, tracking: Some(tracking), ..Self::whole(PathBuf::new(), true) }
    }

    /// Converts a restored split for a source with `.watch(..)`. `file` is its whole path. The
    /// split gets no file id, so the first listing finds the file by its content, as if it had been
    /// replaced.
    ///
    /// Pipes and objects stay as they are, and so do all but the last part of a file that was cut.
    pub(super) fn follow(&mut self, file: &Path) {
        let is_done = self.kind == Kind::Done;
        self.kind = if is_done { Kind::Done } else { Kind::Watched };
        if self.tracking.is_some()
            || is_object(file)
            || !self.is_tail()
            || self.seen.is_none() && !is_done
        {
            return;
        }
        // A reader that did not follow files has dropped the checksum of one that it saw change.
        let trusted =
            || Seen::leading_up_to(file, self.start).ok().filter(|it| it.end() == self.start);
        let Some(seen) = self.seen.or_else(trusted) else {
            *self = Self { kind: Kind::Watched, ..Self::whole(self.path.clone(), true) };
            return self.follow(file);
        };
        let present = file.metadata().ok().filter(|_| !is_done);
        self.seen = Some(seen);
        self.line = if is_done { UNCOUNTED } else { self.line };
        self.tracking = Some(Tracking {
            length: present.map_or(seen.end(), |file| file.len()),
            compression: Compression::of(file),
            ..Tracking::default()
        });
    }

    /// Converts a restored split for a source without `.watch(..)`, and returns whether to keep it.
    pub(super) fn unfollow(&mut self) -> bool {
        let Some(Tracking { id, length, modified, edges, role, .. }) = self.tracking.take() else {
            return true;
        };
        if self.kind == Kind::Done {
            self.finish(Stamp::new(length, modified));
        }
        self.line = self.line.max(1);
        let was_truncated = id.is_none() && edges.is_some();
        role != Role::Bystander && !was_truncated
    }
}
