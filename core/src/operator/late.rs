//! The records that a window or a join cannot take any more.

use crate::Timestamp;
use crate::fusion::{Setup, Throttle};
use crate::snapshot::{DroppedRecords, Snapshot, StoredOperator};

/// Counts the late records of one subtask. Those that the job has not accepted are also logged and
/// stored, so that the run which reaches the end of the input can fail for them.
pub(crate) struct LateRecords {
    dropped: DroppedRecords,
    warnings: Throttle,
    setup: Setup,
}

impl LateRecords {
    pub fn new(setup: &Setup) -> Self {
        Self {
            dropped: DroppedRecords::default(),
            warnings: Throttle::default(),
            setup: setup.clone(),
        }
    }

    pub fn are_accepted(&self) -> bool {
        self.setup.policy.semantics.accepts_late
    }

    /// Counts a record at `time`, which had to come before the watermark reached `deadline`.
    #[cold]
    pub fn count(&mut self, time: Timestamp, deadline: Timestamp, watermark: Timestamp) {
        self.setup.meter.count_late();
        if self.are_accepted() {
            return;
        }
        let lag = self.setup.policy.watermark_lag.unwrap_or_default();
        self.add(DroppedRecords {
            records: 1,
            bound: (watermark.shifted(1) - deadline).saturating_add(lag),
        });
        if self.warnings.count(1, &self.setup.task) {
            tracing::warn!(
                "a late record is dropped: its time is {time}, and the watermark {watermark}; \
                 widen the bound of the watermarks, or use `split_late` or `drop_late`"
            );
        }
    }

    /// Logs the rate of late records, when that is due.
    pub fn report(&mut self) {
        if let Some((count, time)) = self.warnings.take_due(&self.setup.task) {
            tracing::warn!("{count} more late records were dropped in {time:.0?}");
        }
    }

    pub fn save(&self, snapshot: &mut Snapshot) {
        snapshot.set_dropped(self.dropped);
    }

    pub fn restore(&mut self, stored: &StoredOperator) {
        if !self.are_accepted() {
            stored.subtasks.iter().for_each(|saved| self.add(saved.dropped));
        }
    }

    fn add(&mut self, more: DroppedRecords) {
        self.dropped += more;
        self.setup.meter.note_dropped(self.dropped);
    }
}
