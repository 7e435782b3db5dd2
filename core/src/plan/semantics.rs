//! How each kind of node treats order and time. The [policies](super::Policies) are derived from
//! this.

use std::time::Duration;

/// How the splits of a [`Source`](crate::connector::Source) make up its input.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum SplitOrder {
    /// Each has an order of its own, as Kafka's partitions do. They are always read in parallel.
    Concurrent,
    /// They follow each other in the order of their list, as files do. Where that order matters, the
    /// source is asked to cut them for one subtask.
    Sequential,
    /// Like `Sequential`, but its readers go on finding more splits, as in a watched folder.
    Growing,
}

/// What a node does to the order and the time of its records.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[allow(clippy::struct_excessive_bools, reason = "they are independent")]
pub struct Semantics {
    /// How its output follows from its input.
    pub role: Role,
    /// For a node that derives watermarks from a bound: how far they may trail its latest record.
    pub watermark_lag: Option<Duration>,
    /// For a node that derives watermarks: whether silence makes a split idle.
    pub detects_idleness: bool,
    /// Whether it is a source that is known never to end.
    pub is_endless: bool,
    /// Whether it is a sink whose result depends on the order of its records.
    pub depends_on_order: bool,
    /// Whether it holds state until event time has passed.
    pub waits_for_event_time: bool,
    /// Whether it is an `#[operator]` that acts as the watermark passes.
    pub has_timers: bool,
    /// Whether the job has said what becomes of its late records.
    pub accepts_late: bool,
    /// Whether it reads them as a stream.
    pub splits_late: bool,
    /// Whether pending work, such as an incomplete count window, is dropped at the end of the
    /// input, as in Flink.
    pub drops_pending: bool,
}

impl Semantics {
    /// Makes the node one that collects records, and says whether it does so by event time.
    pub(crate) fn set_buffering(&mut self, sensitivity: Sensitivity, by_event_time: bool) {
        (self.role, self.waits_for_event_time) = (Role::Buffering(sensitivity), by_event_time);
    }
}

/// How the output of a node follows from its input.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Role {
    /// A source.
    Source {
        /// How its splits make up its input.
        splits: SplitOrder,
        /// False after `unordered`.
        is_ordered: bool,
    },
    /// It emits as records arrive, so its output keeps their order and their splits.
    #[default]
    PerRecord,
    /// Like `PerRecord`, and it generates watermarks.
    EventTime,
    /// It collects records and emits later, as a window does, so each subtask's output has a new
    /// order and no splits.
    Buffering(Sensitivity),
}

/// What the results of an operator depend on, beyond which records there are.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sensitivity {
    /// Nothing, as for `count` and `aggregate`.
    None,
    /// The order of each key's records.
    Order,
    /// That order, and where the watermarks fall between the records, as for timers and late
    /// records.
    Watermarks,
}
