//! Chooses the checkpoint or savepoint that a run starts from, and stores its new checkpoints.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use chainfuse_core::plan::{EdgeId, JobGraph, NodeKind, Plan, Policies};
use chainfuse_core::schema::Redistribution;
use chainfuse_core::snapshot::{StoredOperator, UnreadableRows};
use chainfuse_core::{Error, ErrorKind, Program, Timestamp};
use chainfuse_objects::is_object;

use crate::Config;
use crate::admission::check_resumable;
use crate::checkpoint::flink::last_stamp_in;
use crate::checkpoint::{
    Added, Archive, Checkpoint, Claims, IMPATIENT, Lineage, Patience, Undecodable, ask_for_choice,
    names_one,
};
use crate::clock::wall_clock;

/// A plan, and the state that its operators start with.
pub struct Start {
    pub graph: JobGraph,
    pub policies: Arc<Policies>,
    /// The edges whose readers run on the threads of their writers.
    pub shared_edges: HashSet<EdgeId>,
    pub claims: Claims,
    /// Whether the restored checkpoint was taken after the job had read all its input.
    pub finished: bool,
}

impl Start {
    /// Plans `program`, and matches the `stored` state to its operators.
    pub fn plan(
        program: &Program,
        config: &Config,
        stored: &[StoredOperator],
    ) -> Result<Self, Error> {
        let (Plan { stream_graph, job_graph: graph, policies, .. }, claims) =
            plan_with_state(program, config, stored, None)?;
        let sharing = stream_graph.edges().filter(|edge| stream_graph.shares_threads(edge));
        let shared_edges = sharing.map(|edge| edge.id).collect();
        Ok(Self { graph, policies: Arc::new(policies), shared_edges, claims, finished: false })
    }
}

/// Plans `program`, and matches the `stored` state to its operators.
///
/// The default parallelism is at most `limit`, and at most the number of stored key groups.
/// Otherwise state from a small machine would be refused on a large one.
pub fn plan_with_state(
    program: &Program,
    config: &Config,
    stored: &[StoredOperator],
    limit: Option<usize>,
) -> Result<(Plan, Claims), Error> {
    let keyed = stored
        .iter()
        .filter(|old| old.states.iter().any(|s| s.redistribution == Redistribution::Keyed));
    let inherits = |old: &&StoredOperator| {
        let mut nodes = program.topology.iter().map(|(_, node)| &node.options);
        !nodes.any(|node| old.uid.is_some() && node.uid == old.uid && node.parallelism.is_some())
    };
    let limit = keyed.filter(inherits).map(|old| old.key_groups.count()).chain(limit).min();
    let mut plan = config.plan(program, limit)?;
    let claims = Claims::new(program, &mut plan.job_graph, stored)?;
    Ok((plan, claims))
}

/// The checkpoint storage of one run, across its restarts.
pub struct Recovery {
    archive: Option<Archive>,
    pub lineage: Lineage,
    /// When this run began.
    began: Timestamp,
    /// What [`Checkpoint::origin`] is for the checkpoints of this run.
    origin: Option<u32>,
    /// What [`Checkpoint::follows`] is for them.
    follows: Option<i64>,
    /// The id of the checkpoint that this run first started from. It wrote any newer one itself.
    inherited: Option<u32>,
    keep: usize,
}

impl Recovery {
    pub fn open(config: &Config) -> Result<Self, Error> {
        let archive = config.storage.clone().map(Archive::open).transpose()?;
        let lineage =
            archive.as_ref().map_or(Ok(Lineage::new(fastrand::u32(..))), Archive::lineage)?;
        let follows = config.checkpoint_dir.as_deref().map_or(Ok(None), last_stamp_in)?;
        let (began, keep) = (wall_clock(), config.keep_checkpoints);
        Ok(Self { archive, lineage, began, origin: None, follows, inherited: None, keep })
    }

    pub fn archive(&self) -> Option<&Archive> {
        self.archive.as_ref()
    }

    pub fn is_periodic(&self) -> bool {
        self.archive.is_some()
    }

    /// Starts from the savepoint that `config` names, or else from the newest checkpoint. If that
    /// checkpoint descends from the savepoint it wins, so the command that started a job also
    /// resumes it.
    pub fn first_start(&mut self, program: &Program, config: &Config) -> Result<Start, Error> {
        let path = config.restore_from.as_deref();
        let is_own = self.archive().zip(path).is_some_and(|(archive, path)| archive.holds(path));
        let newest = match self.newest() {
            // A damaged checkpoint is skipped only if the user names an older one of this storage.
            Err(error) if is_own && error.downcast_ref::<Undecodable>().is_some() => None,
            newest => newest?,
        };
        let is_overtaken = self.follows > newest.as_ref().and_then(|(_, newest)| newest.follows);
        let savepoint = match config.checkpoint_dir.as_deref().filter(|_| is_overtaken) {
            Some(folder) => Some(self.open_after_cluster(folder, path, newest.as_ref())?),
            None => path.map_or(Ok(None), |path| open_savepoint(path, newest.as_ref()))?,
        };
        let is_savepoint = savepoint.is_some();
        let Some((location, mut checkpoint)) = savepoint.or(newest) else {
            return Start::plan(program, config, &[]);
        };
        self.inherited = Some(checkpoint.id);
        if self.archive.is_none() {
            checkpoint.operators.iter_mut().for_each(StoredOperator::forbid_deltas);
        }
        let start = self.restore(program, config, &location, &checkpoint).map_err(|error| {
            let is_damaged = !is_savepoint && error.downcast_ref::<UnreadableRows>().is_some();
            let help = self.archive().filter(|_| is_damaged).and_then(Archive::help_for_damage);
            help.into_iter().fold(error, Error::with_note)
        })?;
        check_resumable(&start.graph, &checkpoint.operators, &location)?;
        if is_savepoint {
            // The savepoint must become the newest checkpoint now: sinks are about to discard pending
            // output that the storage's earlier checkpoints refer to.
            self.store(&mut checkpoint, IMPATIENT)?;
        }
        Ok(start)
    }

    /// The savepoint at `path`, where a cluster has used the checkpoint `folder` since its `newest` local checkpoint. It goes
    /// behind the cluster only if `path` names it exactly, and is not what the last local run was started from.
    fn open_after_cluster(
        &self,
        folder: &Path,
        path: Option<&Path>,
        newest: Option<&(String, Checkpoint)>,
    ) -> Result<(String, Checkpoint), Error> {
        let refusal = |aim| {
            let help =
                format!("help: `--from` takes that; to {aim}, use another checkpoint folder");
            ask_for_choice(folder).with_note(help)
        };
        let path = path.ok_or_else(|| refusal("start anew".to_owned()))?;
        let savepoint = Checkpoint::open(path)?;
        let has_begun_there = |(_, newest): &(String, Checkpoint)| {
            newest.origin == Some(savepoint.id) && newest.id != savepoint.id
        };
        if savepoint.follows < self.follows {
            if !names_one(path) || newest.is_some_and(has_begun_there) {
                return Err(refusal(format!("go back to {}", path.display())));
            }
            tracing::warn!(
                "`--from` passes over what a cluster has done in {}, so output can be repeated",
                folder.display()
            );
        }
        Ok(as_origin(path, savepoint))
    }

    /// Starts again after a failure: from the newest checkpoint, or from nothing if there is none.
    pub fn restart(&mut self, program: &Program, config: &Config) -> Result<Start, Error> {
        self.lineage.earlier_start.get_or_insert(self.began);
        let Some((location, newest)) = self.newest()? else {
            return Start::plan(program, config, &[]);
        };
        let mut start = self.restore(program, config, &location, &newest)?;
        if self.inherited != Some(newest.id) {
            // This run wrote the checkpoint, so generated ids cannot have changed. Sources without
            // a uid or state are matched too, so that one that had ended is not read again.
            let sources = start.graph.operators().filter(|(_, it)| it.kind == NodeKind::Source);
            for (_, source) in sources {
                if let Some(stored) = newest.operators.iter().find(|it| it.id == source.id) {
                    start.claims.by_node.entry(source.node).or_insert_with(|| stored.clone());
                }
            }
        }
        Ok(start)
    }

    /// Publishes `checkpoint`, if the run has a storage.
    pub fn store(
        &self,
        checkpoint: &mut Checkpoint,
        patience: Patience<'_>,
    ) -> Result<Option<Added>, Error> {
        checkpoint.origin = self.origin;
        checkpoint.follows = self.follows;
        self.archive().map(|archive| archive.add(checkpoint, patience)).transpose()
    }

    /// Deletes the checkpoints that are no longer kept.
    pub fn prune(&self, more_follow: bool) {
        if let Some(Err(error)) =
            self.archive().map(|archive| archive.prune(self.keep, more_follow))
        {
            tracing::warn!("{error}");
        }
    }

    fn newest(&self) -> Result<Option<(String, Checkpoint)>, Error> {
        self.archive.as_ref().map_or(Ok(None), Archive::newest)
    }

    fn restore(
        &mut self,
        program: &Program,
        config: &Config,
        location: &str,
        checkpoint: &Checkpoint,
    ) -> Result<Start, Error> {
        let start = Start::plan(program, config, &checkpoint.operators)?;
        start.claims.check_no_loss(config.drop_unclaimed_state, location)?;
        self.origin = checkpoint.origin;
        self.follows = self.follows.max(checkpoint.follows);
        if checkpoint.finished {
            tracing::warn!(
                "restoring {location}, at which the input had ended; nothing is read twice, \
                 so use another checkpoint folder to start anew"
            );
        } else {
            tracing::info!("restoring {location}");
        }
        if checkpoint.job != program.topology.name {
            tracing::warn!("{location} was written by another job, `{}`", checkpoint.job);
        }
        Ok(Start { finished: checkpoint.finished, ..start })
    }
}

/// The location and the content of the savepoint at `path`, or `None` if the `newest` checkpoint
/// descends from that savepoint and so takes its place.
fn open_savepoint(
    path: &Path,
    newest: Option<&(String, Checkpoint)>,
) -> Result<Option<(String, Checkpoint)>, Error> {
    let savepoint = Checkpoint::open(path).map_err(|error| match newest {
        Some((location, newest))
            if newest.origin.is_some() && !is_object(path) && !path.exists() =>
        {
            Error::new(
                ErrorKind::Checkpoint,
                format!("{error}\nhelp: without `--from`, the job goes on from {location}"),
            )
        }
        _ => error,
    })?;
    match newest {
        Some((_, newest)) if newest.origin == Some(savepoint.id) => return Ok(None),
        Some((location, newest)) if newest.id != savepoint.id => tracing::warn!(
            "`--from` passes over {location}, which does not come from it, so output can be repeated"
        ),
        _ => {}
    }
    Ok(Some(as_origin(path, savepoint)))
}

/// The `savepoint` at `path` with its location, as what later checkpoints descend from.
fn as_origin(path: &Path, savepoint: Checkpoint) -> (String, Checkpoint) {
    (path.display().to_string(), Checkpoint { origin: Some(savepoint.id), ..savepoint })
}
