//! What a run has done.

use std::fmt;
use std::time::Duration;

use chainfuse_core::plan::NodeKind;

use crate::metrics::StageProgress;
use crate::task::view::TaskView;

/// The totals of a run, so far or at its end. Records that a restart replays are counted again.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// The records that the sources have read.
    pub records_in: u64,
    /// The records that have reached a sink.
    pub records_out: u64,
    /// The records that came too late for any of their windows, whether or not they were split off.
    pub late_records: u64,
    /// The records whose timestamps were too far ahead of the clock to move a watermark.
    pub future_records: u64,
    /// The time since the tasks started.
    pub elapsed: Duration,
    /// Whether the job was asked to stop.
    pub stopped: bool,
    /// The checkpoints that have been completed.
    pub checkpoints: u64,
    /// The restarts after a failure.
    pub restarts: u64,
    /// In batch mode, the stage that is running.
    pub stage: Option<StageProgress>,
}

impl Summary {
    pub(crate) fn count(&mut self, task: &TaskView) {
        for operator in task.operators.values() {
            self.future_records += operator.meter.future_records.get();
            match operator.info.kind {
                NodeKind::Source => self.records_in += operator.meter.records_out(),
                NodeKind::Sink => self.records_out += operator.meter.records_in.get(),
                NodeKind::Operator => self.late_records += operator.meter.late_records.get(),
            }
        }
    }
}

/// For example `1200 records in, 35 out, 2 late, 1.50s`.
impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { records_in, records_out, late_records, elapsed, .. } = self;
        let records = if *records_in == 1 { "record" } else { "records" };
        self.stage.iter().try_for_each(|stage| write!(f, "{stage}, "))?;
        write!(f, "{records_in} {records} in, {records_out} out, ")?;
        for (count, what) in [(*late_records, "late"), (self.future_records, "from the future")] {
            if count > 0 {
                write!(f, "{count} {what}, ")?;
            }
        }
        for (count, noun) in [(self.checkpoints, "checkpoint"), (self.restarts, "restart")] {
            if count > 0 {
                write!(f, "{count} {noun}{}, ", if count == 1 { "" } else { "s" })?;
            }
        }
        write!(f, "{elapsed:.2?}")
    }
}
