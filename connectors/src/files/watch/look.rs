//! The facts about one look that all steps of the tracker's update share.

use std::cell::Cell;
use std::time::{Duration, Instant};

use chainfuse_core::Timestamp;

use super::followed::{Followed, Key, SETTLING};
use super::names::is_counted_or_dated;

/// A rotator writes a copy through to the disk before it truncates the log. This many bytes of that
/// take a slow disk a second.
const FLUSHED_PER_SECOND: u64 = 8 << 20;

/// What one look has found, beyond the state of each file.
pub struct Look {
    pub began: Instant,
    /// When the look began, in nanoseconds since 1970.
    pub clock: u64,
    /// Whether this is the first look of the run, before which the job may have been down.
    pub is_first: bool,
    /// The latest modification time that was known before this look. `None` at the job's first
    /// start.
    pub last_write: Option<u64>,
    /// When an earlier run began that ended before its first checkpoint. It stands in for a missing
    /// `last_write`.
    pub earlier_start: Option<Timestamp>,
    /// The files that no earlier look has found, with the generations of a log from the oldest on.
    /// A copy that was found before it had any content counts again.
    pub new: Vec<Key>,
    /// The bystanders whose new names suggest that they have replaced a log, and been rotated since.
    pub former_logs: Vec<Key>,
    /// Set by a step that meets a copy whose rotation may still be under way. The tracker then
    /// rolls the update back.
    pub is_premature: Cell<bool>,
}

impl Look {
    /// Whether `log`, which begins with all the `length` bytes of `copy`, was truncated and then
    /// had the same bytes written again. A backup followed by an append leaves the same files, so
    /// the answer is yes only if `copy` is named like a generation and is too old for its
    /// truncation to be pending.
    pub fn has_outgrown(&self, log: &Followed, copy: &Followed, length: u64) -> bool {
        let is_later = (log.modified, log.length) > (copy.modified, length);
        if !is_later || !is_counted_or_dated(&copy.path) {
            return false;
        }
        let is_premature = self.may_truncate_yet(copy);
        self.is_premature.set(self.is_premature.get() || is_premature);
        !is_premature
    }

    /// Whether `copy` is so fresh that the truncation which belongs to it may be still to come.
    pub fn may_truncate_yet(&self, copy: &Followed) -> bool {
        let age = Duration::from_nanos(self.clock.saturating_sub(copy.modified));
        age < SETTLING + Duration::from_secs(copy.length / FLUSHED_PER_SECOND)
    }
}
