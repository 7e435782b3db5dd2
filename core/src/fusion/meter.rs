//! What one subtask of an operator has done, for other threads to read.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::Signal;
use crate::Timestamp;
use crate::metrics::UserMetrics;

/// The figures of one subtask of one operator. Only that subtask writes them.
#[derive(Debug, Default)]
#[repr(align(128))]
pub struct Meter {
    records_in: AtomicU64,
    records_out: AtomicU64,
    late_records: AtomicU64,
    state_entries: AtomicU64,
    timers: AtomicU64,
    /// Its distance from [`Timestamp::MIN`], so that it starts there.
    watermark: AtomicI64,
    user: Mutex<UserMetrics>,
}

impl Meter {
    /// The records that it has taken.
    pub fn records_in(&self) -> u64 {
        self.records_in.load(Relaxed)
    }

    /// The records that it has emitted, to side outputs too.
    pub fn records_out(&self) -> u64 {
        self.records_out.load(Relaxed)
    }

    /// The records that came too late for any of their windows.
    pub fn late_records(&self) -> u64 {
        self.late_records.load(Relaxed)
    }

    /// The entries of its state at the last [`Signal::Census`].
    pub fn state_entries(&self) -> u64 {
        self.state_entries.load(Relaxed)
    }

    /// The timers that it had set then.
    pub fn timers(&self) -> u64 {
        self.timers.load(Relaxed)
    }

    /// The last watermark that it has passed on, or taken if it is a sink.
    pub fn watermark(&self) -> Option<Timestamp> {
        let distance = self.watermark.load(Relaxed);
        (distance != 0).then(|| Timestamp::from_millis(distance.wrapping_add(i64::MIN)))
    }

    /// The metrics that it has made for itself.
    pub fn user(&self) -> MutexGuard<'_, UserMetrics> {
        self.user.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    pub(super) fn note_signal(&self, signal: Signal) {
        if let Signal::Watermark(time) = signal {
            self.watermark.store(time.as_millis().wrapping_sub(i64::MIN), Relaxed);
        }
    }

    pub(super) fn note_census(&self, (state_entries, timers): (usize, usize)) {
        self.state_entries.store(state_entries as u64, Relaxed);
        self.timers.store(timers as u64, Relaxed);
    }

    pub(crate) fn count_late(&self) {
        self.late_records.store(self.late_records() + 1, Relaxed);
    }

    #[inline]
    pub(super) fn count_in(&self, records: usize) {
        self.records_in.store(self.records_in() + records as u64, Relaxed);
    }

    #[inline]
    pub(super) fn count_out(&self, records: usize) {
        self.records_out.store(self.records_out() + records as u64, Relaxed);
    }
}
