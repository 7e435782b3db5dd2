//! The protocol by which the stages of a chain pass records and signals on.
//!
//! A chain is a push pipeline in which each [`Stage`] owns the next by its generic type, so every
//! call along it is direct. Records move in small chunks. Each operator runs one tight loop over a
//! chunk, which the compiler can vectorize, and then calls the next.

pub mod bulk;
mod chunk;
mod emit;
mod event_clock;
mod fork;
mod host;
mod meter;
mod output;
#[cfg(feature = "packing")]
mod packing;
mod recipe;
mod route;
mod setup;
mod sides;
mod site;
mod splits;
#[cfg(test)]
mod splits_model;
mod stamper;
mod stash;
mod throttle;
mod valve;
mod writer;

pub use chunk::{Batch, Chunk, Marks, Parcel};
pub use emit::{Emit, Failed};
pub use event_clock::EventClock;
pub use fork::{Discard, Fanout, Fork, Side, Tee};
pub use host::{Channel, Focus, Host, Pace, Task, Wire};
pub use meter::Meter;
pub use output::Output;
#[cfg(feature = "packing")]
pub use packing::Packing;
pub use recipe::{Factory, Recipe};
pub use route::Route;
pub use setup::Setup;
pub(crate) use setup::{Committer, SharedCommitter};
pub use sides::{Sides, Stamped};
pub use site::Site;
pub use splits::{SplitEvent, SplitMerger};
pub(crate) use splits::{SplitNumbers, put};
pub(crate) use stamper::Stamper;
pub use stamper::Timekeeper;
pub use stash::Stash;
pub(crate) use throttle::Throttle;
pub use valve::Valve;
pub use writer::{Exit, Outlet, Writer};

use crate::Timestamp;
use crate::snapshot::Barrier;

/// The task cannot go on. The cause, if it is this task's, has been told to its [`Host`].
#[derive(Debug, Clone, Copy)]
pub struct Halted;

/// Whether the task can go on.
pub type Flow = Result<(), Halted>;

/// What travels along a chain between chunks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Signal {
    /// Comes first. Operators open from the tail to the head.
    Open,
    /// Comes second, in the same order: take on your share of the stored state, if there is any.
    Restore,
    /// Hold nothing back for the sake of larger batches.
    Flush,
    /// The processing time has reached this point.
    Tick(Timestamp),
    /// No more records are expected at or before this event time.
    Watermark(Timestamp),
    /// The stream is silent, and should not hold back the time of those that it is joined with.
    Idle,
    /// It has records again.
    Active,
    /// Some split has had this watermark, however far others hold the stream's back. Time passes the
    /// highest before it ends, so that timers see the same last watermark in every run.
    Peak(Timestamp),
    /// News of the splits that records come from, for an `event_time` further on.
    Split(SplitEvent),
    /// The input has ended, which is also the last watermark. Barriers still follow.
    Finish,
    /// Save your state, which reflects every record before this and none after.
    Barrier(Barrier),
    /// The checkpoint of the barrier with this number is complete.
    Commit(u64),
    /// Put what you do not count as you go, such as the size of your state, into your meter.
    Census,
    /// The job stops although its input has not ended, so windows stay open.
    Stop,
    /// Comes last, however the task ends. It is repeated until it passes without a failure.
    Close,
}

impl Signal {
    /// Whether it tells of event time.
    pub fn is_about_event_time(self) -> bool {
        matches!(self, Self::Watermark(_) | Self::Idle | Self::Active | Self::Peak(_))
    }

    /// Whether it has its place between two records, and so travels inside a batch.
    pub fn is_mark(self) -> bool {
        self.is_about_event_time() || matches!(self, Self::Split(_))
    }
}

/// A part of a chain that owns all the rest.
pub trait Stage: 'static {
    /// The records that it takes.
    type In: 'static;

    /// Builds it for one subtask, from the recipe of its [`Factory`].
    ///
    /// A united stream has several edges, so it is told the position of the one that asks.
    fn build(recipe: &Recipe, position: usize, task: &Task) -> Self
    where
        Self: Sized;

    /// Takes every record out of `chunk`, and leaves some allocation there to be filled again.
    fn push(&mut self, chunk: &mut Chunk<Self::In>) -> Flow;

    /// Acts on `signal` and passes it on.
    fn signal(&mut self, signal: Signal) -> Flow;
}
