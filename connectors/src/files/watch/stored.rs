//! What a checkpoint holds of a followed file, beyond its position.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::fingerprint::Edges;
use super::stat::FileId;
use crate::files::compression::Compression;
use crate::files::split::{FileSplit, Kind, Seen, Stamp};

/// As a split's `line`, for a position at the start of a record whose line is still to be counted.
pub const UNCOUNTED: u64 = 0;

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Tracking {
    pub id: Option<FileId>,
    pub length: u64,
    pub modified: u64,
    pub edges: Option<Edges>,
    /// It outlasts a rename that hides the extension.
    pub compression: Option<Compression>,
    pub role: Role,
    /// The file of which it seems to be a copy.
    pub original: Option<FileId>,
    /// The CRC-32 of the first edge of a bystander, by which its archive is recognized.
    #[serde(default)]
    pub head: Option<u32>,
    /// Whether it may have been truncated between the last look and a read of its first KiB.
    #[serde(default)]
    pub may_be_truncated: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// It may have been delivered whole, so time does not wait for more of it.
    #[default]
    Plain,
    /// It has grown after it was first read.
    Log,
    /// It has been renamed or copied, and has not grown since.
    Rotated,
    /// It is outside the watch and is not read, unless it turns out to be the copy of a log.
    Bystander,
}

impl Role {
    pub fn after_growth(self) -> Self {
        match self {
            Self::Plain | Self::Log => Self::Log,
            // A few late lines do not hold time back for a minute after each rotation.
            Self::Rotated => Self::Plain,
            Self::Bystander => Self::Bystander,
        }
    }
}

impl FileSplit {
    /// An empty file at the source's own path, that no look will find. Generations that were
    /// `modified` later than it are new.
    pub(super) fn of_missing_log(modified: u64) -> Self {
        let tracking = Tracking { modified, edges: Some(Edges::default()), ..Tracking::default() };
        Self { kind: Kind::Done, tracking: Some(tracking), ..Self::whole(PathBuf::new(), true) }
    }

    /// Prepares it for a source that is watched, given its `file`. The first look then finds its
    /// content, as it does that of a file which has been replaced.
    ///
    /// Pipes stay as they are, and so do all but the last part of a file that was cut.
    pub(in crate::files) fn follow(&mut self, file: &Path) {
        let is_done = self.kind == Kind::Done;
        self.kind = if is_done { Kind::Done } else { Kind::Watched };
        if self.tracking.is_some() || !self.is_tail() || self.seen.is_none() && !is_done {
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

    /// Prepares it for a source that is not watched, and returns whether that has a use for it.
    pub(in crate::files) fn unfollow(&mut self) -> bool {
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
