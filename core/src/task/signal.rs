//! What travels along a chain between chunks.

use crate::snapshot::Barrier;
use crate::time::{Mark, Timestamp};

/// The task cannot go on. If one of its operators has failed, its host has been given the error.
#[derive(Debug, Clone, Copy)]
pub struct Halted;

/// Whether the task can go on.
pub type Flow = Result<(), Halted>;

/// A call that a task makes on every stage of its chain, between two chunks.
///
/// Operators never receive one. The stage around each turns it into a call of the hook that is named here.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Signal {
    /// `open`. It comes first, and reaches the operators from the tail to the head.
    Open,
    /// `restore`. It comes second, in the same order, and also on a first start.
    Restore,
    /// `flush`: hold nothing back for the sake of larger batches.
    Flush,
    /// `on_tick`: the processing time has reached this point.
    Tick(Timestamp),
    /// `on_mark`, which calls `on_watermark` for a watermark.
    Mark(Mark),
    /// `on_watermark` or `end_key`, in batch mode. It concerns only the operator whose input is sorted.
    Key(KeyTime),
    /// `settle`: get ready for what comes next.
    Settle(Next),
    /// `finish` or `stop`: no more records come. Barriers still do.
    End(Ending),
    /// `prepare_snapshot` and `snapshot`. The state reflects every record before it and none after.
    Barrier(Barrier),
    /// `commit`: the checkpoint of the barrier with this number is complete.
    Commit(u64),
    /// `state_size`: update the metrics that are not counted along the way.
    ReportMetrics,
    /// `close`. It comes last however the task ends, and is repeated until no operator fails in it.
    Close,
}

/// The event time of the one key that an operator is working on. It starts anew for the next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum KeyTime {
    /// None of its further records is at or before this time.
    Reached(Timestamp),
    /// It has no more records, and its last watermark is this. That is [`Timestamp::MAX`] except in a backfill.
    Ended(Timestamp),
}

/// What a task is about to give its chain.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Next {
    /// More records, after an operator has [given way](super::Host::must_give_way).
    Records,
    /// The end of the input.
    End,
}

/// Why a stream has no more records.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// The input has ended or is drained. That is also the last watermark, so every window fires.
    Finish,
    /// The job stops although its input has not ended, so windows stay open.
    Stop,
}
