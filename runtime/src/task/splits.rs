//! Which subtask of a source reads which splits.

use chainfuse_core::chain::{SourceFactory, Split, Splits};
use chainfuse_core::connector::Share;
use chainfuse_core::plan::{NodeId, OperatorConfig, Parts, Policy, Sharing};
use chainfuse_core::{Culprit, Error, Result};

use super::ended::source_had_ended;
use crate::panic::guarded;
use crate::recovery::Start;

/// Lists the splits of the source at a node.
pub type Lister<'a> = dyn FnMut(NodeId, &dyn SourceFactory, Parts) -> Result<Vec<Split>> + 'a;

/// The share of each of `subtasks`. For a source that had ended, `is_final` says whether the job has
/// emitted results that take its input to be whole.
pub fn deal_splits(
    source: &dyn SourceFactory,
    config: &OperatorConfig,
    start: &Start,
    (policy, subtasks): (&Policy, usize),
    is_final: impl FnOnce() -> bool,
    list: &mut Lister<'_>,
) -> Result<Vec<Share<Split>>, Error> {
    let (stored, had_ended) =
        (start.claims.by_node.get(&config.node), source_had_ended(config, start));
    let (sharing, mut list) =
        (policy.sharing, || list(config.node, source, policy.parts(subtasks)));
    let shares = guarded(|| {
        let splits = match stored.filter(|old| !old.states.is_empty() && !config.states.is_empty())
        {
            Some(stored) => source.resume(stored, had_ended && is_final(), &mut list)?,
            None if had_ended => {
                Splits { subtasks: vec![Share::new(Vec::new(), true)], ..Splits::default() }
            }
            None => {
                let ends = stored.iter().flat_map(|stored| &stored.subtasks);
                let ends: Vec<_> = ends.map(|saved| saved.finished).collect();
                return Ok(deal_anew(source, list()?, &ends, (sharing, subtasks)));
            }
        };
        Ok(deal_again(source, splits, (sharing, subtasks)))
    });
    shares.map_err(|error| {
        error.blame(Culprit { name: config.name.clone(), uid: config.uid.clone(), subtask: None })
    })
}

/// Deals out the splits of a source that has no positions. At the same parallelism, a subtask of which
/// `ends` says that it had ended stays so, and its splits are not read again.
fn deal_anew(
    source: &dyn SourceFactory,
    splits: Vec<Split>,
    ends: &[bool],
    (sharing, subtasks): (Sharing, usize),
) -> Vec<Share<Split>> {
    let has_ended = |index: usize| ends.len() == subtasks && ends[index];
    let mut shares: Vec<_> =
        (0..subtasks).map(|index| Share::new(Vec::new(), has_ended(index))).collect();
    let count = splits.len();
    for (index, split) in splits.into_iter().enumerate() {
        let turn = if sharing == Sharing::Stretches { index * subtasks / count } else { index };
        let share = &mut shares[source.owner(&split).unwrap_or(turn) % sharing.readers(subtasks)];
        if !share.has_ended {
            share.splits.push(split);
        }
    }
    shares
}

/// Deals out restored splits. At the same parallelism a split stays where it was, and a subtask that had ended stays so until
/// it gets something to read.
fn deal_again(
    source: &dyn SourceFactory,
    Splits { subtasks: old, added, finished }: Splits,
    (sharing, subtasks): (Sharing, usize),
) -> Vec<Share<Split>> {
    let (readers, is_rescaled) = (sharing.readers(subtasks), old.len() != subtasks);
    let have_all_ended = old.iter().all(|share| share.has_ended);
    let has_ended = |index: usize| if is_rescaled { have_all_ended } else { old[index].has_ended };
    let mut shares: Vec<_> =
        (0..subtasks).map(|index| Share::new(Vec::new(), has_ended(index))).collect();

    // New splits go to the subtasks that are still reading, so that `#[finish]` need not run twice.
    let takers = (0..readers).filter(|&index| !shares[index].has_ended || have_all_ended);
    let mut turns = takers.collect::<Vec<_>>().into_iter().cycle();
    let mut deal = |split: Split, home: Option<usize>, is_finished: bool| {
        let owner = source.owner(&split).or(home).or_else(|| turns.next()).unwrap_or(0);
        let share = &mut shares[owner % readers];
        share.splits.push(split);
        share.has_ended &= is_finished;
    };
    for (index, Share { splits, has_ended, .. }) in old.into_iter().enumerate() {
        let home = (!is_rescaled).then_some(index);
        for split in splits {
            deal(split, home, has_ended);
        }
    }
    for split in added {
        deal(split, None, false);
    }
    for split in finished {
        deal(split, None, true);
    }
    shares
}
