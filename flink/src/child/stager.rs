//! Writes what a task has saved into its staging folder, while the task goes on.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread::Scope;

use chainfuse_core::plan::NodeId;
use chainfuse_core::snapshot::StoredOperator;
use chainfuse_core::task::{Flow, Halted};
use chainfuse_core::{Error, ErrorKind, Result};
use chainfuse_runtime::remote::{Control, Staging, guarded};

use super::lifeline::Lifeline;

/// The number of a barrier, and each operator with what it has saved there.
type Saved = (u64, Vec<(NodeId, StoredOperator)>);

/// The task's end of the thread that stages its checkpoints.
pub struct Stager {
    queue: SyncSender<Saved>,
    needs_whole: Arc<AtomicBool>,
}

impl Stager {
    /// Starts the thread, once the operators have been restored. It tells the `lifeline` of each checkpoint
    /// that is staged, and fails the task through `control`.
    pub fn start<'scope>(
        scope: &'scope Scope<'scope, '_>,
        staging: Staging,
        (lifeline, control): (&'scope Lifeline, &'scope Control),
    ) -> Self {
        let ((queue, checkpoints), needs_whole) = (mpsc::sync_channel(0), Arc::default());
        let this = Self { queue, needs_whole: Arc::clone(&needs_whole) };
        scope.spawn(move || {
            if let Err(error) = guarded(|| stage_all(staging, checkpoints, lifeline, &needs_whole))
            {
                control.fail(Error::new(ErrorKind::Checkpoint, error.to_string()));
            }
        });
        this
    }

    /// Whether the next checkpoint has to be whole. Asking counts as having it made so.
    pub fn take_need_for_whole(&self) -> bool {
        self.needs_whole.swap(false, Relaxed)
    }

    /// Waits while the checkpoint before is being staged.
    pub fn stage(&self, saved: Saved) -> Flow {
        self.queue.send(saved).map_err(|_| Halted)
    }
}

fn stage_all(
    mut staging: Staging,
    checkpoints: Receiver<Saved>,
    lifeline: &Lifeline,
    needs_whole: &AtomicBool,
) -> Result<()> {
    staging.prune()?;
    for (number, saved) in checkpoints {
        staging.stage(number, saved)?;
        needs_whole.fetch_or(staging.take_need_for_whole(), Relaxed);
        lifeline.tell_staged();
    }
    Ok(())
}
