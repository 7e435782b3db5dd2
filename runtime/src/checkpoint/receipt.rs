//! Receipts: small files that record that the output in a checkpoint has been committed.
//!
//! Sinks commit after their checkpoint is written, so the checkpoint cannot say whether they did.
//! With a receipt, a restore knows that a missing output file was published and then moved away by
//! its consumer, rather than lost.

use chainfuse_core::snapshot::COMMITS;

use super::{Checkpoint, Storage};

/// The receipt for the checkpoint with this id. Its file holds the id, since file names can be
/// reused.
#[derive(Clone, Copy)]
pub struct Receipt(u32);

impl Receipt {
    /// The receipt for `checkpoint`, or `None` if it has no output to commit.
    pub fn of(checkpoint: &Checkpoint) -> Option<Self> {
        let has_output = checkpoint.operators.iter().any(|operator| operator.has_entries(COMMITS));
        has_output.then_some(Self(checkpoint.id))
    }

    /// The receipt that lay beside `checkpoint` when it was read, so that a copy can get one too.
    pub fn found_with(checkpoint: &Checkpoint) -> Option<Self> {
        Self::of(checkpoint).filter(|_| checkpoint.operators.iter().all(|it| it.is_committed))
    }

    /// The name of the receipt for the checkpoint called `checkpoint`.
    pub fn name(checkpoint: &str) -> String {
        format!(".{}", checkpoint.replacen("checkpoint", "committed", 1))
    }

    /// Marks `checkpoint`, whose file is `name`, as committed if `storage` has its receipt. An
    /// unreadable or damaged receipt counts as missing, which is safe: sinks then check their
    /// output.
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
