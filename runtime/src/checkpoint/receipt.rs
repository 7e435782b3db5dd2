//! The record that the output in a checkpoint has been committed.
//!
//! Sinks commit after their checkpoint is written, so that cannot say whether they did. With a
//! receipt beside it, a restore knows that a missing file was published and taken away, not lost.

use chainfuse_core::snapshot::COMMITS;

use super::{Checkpoint, Storage};

/// It holds the id of its checkpoint, since a name may be used again.
#[derive(Clone, Copy)]
pub struct Receipt(u32);

impl Receipt {
    /// Nothing if `checkpoint` holds no output.
    pub fn of(checkpoint: &Checkpoint) -> Option<Self> {
        let has_output = checkpoint.operators.iter().any(|operator| operator.entries(COMMITS) > 0);
        has_output.then_some(Self(checkpoint.id))
    }

    /// The one that `checkpoint` was read with.
    pub fn found_with(checkpoint: &Checkpoint) -> Option<Self> {
        Self::of(checkpoint).filter(|_| checkpoint.operators.iter().all(|it| it.is_committed))
    }

    /// The name of the receipt for the checkpoint called `checkpoint`.
    pub fn name(checkpoint: &str) -> String {
        format!(".{}", checkpoint.replacen("checkpoint", "committed", 1))
    }

    /// Marks `checkpoint`, which is called `name`, as committed if `storage` has its receipt.
    /// One that is unreadable or damaged counts as missing, which is the safe side.
    pub fn look_up(storage: &dyn Storage, name: &str, checkpoint: &mut Checkpoint) {
        let is_committed = Self::of(checkpoint).is_some_and(|expected| {
            storage.read(&Self::name(name)).is_ok_and(|found| found == expected.content())
        });
        for operator in &mut checkpoint.operators {
            operator.is_committed = is_committed;
        }
    }

    pub fn content(self) -> Vec<u8> {
        format!("{}\n", self.0).into_bytes()
    }
}
