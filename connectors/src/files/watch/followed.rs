//! One file that is followed: the position in it, and what the last look has shown of it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use chainfuse_core::Result;

use super::listing::Sighting;
use super::names::copied_from;
use crate::files::compression::Compression;
use crate::files::discover::cannot_read;
use crate::files::fingerprint::{Fingerprint, Likeness};
use crate::files::seek_point::SeekPoint;
use crate::files::split::{FileSplit, Kind};
use crate::files::stat::{FileId, Stat};
use crate::files::tracking::{Role, Tracking};

/// A file that has not changed for so long is taken to be complete.
pub const QUIET: Duration = Duration::from_secs(60);

/// A rotated file is taken to be complete after this long without a change. Until then, its writer
/// may be finishing a line.
pub const SETTLING: Duration = Duration::from_secs(1);

/// Up to this length, all that has been read is compared after every change.
pub const SMALL_BYTES: u64 = 64 << 10;

/// All followed files, in the order in which they were found.
pub type FollowedFiles = BTreeMap<Key, Followed>;

/// Stands for one followed file, whatever becomes of its name and its inode.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key(u64);

impl Key {
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

#[derive(Clone)]
pub struct Followed {
    pub path: PathBuf,
    /// `None` once no file is known to hold the content that was read.
    pub id: Option<FileId>,
    pub length: u64,
    pub modified: u64,
    pub compression: Option<Compression>,
    pub role: Role,
    /// With `line`, the position of the next record, as in a [`FileSplit`].
    pub start: u64,
    pub line: u64,
    pub fingerprint: Fingerprint,
    pub seek_point: SeekPoint,
    pub backlog: Backlog,
    pub presence: Presence,
    /// Whether the source's path or pattern leads to it.
    pub is_watched: bool,
    /// The [`Stat::touched`] at which the fingerprint was last found in the file.
    pub verified_at: Option<(i64, i64)>,
    /// When a look has last found it changed or renamed.
    pub changed_at: Instant,
    pub steadiness: Steadiness,
    /// Where it was before it was rotated.
    pub former_path: Option<PathBuf>,
    /// The followed file of which it seems to be a copy.
    pub original: Option<Key>,
    /// For a bystander, the CRC-32 of its first KiB. See [`Tracking::head`].
    pub head: Option<u32>,
    /// Whether the file had changed since the last look when its first bytes were read. Generations
    /// may begin alike, so a truncation before that read leaves no trace in the fingerprint. The
    /// next look then searches for the copy.
    pub may_be_truncated: bool,
    /// Whether the file is lost and may have had lines appended after the last look that found it.
    pub may_have_grown: bool,
    /// Kept for a few files, so that they can be read to their end if they are moved away or deleted.
    pub handle: Option<Arc<File>>,
    /// The number of its split, while it holds event time back.
    pub split: Option<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Backlog {
    Unread,
    /// All that is left is a last line without an ending, or the file is an incomplete archive.
    Unfinished,
    Nothing,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Presence {
    Listed,
    /// It has been moved out of sight, and is followed by its handle.
    Away,
    /// Its content has been gone since then, and may turn up in another file.
    Lost(Instant),
    /// It has not turned up, and the rest is read by its handle.
    Deleted,
}

/// How long a file has stayed the same.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Steadiness {
    /// It had no content at the look before.
    New,
    Changing,
    /// It was the same at the look before.
    Still,
    /// It was rotated, and has had time to finish a line.
    Settled,
    Quiet,
}

impl Followed {
    pub fn new(Sighting { path, stat, is_watched }: Sighting, now: Instant) -> Self {
        let Stat { id, length, modified, touched, .. } = stat;
        let compression = Compression::of(&path);
        let edges = Fingerprint::empty().edges;
        let tracking =
            Tracking { id: Some(id), length, modified, edges, compression, ..Tracking::default() };
        Self {
            verified_at: Some(touched),
            changed_at: now,
            is_watched,
            ..Self::restore(path, &FileSplit::whole(PathBuf::new(), true), tracking)
        }
    }

    pub fn restore(path: PathBuf, split: &FileSplit, tracking: Tracking) -> Self {
        let Tracking { id, length, modified, edges, compression, role, head, .. } = tracking;
        Self {
            path,
            id,
            length,
            modified,
            compression,
            role,
            start: split.start,
            line: split.line,
            fingerprint: Fingerprint { seen: split.seen.unwrap_or_default(), edges },
            seek_point: SeekPoint::default(),
            backlog: if split.kind == Kind::Done { Backlog::Nothing } else { Backlog::Unread },
            presence: Presence::Listed,
            is_watched: true,
            verified_at: None,
            changed_at: Instant::now(),
            steadiness: Steadiness::New,
            former_path: None,
            original: None,
            head,
            may_be_truncated: tracking.may_be_truncated,
            may_have_grown: false,
            handle: None,
            split: None,
        }
    }

    /// The same inode with nothing read, as after a truncation.
    pub fn begun_anew(&self) -> Self {
        let Self { id, length, modified, compression, verified_at, changed_at, .. } = *self;
        let edges = Fingerprint::empty().edges;
        let tracking = Tracking { id, length, modified, edges, compression, ..Tracking::default() };
        let unread = FileSplit::whole(PathBuf::new(), true);
        let file = Self::restore(self.path.clone(), &unread, tracking);
        Self { verified_at, changed_at, is_watched: self.is_watched, ..file }
    }

    /// The split that a checkpoint stores for this file, with a path relative to `base`. `original`
    /// is the file of which this one seems to be a copy.
    pub fn to_split(&self, base: &Path, original: Option<&Self>) -> FileSplit {
        let original = original.and_then(|file| file.id);
        let Self { id, length, modified, compression, role, start, line, head, .. } = *self;
        let Fingerprint { seen, edges } = self.fingerprint;
        let path = match self.path.strip_prefix(base) {
            Ok(path) => path.to_owned(),
            Err(_) => Path::new("..").join(self.path.file_name().unwrap_or_default()),
        };
        FileSplit {
            start,
            line,
            seen: Some(seen),
            kind: if self.backlog == Backlog::Nothing { Kind::Done } else { Kind::Watched },
            tracking: Some(Tracking {
                id,
                length,
                modified,
                edges,
                compression,
                role,
                original,
                head,
                may_be_truncated: self.may_be_truncated,
            }),
            ..FileSplit::whole(path, true)
        }
    }

    pub fn is_started(&self) -> bool {
        self.fingerprint.end() > 0
    }

    pub fn is_lost(&self) -> bool {
        matches!(self.presence, Presence::Lost(_))
    }

    /// Whether its inode was found with other content.
    pub fn was_truncated(&self) -> bool {
        self.id.is_none() && self.fingerprint.edges.is_some()
    }

    pub fn is_quiet(&self) -> bool {
        self.steadiness == Steadiness::Quiet
    }

    /// Whether it can only be read when it is whole, as an archive or a file in a binary format.
    pub fn is_indivisible(&self, is_binary: bool) -> bool {
        is_binary || self.compression.is_some()
    }

    /// Whether no more is expected, so that its end is the end of its last record.
    pub fn is_complete(&self, is_binary: bool) -> bool {
        self.is_quiet() || self.steadiness == Steadiness::Settled && !self.is_indivisible(is_binary)
    }

    /// Opens the file, or returns `None` if it has moved since the last look.
    pub fn open(&self) -> Result<Option<Arc<File>>> {
        match (&self.handle, self.id) {
            (Some(handle), _) => Ok(Some(Arc::clone(handle))),
            (None, Some(id)) => Ok(self.attempt(id.open(&self.path))?.map(Arc::new)),
            (None, None) => Ok(None),
        }
    }

    /// Adds the file's path to the error of `outcome`.
    pub fn attempt<T>(&self, outcome: io::Result<T>) -> Result<T> {
        outcome.map_err(|error| cannot_read(&self.path, error))
    }

    /// The file behind its handle, whether or not that has a name.
    pub fn stat_by_handle(&self) -> Option<Stat> {
        Some(Stat::new(&self.path, &self.handle.as_ref()?.metadata().ok()?))
    }

    /// Takes note of a look that has found a file with its id. It returns false if that has other
    /// content, after a truncation or since the inode was reused.
    pub fn observe(&mut self, file: &Sighting, now: Instant, clock: u64) -> Result<bool> {
        let (stat, is_renamed) = (file.stat, file.path != self.path);
        let is_doubtful = is_renamed && stat.is_id_reusable && !self.is_started();
        if is_doubtful && !file.is_watched && !copied_from(&file.path).contains(&self.path) {
            return Ok(false);
        }
        let has_changed = (stat.length, stat.modified) != (self.length, self.modified);
        if has_changed || self.verified_at != Some(stat.touched) {
            self.verified_at = None;
            match self.is_still_in(file)? {
                Some(true) => self.verified_at = Some(stat.touched),
                Some(false) => return Ok(false),
                None => return Ok(true),
            }
        }
        let has_news = stat.length != self.length || has_changed && !self.is_started();
        if has_news && self.role != Role::Bystander {
            self.backlog = Backlog::Unread;
            self.role = if self.is_started() { self.role.after_growth() } else { self.role };
        }
        if has_changed {
            self.changed_at = now;
        }
        if is_renamed {
            self.rename(file.path.clone(), now);
        }
        let age = Duration::from_nanos(clock.saturating_sub(stat.modified));
        self.steadiness = match now.saturating_duration_since(self.changed_at) {
            _ if has_changed && self.length == 0 => Steadiness::New,
            _ if has_changed => Steadiness::Changing,
            still if age.max(still) >= QUIET => Steadiness::Quiet,
            _ if self.presence == Presence::Deleted => Steadiness::Settled,
            still if self.role == Role::Rotated && still >= SETTLING => Steadiness::Settled,
            _ => Steadiness::Still,
        };
        (self.length, self.modified, self.may_have_grown) = (stat.length, stat.modified, false);
        Ok(true)
    }

    /// Takes note that some of its first bytes have just been read from `handle`.
    pub fn note_early_read(&mut self, handle: &File) {
        let stat = handle.metadata().map(|file| Stat::new(&self.path, &file));
        self.may_be_truncated |=
            !stat.is_ok_and(|it| (it.length, it.modified) == (self.length, self.modified));
    }

    /// Whether `sighting` has what has been read, unless it has moved on meanwhile.
    fn is_still_in(&self, sighting: &Sighting) -> Result<Option<bool>> {
        let Sighting { path, stat, .. } = sighting;
        if !self.is_started() {
            return Ok(Some(true));
        }
        // A log that has grown is known by its edges, so that each look costs little. A file that was
        // written to without growing has been overwritten, perhaps only in its middle.
        let is_overwritten = stat.length <= self.length && stat.modified != self.modified;
        let is_in = |mut file: &File| -> io::Result<bool> {
            if is_overwritten || self.fingerprint.end() <= SMALL_BYTES {
                file.rewind()?;
                return Ok(self.fingerprint.compare(file)? == Likeness::Whole);
            }
            Ok(self.fingerprint.verified_tail(file)?.is_some())
        };
        let outcome = match &self.handle {
            Some(handle) => is_in(handle).map(Some),
            None => stat.id.open(path).and_then(|file| file.as_ref().map(is_in).transpose()),
        };
        outcome.map_err(|error| cannot_read(path, error))
    }

    fn rename(&mut self, path: PathBuf, now: Instant) {
        if !self.is_started() && Compression::of(&path).is_some() {
            self.compression = Compression::of(&path);
        }
        self.mark_rotated(now);
        self.path = path;
    }

    pub fn mark_rotated(&mut self, now: Instant) {
        if self.role != Role::Bystander {
            (self.role, self.changed_at) = (Role::Rotated, now);
            self.former_path = Some(self.path.clone());
        }
    }
}
