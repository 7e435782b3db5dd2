//! A subtask's state in pieces, for another system to store and to deal out.
//!
//! Each piece is a checkpoint file of its own. docs/checkpoint-format.md defines them.

use std::collections::BTreeMap;

use bytes::Bytes;
use chainfuse_core::plan::{JobVertex, NodeId, OperatorConfig};
use chainfuse_core::schema::Redistribution;
use chainfuse_core::snapshot::{StatePart, StoredOperator, SubtaskState};
use chainfuse_core::{Error, ErrorKind};

use crate::checkpoint::{Checkpoint, DecodeError};

/// Which subtasks have to be given a piece at a restore. Those of one operator sort in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Home {
    /// All of them. It describes the states, and holds those that belong to a subtask.
    Everywhere,
    /// Broadcast state: each subtask gets the piece of any one earlier subtask.
    Broadcast,
    /// The owner of this key group.
    Group(usize),
}

/// The pieces of what subtask `index` of `operator` has `saved`, each as the runs of its bytes.
pub fn disassemble(
    vertex: &JobVertex,
    operator: &OperatorConfig,
    index: usize,
    mut saved: SubtaskState,
) -> impl Iterator<Item = (Home, Vec<Bytes>)> {
    let planned = StoredOperator::planned(vertex, operator);
    let mut homes = BTreeMap::<_, Vec<StatePart>>::from([(Home::Everywhere, Vec::new())]);
    for part in std::mem::take(&mut saved.parts) {
        let home = match planned.state(&part.state).map(|state| state.redistribution) {
            Some(Redistribution::Keyed) => Home::Group(part.group),
            Some(Redistribution::Broadcast) => Home::Broadcast,
            _ => Home::Everywhere,
        };
        homes.entry(home).or_default().push(part);
    }
    homes.into_iter().map(move |(home, parts)| {
        let piece = StoredOperator {
            uid: planned.uid.clone(),
            name: planned.name.clone(),
            states: if home == Home::Everywhere { planned.states.clone() } else { Vec::new() },
            subtasks: vec![SubtaskState { parts, rows: None, ..saved }],
            ..planned
        };
        let id = index.try_into().unwrap_or(u32::MAX);
        (home, Checkpoint { id, ..Checkpoint::new("", vec![piece]) }.encode())
    })
}

/// What subtask `heir` of `vertex` can take its share from, given the pieces that it was dealt.
pub fn assemble(
    vertex: &JobVertex,
    heir: usize,
    mut pieces: BTreeMap<NodeId, Vec<(Home, Bytes)>>,
) -> Result<Checkpoint, Error> {
    let stored = vertex.members().filter_map(|operator| {
        let joined = join(heir, pieces.remove(&operator.node)?).map_err(|problem| {
            Error::new(ErrorKind::Checkpoint, format!("the state of `{}` {problem}", operator.name))
        });
        // It has been matched to the operator already, perhaps by a `uid_hash`.
        Some(joined.map(|stored| StoredOperator { id: operator.id, ..stored }))
    });
    Ok(Checkpoint::new("", stored.collect::<Result<_, _>>()?))
}

/// Why pieces do not make up an operator's state. The message follows the state's name.
#[derive(Debug, thiserror::Error)]
enum JoinError {
    #[error("is incomplete")]
    Incomplete,
    #[error(transparent)]
    Damaged(#[from] DecodeError),
}

fn join(heir: usize, pieces: Vec<(Home, Bytes)>) -> Result<StoredOperator, JoinError> {
    let decode = |(home, bytes)| Checkpoint::decode(bytes, None).map(|piece| (home, piece));
    let mut pieces: Vec<_> = pieces.into_iter().map(decode).collect::<Result<_, _>>()?;
    pieces.sort_by_key(|(home, piece)| (*home, piece.id));
    let mut whole: Option<StoredOperator> = None;
    for (home, Checkpoint { id, mut operators, .. }) in pieces {
        let mut piece = operators.pop().ok_or(JoinError::Incomplete)?;
        let saved = piece.subtasks.pop().ok_or(JoinError::Incomplete)?;
        let subtasks = &mut whole.get_or_insert(piece).subtasks;
        match (home, subtasks.len()) {
            (Home::Everywhere, next) if usize::try_from(id) == Ok(next) => subtasks.push(saved),
            (Home::Everywhere, _) | (_, 0) => return Err(JoinError::Incomplete),
            (Home::Broadcast, count) => subtasks[heir % count].parts.extend(saved.parts),
            // A key group goes back to the subtask that saved it, whose watermark says which windows
            // have fired.
            (Home::Group(_), _) => {
                let owner = usize::try_from(id).ok().and_then(|index| subtasks.get_mut(index));
                owner.ok_or(JoinError::Incomplete)?.parts.extend(saved.parts);
            }
        }
    }
    whole.ok_or(JoinError::Incomplete)
}
