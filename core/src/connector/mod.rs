//! The traits through which records enter and leave a job.

mod sink;
mod sinking;
mod source;
mod timed;
mod two_phase;

pub use sink::{Sink, SinkWriter};
pub use sinking::{Consume, Consuming, ForEach, Sinking};
pub(crate) use source::SplitNote;
pub use source::{Progress, Source, SourceOutput, SourceReader};
pub use timed::{SourceExt, Timed};
pub use two_phase::{TwoPhase, TwoPhaseWriter};
