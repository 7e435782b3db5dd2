//! What one subtask of an operator has done, for other threads to read.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};

use parking_lot::{Mutex, MutexGuard};

use crate::Timestamp;
use crate::metrics::UserMetrics;
use crate::snapshot::DroppedRecords;

/// An operator has its main output and up to eight side outputs.
const PORTS: usize = 9;

/// The figures of one subtask of one operator. Only that subtask writes them.
#[derive(Debug, Default)]
#[repr(align(128))]
pub struct Meter {
    records_in: AtomicU64,
    /// The main output comes first.
    records_out: [AtomicU64; PORTS],
    side_names: OnceLock<&'static [&'static str]>,
    late_records: AtomicU64,
    dropped: Mutex<DroppedRecords>,
    future_records: AtomicU64,
    failed_records: AtomicU64,
    state_entries: AtomicU64,
    timers: AtomicU64,
    /// The watermark's distance from [`Timestamp::MIN`], so that the default of zero stands for none.
    watermark: AtomicI64,
    slowest_split: Mutex<Option<String>>,
    user: Mutex<UserMetrics>,
}

/// How much state one subtask of an operator holds.
#[derive(Debug, Clone, Copy, Default)]
pub struct StateSize {
    /// The keys that have state, or the values in open windows.
    pub entries: usize,
    /// The timers that the user's code has set.
    pub timers: usize,
}

impl Meter {
    /// The records that it has taken.
    pub fn records_in(&self) -> u64 {
        self.records_in.load(Relaxed)
    }

    /// The records that it has emitted, to side outputs too.
    pub fn records_out(&self) -> u64 {
        self.records_out.iter().map(|count| count.load(Relaxed)).sum()
    }

    /// The name of each side output, with the records that it has emitted there.
    pub fn side_outputs(&self) -> impl Iterator<Item = (&'static str, u64)> {
        let names = self.side_names.get().copied().unwrap_or_default().iter().copied();
        names.zip(self.records_out[1..].iter().map(|count| count.load(Relaxed)))
    }

    /// The records that it has handed on as failed.
    pub fn failed_records(&self) -> u64 {
        self.failed_records.load(Relaxed)
    }

    /// For a source, the split that held event time back at the last [report](super::Signal::ReportMetrics).
    pub fn slowest_split(&self) -> Option<String> {
        self.slowest_split.lock().clone()
    }

    /// The records that came too late for any of their windows.
    pub fn late_records(&self) -> u64 {
        self.late_records.load(Relaxed)
    }

    /// The late records, also of earlier runs, that it has dropped although the job did not accept that.
    pub fn dropped(&self) -> DroppedRecords {
        *self.dropped.lock()
    }

    /// The records whose timestamps were too far ahead of the clock to move a watermark.
    pub fn future_records(&self) -> u64 {
        self.future_records.load(Relaxed)
    }

    /// The entries of its state at the last [report](super::Signal::ReportMetrics).
    pub fn state_entries(&self) -> u64 {
        self.state_entries.load(Relaxed)
    }

    /// The timers that it had set at that report.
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
        self.user.lock()
    }

    #[inline]
    pub(crate) fn note_watermark(&self, time: Timestamp) {
        self.watermark.store(time.as_millis().wrapping_sub(i64::MIN), Relaxed);
    }

    pub(crate) fn note_state_size(&self, StateSize { entries, timers }: StateSize) {
        self.state_entries.store(entries as u64, Relaxed);
        self.timers.store(timers as u64, Relaxed);
    }

    pub(crate) fn note_slowest_split(&self, name: Option<String>) {
        *self.slowest_split.lock() = name;
    }

    pub(crate) fn name_sides(&self, names: &'static [&'static str]) {
        _ = self.side_names.set(names);
    }

    pub(crate) fn count_late(&self) {
        add(&self.late_records, 1);
    }

    pub(crate) fn note_dropped(&self, dropped: DroppedRecords) {
        *self.dropped.lock() = dropped;
    }

    pub(crate) fn count_future(&self, records: usize) {
        add(&self.future_records, records);
    }

    pub(crate) fn count_failed(&self, records: usize) {
        add(&self.failed_records, records);
    }

    #[inline]
    pub(crate) fn count_in(&self, records: usize) {
        add(&self.records_in, records);
    }

    #[inline]
    pub(crate) fn count_out(&self, port: usize, records: usize) {
        add(&self.records_out[port], records);
    }
}

/// A meter has one writer, so adding needs no locked instruction.
#[inline]
fn add(count: &AtomicU64, more: usize) {
    count.store(count.load(Relaxed) + more as u64, Relaxed);
}
