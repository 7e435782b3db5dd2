//! The records that a window or a join cannot take any more.

use std::rc::Rc;

use crate::snapshot::{DroppedRecords, RestoredState, Snapshot};
use crate::task::{LogThrottle, OperatorContext};
use crate::{Setup, Timestamp};

/// Counts the late records of one subtask. Those that the job has not accepted are also logged and
/// stored, so that the run which reaches the end of the input can fail for them.
pub(crate) struct LateRecords {
    dropped: DroppedRecords,
    warnings: LogThrottle,
    context: Rc<OperatorContext>,
}

impl LateRecords {
    pub fn new(setup: &Setup) -> Self {
        let (dropped, warnings) = Default::default();
        Self { dropped, warnings, context: Rc::clone(&setup.context) }
    }

    pub fn are_accepted(&self) -> bool {
        self.context.policy.semantics.accepts_late
    }

    pub fn are_split_off(&self) -> bool {
        self.context.policy.semantics.splits_late
    }

    /// Counts a record at `time`, which had to come before the watermark reached `deadline`.
    #[cold]
    pub fn count(&mut self, time: Timestamp, deadline: Timestamp, watermark: Timestamp) {
        self.context.meter.late_records.add(1);
        if self.are_accepted() {
            return;
        }
        let lag = self.context.policy.watermark_lag.unwrap_or_default();
        self.add(DroppedRecords {
            records: 1,
            bound: (watermark.shifted(1) - deadline).saturating_add(lag),
        });
        if self.warnings.count(1, &*self.context.host) {
            tracing::warn!(
                "a late record is dropped: its time is {time}, and the watermark {watermark}; \
                 widen the bound of the watermarks, or use `split_late` or `drop_late`"
            );
        }
    }

    /// Logs the rate of late records, when that is due.
    pub fn report(&mut self) {
        if let Some((count, time)) = self.warnings.take_due(&*self.context.host) {
            tracing::warn!("{count} more late records were dropped in {time:.0?}");
        }
    }

    pub fn snapshot(&self, snapshot: &mut Snapshot) {
        snapshot.state().dropped = self.dropped;
    }

    pub fn restore(&mut self, restored: &RestoredState) {
        if !self.are_accepted() {
            restored.subtasks.iter().for_each(|subtask| self.add(subtask.dropped));
        }
    }

    fn add(&mut self, more: DroppedRecords) {
        self.dropped += more;
        *self.context.meter.dropped.lock() = self.dropped;
    }
}
