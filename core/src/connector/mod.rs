//! The traits through which records enter and leave a job.

mod open_splits;
mod output;
mod restored;
mod sink;
mod source;
mod timed;
mod two_phase;
mod unordered;

pub use open_splits::Progress;
pub use output::SourceOutput;
pub use restored::{Restored, Share};
pub use sink::{Sink, SinkState, SinkWriter};
pub use source::{Reopening, Source, SourceReader};
pub use timed::{SourceExt, Timed};
pub use two_phase::{TwoPhase, TwoPhaseWriter};
pub use unordered::Unordered;

pub use crate::plan::SplitOrder;
