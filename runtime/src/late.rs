//! Fails a job at the end of its input if it has dropped late records without saying that it may.

use std::collections::BTreeMap;
use std::fmt;

use chainfuse_core::plan::NodeId;
use chainfuse_core::snapshot::DroppedRecords;
use chainfuse_core::task::Meter;
use chainfuse_core::{Culprit, Error, ErrorKind, Program};

/// Fails for the first operator whose `meters` show late records that the job has not accepted.
///
/// `subtask` is for the error message, if all the meters belong to one subtask.
pub fn check_late<'a>(
    program: &Program,
    subtask: Option<usize>,
    meters: impl IntoIterator<Item = (NodeId, &'a Meter)>,
) -> Result<(), Error> {
    let mut by_node = BTreeMap::<_, DroppedRecords>::new();
    for (node, meter) in meters {
        *by_node.entry(node).or_default() += *meter.dropped.lock();
    }
    let Some((node, dropped)) = by_node.into_iter().find(|(_, dropped)| dropped.records > 0) else {
        return Ok(());
    };
    let (operator, has_bound) =
        (&program.topology[node], program.policies[node].watermark_lag.is_some());
    let culprit =
        Culprit { name: operator.name.clone(), uid: operator.options.uid.clone(), subtask };
    Err(Error::new(ErrorKind::Failed, DroppedLate { dropped, has_bound }).blame(culprit))
}

/// The cause of the error from [`check_late`]. A restart would drop the same records, so none is
/// tried.
#[derive(Debug, thiserror::Error)]
pub struct DroppedLate {
    dropped: DroppedRecords,
    /// Whether the watermarks come from `Watermarks::bounded`, so that the help can name a new
    /// bound.
    has_bound: bool,
}

impl fmt::Display for DroppedLate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let DroppedRecords { records, bound } = self.dropped;
        let (noun, them) = if records == 1 { ("record", "it") } else { ("records", "them") };
        let seconds = bound.as_millis().div_ceil(1000);
        let (bound, remedy) = if self.has_bound {
            (format!("a bound of {seconds}s"), format!("`Watermarks::bounded({seconds} * SECOND)`"))
        } else {
            (format!("watermarks {seconds}s further behind"), "such watermarks".to_owned())
        };
        write!(
            f,
            "it dropped {records} late {noun}, and {bound} would have kept {them}\n\
             help: run it from the start with {remedy}, or accept late records with `.split_late()` or `.drop_late()`\n\
             help: `--mode batch` takes input that ends in any order, and drops nothing\n\
             note: with `--checkpoint-dir`, the checkpoints and the output so far lack {them}, so start in new folders"
        )
    }
}
