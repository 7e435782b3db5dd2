//! What a run has done.

use std::fmt;
use std::time::Duration;

/// The records and the time of a run, so far or in all.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// The records that the sources have read.
    pub records_in: u64,
    /// The records that have reached a sink.
    pub records_out: u64,
    /// The records that came too late for any of their windows, whether or not they were split off.
    pub late_records: u64,
    /// The time since the tasks started.
    pub elapsed: Duration,
    /// Whether the job was asked to stop.
    pub stopped: bool,
}

impl Summary {
    pub(crate) fn new(elapsed: Duration, stopped: bool) -> Self {
        Self { records_in: 0, records_out: 0, late_records: 0, elapsed, stopped }
    }
}

/// For example `1200 records in, 35 out, 2 late, 1.50s`.
impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { records_in, records_out, late_records, elapsed, .. } = self;
        let records = if *records_in == 1 { "record" } else { "records" };
        write!(f, "{records_in} {records} in, {records_out} out, ")?;
        if *late_records > 0 {
            write!(f, "{late_records} late, ")?;
        }
        write!(f, "{elapsed:.2?}")
    }
}
