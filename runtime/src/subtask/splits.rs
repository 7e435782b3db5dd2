//! Which subtask of a source reads which splits.

use chainfuse_core::chain::{SourceEntry, Split};
use chainfuse_core::plan::{NodeId, OperatorConfig, Sharing};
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
    (sharing, subtasks): (Sharing, usize),
    list: &mut Lister<'_>,
) -> Result<Vec<Option<Vec<Split>>>, Error> {
    let stored = start.claims.by_node.get(&config.node);
    let had_finished = match stored {
        Some(stored) => stored.subtasks.iter().all(|saved| saved.finished),
        // A source with neither state nor a uid cannot be told from a new one.
        None => start.finished && config.states.is_empty() && config.uid.is_none(),
    };
    let has_positions = |old: &&StoredOperator| !old.states.is_empty() && !config.states.is_empty();
    let shares = guarded(|| {
        if had_finished {
            return Ok(std::iter::repeat_with(|| None).take(subtasks).collect());
        }
        let stored = stored.filter(has_positions);
        let lists = match stored {
            Some(stored) => source.stored_splits(stored)?,
            None => vec![list(config.node, source, sharing.parts(subtasks))?],
        };
        // At the same parallelism a split stays where it was, and a subtask that had finished stays so.
        let peers = stored.map(|stored| &stored.subtasks[..]).filter(|old| old.len() == subtasks);
        let has_ended = |index: usize| peers.is_some_and(|old| old[index].finished);
        let mut shares: Vec<_> =
            (0..subtasks).map(|index| (!has_ended(index)).then(Vec::new)).collect();
        let splits = lists
            .into_iter()
            .enumerate()
            .flat_map(|(old, list)| list.into_iter().map(move |split| (old, split)));
        for (turn, (old, split)) in splits.enumerate() {
            let owner = source.owner(&split).unwrap_or(if peers.is_some() { old } else { turn });
            if !has_ended(old) {
                shares[owner % sharing.readers(subtasks)].get_or_insert_default().push(split);
            }
        }
        Ok(shares)
    });
    shares.map_err(|error| error.blame(culprit(config, None)))
}
