//! Reads version 1 of the state in Flink, whose pieces are checkpoint files in Flink's own state backend.

use bytes::Bytes;
use chainfuse_core::snapshot::StoredOperator;

use super::piece::JoinError;
use crate::checkpoint::Checkpoint;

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

/// What subtask `heir` of an operator can take its share from, given the pieces that it was dealt.
pub fn assemble(heir: usize, pieces: Vec<(Home, Bytes)>) -> Result<StoredOperator, JoinError> {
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
