//! A *piece*: what one subtask of one operator stores in Flink.
//!
//! It starts with a *summary*, which is its state without any entry, and which every subtask reads at a restore. The
//! whole state follows, for the subtasks that inherit some of it.

use std::sync::Arc;

use bytes::{Buf, Bytes};
use chainfuse_core::snapshot::{StoredOperator, SubtaskState};

use crate::checkpoint::format::DecodeError;
use crate::checkpoint::{Checkpoint, Storage};

/// Why pieces do not make up an operator's state. The message follows the state's name.
#[derive(Debug, thiserror::Error)]
pub enum JoinError {
    /// That of some subtask is missing.
    #[error("is incomplete")]
    Incomplete,
    /// One cannot be decoded.
    #[error(transparent)]
    Damaged(#[from] DecodeError),
}

/// The bytes of the piece of subtask `index`, which is the only one of `operator`. Any rows have to be stored.
pub fn encode(job: &str, index: usize, operator: &StoredOperator) -> Vec<Bytes> {
    let id = index.try_into().unwrap_or(u32::MAX);
    let file = |operator| Checkpoint { id, ..Checkpoint::new(job, vec![operator]) }.encode();
    let bare = |saved: &SubtaskState| SubtaskState { parts: Vec::new(), rows: None, ..*saved };
    let subtasks = operator.subtasks.iter().map(bare).collect();
    let summary = file(StoredOperator { subtasks, ..operator.clone() }).concat();
    let length = u32::try_from(summary.len()).unwrap_or(u32::MAX).to_be_bytes();
    [length.to_vec().into(), summary.into()].into_iter().chain(file(operator.clone())).collect()
}

/// The whole state in a `piece`, whose runs are in `storage`.
pub fn decode(mut piece: Bytes, storage: &Arc<dyn Storage>) -> Result<Checkpoint, DecodeError> {
    let summary = piece.try_get_u32().ok().map(|it| it as usize).filter(|&it| it <= piece.len());
    Checkpoint::decode(piece.split_off(summary.ok_or(DecodeError::TooShort)?), Some(storage))
}

/// The operator of which each of `pieces` is one subtask, in any order.
pub fn join(mut pieces: Vec<Checkpoint>) -> Result<StoredOperator, JoinError> {
    pieces.sort_by_key(|piece| piece.id);
    let mut whole: Option<StoredOperator> = None;
    for (index, Checkpoint { id, mut operators, .. }) in (0..).zip(pieces) {
        let mut piece = operators.pop().filter(|_| id == index).ok_or(JoinError::Incomplete)?;
        let saved = piece.subtasks.pop().ok_or(JoinError::Incomplete)?;
        whole.get_or_insert(piece).subtasks.push(saved);
    }
    whole.ok_or(JoinError::Incomplete)
}
