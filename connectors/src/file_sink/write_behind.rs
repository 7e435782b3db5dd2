//! Syncs a large file while it is still being written, so that a barrier finds little left to wait for.

use std::fs::File;
use std::panic::resume_unwind;
use std::thread::{self, JoinHandle};

use chainfuse_core::Result;

use super::part::{Part, cannot};

/// How many bytes of a file are worth a sync ahead of time.
const STEP: u64 = 16 << 20;

/// At most one sync, on a thread of its own.
#[derive(Default)]
pub struct WriteBehind(Option<JoinHandle<Result<()>>>);

impl WriteBehind {
    /// Starts a sync of `part` if it has grown enough beyond the length `synced`, and the last one has ended.
    pub fn offer(&mut self, part: &Part, synced: &mut u64) -> Result<()> {
        if part.length < *synced + STEP || self.0.as_ref().is_some_and(|it| !it.is_finished()) {
            return Ok(());
        }
        self.wait()?;
        *synced = part.length;
        let path = part.hidden();
        let file = File::options().append(true).open(&path);
        let sync =
            move || file.and_then(|it| it.sync_data()).map_err(|it| cannot("write", &path, &it));
        self.0 = Some(thread::Builder::new().name("file sync".to_owned()).spawn(sync)?);
        Ok(())
    }

    /// Gives the outcome of the last sync. The system reports a lost write only once, so no file counts as
    /// durable without this.
    pub fn wait(&mut self) -> Result<()> {
        self.0.take().map_or(Ok(()), |sync| sync.join().unwrap_or_else(|it| resume_unwind(it)))
    }
}
