//! What one subtask of an operator has done, for other threads to read.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};

use parking_lot::Mutex;

use crate::Timestamp;
use crate::metrics::UserMetrics;
use crate::snapshot::DroppedRecords;

/// An operator has its main output and up to eight side outputs.
const PORTS: usize = 9;

/// The figures of one subtask of one operator. Only that subtask writes them.
#[derive(Debug, Default)]
#[repr(align(128))]
pub struct Meter {
    /// The records that it has taken.
    pub records_in: SingleWriterCount,
    /// The records that it has emitted, by output. The main one comes first.
    pub(crate) records_out: [SingleWriterCount; PORTS],
    pub(crate) side_names: OnceLock<&'static [&'static str]>,
    /// The records that came too late for a window or a join.
    pub late_records: SingleWriterCount,
    /// The late records that the job has not accepted, those of earlier runs included.
    pub dropped: Mutex<DroppedRecords>,
    /// The records whose timestamps were too far ahead of the clock to move the watermark.
    pub future_records: SingleWriterCount,
    /// The records that it has handed on as [`Failed`](crate::record::Failed).
    pub failed_records: SingleWriterCount,
    /// [`StateSize::entries`], when it last reported.
    pub state_entries: SingleWriterCount,
    /// [`StateSize::timers`], when it last reported.
    pub timers: SingleWriterCount,
    /// For a source, the split that held its time back when it last reported.
    pub slowest_split: Mutex<Option<String>>,
    /// The metrics that the operator's own code has made.
    pub user: Mutex<UserMetrics>,
    /// The watermark's distance from [`Timestamp::MIN`], so that the default of zero stands for none.
    watermark: AtomicI64,
    has_seam: AtomicBool,
}

/// A number that one thread writes and any may read, so that adding needs no locked instruction.
#[derive(Debug, Default)]
pub struct SingleWriterCount(AtomicU64);

impl SingleWriterCount {
    /// The number.
    #[inline]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    /// Only its one writer may call this.
    #[inline]
    pub fn add(&self, more: usize) {
        self.0.store(self.get() + more as u64, Relaxed);
    }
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
    /// The records that it has emitted to all its outputs.
    pub fn records_out(&self) -> u64 {
        self.records_out.iter().map(SingleWriterCount::get).sum()
    }

    /// The name of each side output, and the records that it has emitted there.
    pub fn side_outputs(&self) -> impl Iterator<Item = (&'static str, u64)> {
        let names = self.side_names.get().copied().unwrap_or_default().iter().copied();
        names.zip(self.records_out[1..].iter().map(SingleWriterCount::get))
    }

    /// The last watermark that it has passed on.
    pub fn watermark(&self) -> Option<Timestamp> {
        let distance = self.watermark.load(Relaxed);
        (distance != 0).then(|| Timestamp::from_millis(distance.wrapping_add(i64::MIN)))
    }

    #[inline]
    pub(crate) fn note_watermark(&self, time: Timestamp) {
        self.watermark.store(time.as_millis().wrapping_sub(i64::MIN), Relaxed);
    }

    /// In a backfill, the watermark at which its splits have left off, unless it has none.
    pub fn seam(&self) -> Option<Timestamp> {
        self.has_seam.load(Relaxed).then(|| self.watermark().unwrap_or(Timestamp::MIN))
    }

    pub(crate) fn note_seam(&self, seam: Option<Timestamp>) {
        self.has_seam.store(seam.is_some(), Relaxed);
        self.note_watermark(seam.unwrap_or(Timestamp::MIN));
    }

    pub(crate) fn note_state_size(&self, StateSize { entries, timers }: StateSize) {
        self.state_entries.0.store(entries as u64, Relaxed);
        self.timers.0.store(timers as u64, Relaxed);
    }
}
