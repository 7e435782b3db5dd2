//! One window, and a result that names it.

use serde::{Deserialize, Serialize};

use crate::Timestamp;

/// A span of time, from its start up to but not including its end.
///
/// Windows that do not go by time span all of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Window {
    pub(super) start: Timestamp,
    pub(super) end: Timestamp,
}

impl Window {
    pub(super) const ALL_TIME: Self = Self { start: Timestamp::MIN, end: Timestamp::MAX };

    /// The window from `start` up to `end`, for [`CustomWindows`](super::CustomWindows).
    pub fn new(start: Timestamp, end: Timestamp) -> Self {
        Self { start, end }
    }

    /// Its first millisecond.
    pub fn start(self) -> Timestamp {
        self.start
    }

    /// The millisecond after its last.
    pub fn end(self) -> Timestamp {
        self.end
    }

    #[inline]
    pub(super) fn starting(start: Timestamp, size: i64) -> Self {
        Self { start, end: start.shifted(size) }
    }

    /// When it fires, and the timestamp of what it emits.
    #[inline]
    pub(super) fn last(self) -> Timestamp {
        if self.end == Timestamp::MAX { self.end } else { self.end.shifted(-1) }
    }

    #[inline]
    pub(super) fn contains(self, time: Timestamp) -> bool {
        self.start <= time && time < self.end
    }
}

/// What `fold`, `aggregate` and `count` emit for one key and window.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Windowed<K, V> {
    /// The key, which is `()` after `window_all`.
    pub key: K,
    /// The window.
    pub window: Window,
    /// What its records came to.
    pub value: V,
}
