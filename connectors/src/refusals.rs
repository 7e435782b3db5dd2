//! A log of the errors that serde swallows.
//!
//! Inside a flattened `Option` or an untagged enum, serde discards the error with which a type
//! refuses a value. A deserializer learns of such *refusals* by noting each one where its error is
//! created. serde passes no context there, so each error type has a log in a thread-local.

use std::cell::{Cell, RefCell};

/// Counts all refusals, and keeps a `T` for each one while [`during`](Self::during) runs.
pub struct RefusalLog<T> {
    count: Cell<u32>,
    kept: RefCell<Option<Vec<T>>>,
}

impl<T: Clone> RefusalLog<T> {
    pub const fn new() -> Self {
        Self { count: Cell::new(0), kept: RefCell::new(None) }
    }

    pub fn note(&self, refusal: &T) {
        self.count.set(self.count.get().wrapping_add(1));
        if let Some(kept) = &mut *self.kept.borrow_mut() {
            kept.push(refusal.clone());
        }
    }

    /// A number that changes with each refusal. It is cheap enough to compare around every record.
    #[inline]
    pub fn count(&self) -> u32 {
        self.count.get()
    }

    /// Runs `attempt`, and also returns the refusals that were noted meanwhile.
    pub fn during<R>(&self, attempt: impl FnOnce() -> R) -> (R, Vec<T>) {
        self.kept.replace(Some(Vec::new()));
        (attempt(), self.kept.take().unwrap_or_default())
    }
}
