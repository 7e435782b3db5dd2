//! Which subtask of a source reads which splits.

use chainfuse_core::chain::{SourceEntry, Split};
use chainfuse_core::plan::{NodeId, OperatorConfig};
use chainfuse_core::snapshot::StoredOperator;
use chainfuse_core::{Error, Result};

use super::view::culprit;
use crate::panic::guarded;
use crate::recovery::Start;

/// Lists the splits of the source at a node for so many subtasks.
pub type Lister<'a> = dyn FnMut(NodeId, &dyn SourceEntry, usize) -> Result<Vec<Split>> + 'a;

/// The splits of each of `subtasks`, or nothing for one that has finished in an earlier run.
pub fn deal_splits(
    source: &dyn SourceEntry,
    config: &OperatorConfig,
    start: &Start,
    subtasks: usize,
    list: &mut Lister<'_>,
) -> Result<Vec<Option<Vec<Split>>>, Error> {
    let stored = start.claims.by_node.get(&config.node);
    let had_finished = match stored {
        Some(stored) => stored.subtasks.iter().all(|saved| saved.finished),
        // A source with neither state nor a uid cannot be told from a new one.
        None => start.finished && config.states.is_empty() && config.uid.is_none(),
    };
    let has_positions = |old: &&StoredOperator| !old.states.is_empty() && !config.states.is_empty();
    let shares = guarded(|| match stored.filter(has_positions) {
        _ if had_finished => Ok(std::iter::repeat_with(|| None).take(subtasks).collect()),
        Some(stored) if stored.subtasks.len() == subtasks => {
            let own = source.stored_splits(stored)?.into_iter().zip(&stored.subtasks);
            Ok(own.map(|(splits, saved)| (!saved.finished).then_some(splits)).collect())
        }
        Some(stored) => {
            Ok(deal(source, source.stored_splits(stored)?.into_iter().flatten(), subtasks))
        }
        None => Ok(deal(source, list(config.node, source, subtasks)?, subtasks)),
    });
    shares.map_err(|error| error.blame(culprit(config, None)))
}

/// Gives each split to its owner, or deals in turn.
fn deal(
    source: &dyn SourceEntry,
    splits: impl IntoIterator<Item = Split>,
    subtasks: usize,
) -> Vec<Option<Vec<Split>>> {
    let mut shares: Vec<_> = std::iter::repeat_with(Vec::new).take(subtasks).collect();
    for (index, split) in splits.into_iter().enumerate() {
        shares[source.owner(&split).unwrap_or(index) % subtasks].push(split);
    }
    shares.into_iter().map(Some).collect()
}
