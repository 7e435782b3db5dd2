//! The local folder through which the state of one subtask passes to Flink and back.
//!
//! It holds the runs of the subtask's newest checkpoint, and merges them as the storage of a local run does. Each
//! checkpoint gets links to its runs, so that Flink can take its time to upload those that it lacks.

use std::collections::HashSet;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use chainfuse_core::plan::{NodeId, NodeKind, OperatorConfig, Subtask};
use chainfuse_core::schema::Redistribution;
use chainfuse_core::snapshot::StoredOperator;
use chainfuse_core::spill::ScratchFolder;
use chainfuse_core::{BoxError, Result};

use super::piece::{self, JoinError};
use crate::checkpoint::chain::Chain;
use crate::checkpoint::heads::Heads;
use crate::checkpoint::run::{Run, RunId};
use crate::checkpoint::{Checkpoint, Folder, IMPATIENT, Writer};
use crate::spill::folder_failure;

/// Has Flink put some pieces of an operator into the folder, with the runs that it has dealt to this subtask. It is
/// given their places among the summaries, and names each `piece-PLACE`.
pub type Fetch<'a> = dyn FnMut(&[usize]) -> Result<()> + 'a;

/// The folder, and the runs in it that the next checkpoint builds on.
pub struct Staging {
    /// It comes first, so that no merge outlasts the folder.
    heads: Heads,
    writer: Arc<Writer>,
    folder: Arc<ScratchFolder>,
    job: String,
    subtask: Subtask,
}

impl Staging {
    /// For that `subtask` of a vertex of the `job`.
    pub fn new(folder: ScratchFolder, job: &str, subtask: Subtask) -> Self {
        let writer = Arc::new(Writer::new(Arc::new(Folder::scratch((*folder).as_ref()))));
        Self {
            heads: Heads::default(),
            writer,
            folder: Arc::new(folder),
            job: job.to_owned(),
            subtask,
        }
    }

    /// The folder, which stays as long as anybody holds it.
    pub fn folder(&self) -> Arc<ScratchFolder> {
        Arc::clone(&self.folder)
    }

    /// The path of that.
    pub fn path(&self) -> &Path {
        (**self.folder).as_ref()
    }

    /// What the subtask can take its share of `operator` from, given the `summaries` of all its earlier subtasks.
    pub fn restore(
        &mut self,
        operator: &OperatorConfig,
        summaries: Vec<Bytes>,
        fetch: &mut Fetch<'_>,
    ) -> Result<StoredOperator> {
        let damaged = |problem: JoinError| format!("the state of `{}` {problem}", operator.name);
        let summaries = summaries.into_iter().map(|summary| Checkpoint::decode(summary, None));
        let summaries: Vec<_> =
            summaries.collect::<Result<_, _>>().map_err(|it| damaged(it.into()))?;
        let olds: Vec<_> = summaries.iter().map(|summary| summary.id as usize).collect();
        // It has been matched to the operator already, perhaps by a `uid_hash`.
        let mut stored =
            StoredOperator { id: operator.id, ..piece::join(summaries).map_err(damaged)? };

        // Each subtask of a source deals out the splits of all.
        let is_needed = |&place: &usize| {
            let mut states = stored.states.iter();
            operator.kind == NodeKind::Source
                || states.any(|it| stored.passes_on(olds[place], self.subtask, it.redistribution))
        };
        let places: Vec<_> = (0..olds.len()).filter(is_needed).collect();
        fetch(&places)?;
        for place in places {
            let path = self.path().join(format!("piece-{place}"));
            let bytes = fs::read(&path).and_then(|bytes| fs::remove_file(&path).map(|()| bytes));
            let whole =
                piece::decode(bytes.map_err(|it| self.failure(&it))?.into(), &self.writer.storage);
            let saved = whole.map_err(|it| damaged(it.into()))?.operators.pop();
            let saved = saved.and_then(|mut it| it.subtasks.pop());
            let mut saved = saved.ok_or_else(|| damaged(JoinError::Incomplete))?;
            saved.rows = saved
                .rows
                .filter(|_| stored.passes_on(olds[place], self.subtask, Redistribution::Keyed));
            stored.subtasks[olds[place]] = saved;
        }
        if stored.subtasks.len() == self.subtask.count() {
            let index = self.subtask.index();
            self.heads.set_one((stored.id, index), stored.subtasks[index].rows.as_ref());
        }
        Ok(stored)
    }

    /// Writes what the subtask has saved at the barrier with that `number`. For each operator, the file `NUMBER-NODE`
    /// is its piece, and the folder `NUMBER-NODE-rows` has any runs. Whoever uploads them deletes them.
    pub fn stage(&mut self, number: u64, saved: Vec<(NodeId, StoredOperator)>) -> Result<()> {
        self.heads.take_merged();
        for (node, operator) in saved {
            self.stage_one(&format!("{number}-{}", node.index()), operator)
                .map_err(|it| self.failure(&it))?;
        }
        self.heads.start_merging(&self.writer);
        self.prune()
    }

    /// Whether the next checkpoint has to be whole. Asking counts as having it made so.
    pub fn take_need_for_whole(&mut self) -> bool {
        self.heads.take_need_for_whole()
    }

    /// Deletes the runs that the next checkpoint cannot build on. The operators have to have been restored.
    pub fn prune(&mut self) -> Result<()> {
        let kept = self.heads.runs().map(|run| &run.id).chain(self.heads.runs_being_merged());
        let kept: HashSet<_> = kept.collect();
        let mut files = self.writer.list(IMPATIENT)?;
        files.retain(|name| RunId::of_file(name).is_some_and(|id| !kept.contains(&id)));
        files
            .iter()
            .try_for_each(|name| self.writer.storage.remove(name))
            .map_err(|it| self.failure(&it))
    }

    fn stage_one(&mut self, name: &str, mut operator: StoredOperator) -> Result<()> {
        let (owner, rows) = ((operator.id, self.subtask.index()), &mut operator.subtasks[0].rows);
        if let Some(rows) = rows {
            self.heads.store(owner, rows, &self.writer, IMPATIENT)?;
        }
        self.heads.set_one(owner, rows.as_ref());
        let links = self.path().join(format!("{name}-rows"));
        let runs = rows.iter().filter_map(Chain::of).flat_map(|chain| &chain.runs);
        for file in runs.flat_map(Run::file_names) {
            fs::create_dir_all(&links)?;
            fs::hard_link(self.path().join(&file), links.join(file))?;
        }
        let bytes = piece::encode(&self.job, self.subtask.index(), &operator);
        let bytes: Vec<_> = bytes.iter().map(AsRef::as_ref).collect();
        Ok(self.writer.publish(name, &bytes, IMPATIENT)?)
    }

    fn failure(&self, cause: &dyn std::fmt::Display) -> BoxError {
        folder_failure(self.path(), cause)
    }
}
