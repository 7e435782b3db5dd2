//! The traits through which records enter and leave a job.

mod adapters;
mod open_splits;
mod output;
mod restored;
mod sequence;
mod sink;
mod source;
mod try_map;
mod two_phase;

pub use adapters::{SourceExt, Timed, Unordered};
pub use open_splits::Progress;
pub use output::SourceOutput;
pub use restored::{Restored, Share};
pub use sequence::Sequence;
pub use sink::{Sink, SinkState, SinkWriter};
pub use source::{Reopening, Source, SourceReader};
pub use try_map::TryMap;
pub use two_phase::{TwoPhase, TwoPhaseWriter};

pub use crate::plan::SplitOrder;
