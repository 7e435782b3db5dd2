//! The traits through which records enter and leave a job.

mod open_splits;
mod restored;
mod sink;
mod sinking;
mod source;
mod timed;
mod two_phase;
mod unordered;

pub use restored::{Restored, Share};
pub use sink::{Sink, SinkState, SinkWriter};
pub use sinking::{Consume, Consuming, ForEach, Sinking};
pub use source::{Progress, Reopening, Source, SourceOutput, SourceReader};
pub use timed::{SourceExt, Timed};
pub use two_phase::{TwoPhase, TwoPhaseWriter};
pub use unordered::Unordered;

pub use crate::plan::SplitOrder;
