//! The traits through which records enter and leave a job.

mod sink;
mod source;
mod two_phase;

pub use sink::{Sink, SinkWriter};
pub(crate) use source::SplitNote;
pub use source::{Progress, Source, SourceOutput, SourceReader};
pub use two_phase::{TwoPhase, TwoPhaseWriter};
