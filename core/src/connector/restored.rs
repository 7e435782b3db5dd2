//! What a checkpoint holds for a source.

use std::collections::BTreeMap;

use crate::Result;

/// The splits of one subtask of a source.
#[derive(Debug)]
#[non_exhaustive]
pub struct Share<Split> {
    /// What [remains](super::SourceReader::remaining) to it.
    pub splits: Vec<Split>,
    /// Whether it has read all its input. Its reader is then not polled.
    pub has_ended: bool,
}

impl<Split> Share<Split> {
    #[doc(hidden)]
    pub fn new(splits: Vec<Split>, has_ended: bool) -> Self {
        Self { splits, has_ended }
    }
}

/// A source's part of a checkpoint, for it to [bring up to date](super::Source::resume).
///
/// On a cluster each subtask does that for itself. So a change that depends on anything but the
/// checkpoint and [`list`](Self::list) may concern only splits with an [owner](super::Source::owner).
#[derive(derive_more::Debug)]
#[non_exhaustive]
#[debug("Restored {{ settings: {settings:?}, .. }}")]
pub struct Restored<'a, Split> {
    /// One for each subtask that the source had.
    pub subtasks: Vec<Share<Split>>,
    /// Takes splits that are to be read as well. A subtask that gets one has not ended.
    pub added: Vec<Split>,
    /// Takes splits that have nothing to read, and that readers only keep for later checkpoints.
    pub finished: Vec<Split>,
    /// The [settings](super::Source::settings) that the source had.
    pub settings: BTreeMap<String, String>,
    /// Whether the source had ended, and the job has given results that take its input to be whole.
    pub is_final: bool,
    list: &'a mut dyn FnMut() -> Result<Vec<Split>>,
}

impl<'a, Split> Restored<'a, Split> {
    pub(crate) fn new(
        subtasks: Vec<Share<Split>>,
        settings: BTreeMap<String, String>,
        is_final: bool,
        list: &'a mut dyn FnMut() -> Result<Vec<Split>>,
    ) -> Self {
        Self { subtasks, added: Vec::new(), finished: Vec::new(), settings, is_final, list }
    }

    /// The splits of all the [`subtasks`](Self::subtasks).
    pub fn splits(&self) -> impl Iterator<Item = &Split> {
        self.subtasks.iter().flat_map(|share| &share.splits)
    }

    /// The [splits](super::Source::splits) that a first start would have now.
    pub fn list(&mut self) -> Result<Vec<Split>> {
        (self.list)()
    }
}
