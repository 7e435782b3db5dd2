//! Windows, which cut each key's records into finite groups.
//!
//! An [`Assigner`] says which windows there are, and picks the [`Store`] that suits them. A
//! [`WindowFunction`] says what a window holds and emits. The [`WindowOperator`] puts the two into a
//! chain.

mod aligned;
mod assigner;
mod blocks;
mod combine;
mod count;
mod function;
mod keyed;
mod operator;
mod slicing;
mod store;
mod trigger;
mod values;
mod whole;

use serde::{Deserialize, Serialize};

pub(crate) use assigner::Domain;
pub use assigner::{
    Assigner, Count, EndOfInput, Global, NotMerging, Session, Sliding, TimeWindows, Triggered,
    Tumbling,
};
pub(crate) use function::{AGGREGATE, COUNT, FOLD};
pub use function::{Aggregate, MaxSet, Reduced, Whole, WholeWindowFn, WindowFunction, WindowWith};
pub use operator::WindowOperator;
pub use store::{Keeping, Store, Work};
pub use trigger::{Alarm, Every, Firing, Trigger, TriggerContext};

use crate::Timestamp;

/// A span of time, from its start up to but not including its end.
///
/// Windows that do not go by time span all of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Window {
    start: Timestamp,
    end: Timestamp,
}

impl Window {
    const ALL_TIME: Self = Self { start: Timestamp::MIN, end: Timestamp::MAX };

    /// Its first millisecond.
    pub fn start(self) -> Timestamp {
        self.start
    }

    /// The millisecond after its last.
    pub fn end(self) -> Timestamp {
        self.end
    }

    #[inline]
    fn starting(start: Timestamp, size: i64) -> Self {
        Self { start, end: start.shifted(size) }
    }

    /// When it fires, and the timestamp of what it emits.
    #[inline]
    fn last(self) -> Timestamp {
        if self.end == Timestamp::MAX { self.end } else { self.end.shifted(-1) }
    }

    #[inline]
    fn contains(self, time: Timestamp) -> bool {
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
