//! What a job has to satisfy before it starts, beyond the rules of planning.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use chainfuse_core::plan::{ExecutionGraph, JobGraph, JobVertex, NodeKind, OperatorConfig};
use chainfuse_core::snapshot::{DeclaredState, StoredOperator};
use chainfuse_core::{Culprit, Error, ErrorKind, Program, location};

use crate::Config;

/// The limit for one process, in which each subtask may need a thread.
const MAX_SUBTASKS: usize = 10_000;

pub fn check_size(graph: &JobGraph, execution: &ExecutionGraph) -> Result<(), Error> {
    if execution.subtasks.len() > MAX_SUBTASKS {
        return Err(Error::setup(format!(
            "the job `{}` has {} subtasks, and one process runs at most {MAX_SUBTASKS}\n\
             help: lower its parallelism",
            graph.name,
            execution.subtasks.len()
        )));
    }
    Ok(())
}

/// Refuses the path of a source or a sink unless it passes `require`, and a URI as that of a user file.
pub fn check_paths(
    program: &Program,
    require: fn(&str, &Path) -> chainfuse_core::Result<()>,
) -> Result<(), Error> {
    let mut user_files = program.topology.user_files.values();
    (program.paths.iter().try_for_each(|(action, path)| require(action, path)))
        .and_then(|()| {
            user_files.try_for_each(|path| location::require_local("find the user file", path))
        })
        .map_err(Error::setup)
}

/// Refuses a job with a stream that was dropped without a sink, or with a missing user file.
pub fn check_runnable(program: &Program, graph: &JobGraph) -> Result<(), Error> {
    // Newest first: the operators before a dropped stream are unfinished too, and the error should
    // name the last of them.
    let mut nodes: Vec<_> = graph.operators().map(|(_, operator)| operator.node).collect();
    nodes.sort_unstable();
    nodes.into_iter().rev().try_for_each(|node| program.head(node).map(drop))?;
    check_kept_keys(program, graph)?;
    graph.user_files.iter().try_for_each(|(name, path)| {
        let missing =
            |error| format!("cannot find the user file {name:?} at {}: {error}", path.display());
        fs::metadata(path).map(drop).map_err(|error| Error::setup(missing(error)))
    })
}

/// Refuses keyed state that relies on an earlier `key_by`, if its subtasks own other keys than that has sent them.
fn check_kept_keys(program: &Program, graph: &JobGraph) -> Result<(), Error> {
    let owners = |(vertex, it): (&JobVertex, &OperatorConfig)| {
        (it.node, (vertex.parallelism, vertex.key_groups()))
    };
    let owners: HashMap<_, _> = graph.operators().map(owners).collect();
    for (node, reader) in program.topology.iter() {
        let mut kept = reader.inputs.iter().flatten().filter(|it| it.keeps_key && it.is_keyed);
        if let Some(edge) = kept.find(|edge| owners.get(&edge.from) != owners.get(&node)) {
            let place = reader.location.map(|at| format!("\n --> {at}")).unwrap_or_default();
            return Err(Error::setup(format!(
                "`{}` takes its key from `{}`, but has another parallelism or maximum parallelism\n\
                 help: give both the same, or call `key_by` between them{place}",
                reader.name, program.topology[edge.from].name
            )));
        }
    }
    Ok(())
}

/// Checks a job that takes checkpoints. Refuses state that has no uid or could not be read back,
/// and warns of each source that cannot replay.
pub fn check_recoverable(
    program: &Program,
    graph: &JobGraph,
    config: &Config,
) -> Result<(), Error> {
    check_uids(program, graph, config).map_err(Error::setup)?;
    check_storable(program, graph)?;
    let operators = graph.operators().map(|(_, operator)| operator);
    for source in operators.filter(|each| each.kind == NodeKind::Source && each.states.is_empty()) {
        tracing::warn!(
            "the source `{}` cannot replay, so a restore can lose or repeat its records",
            source.name
        );
    }
    Ok(())
}

/// Refuses state whose types alone show that they do not read back what they write.
pub fn check_storable(program: &Program, graph: &JobGraph) -> Result<(), Error> {
    graph.operators().try_for_each(|(_, operator)| {
        let checked =
            program.states(operator.node).iter().try_for_each(DeclaredState::check_storable);
        let (name, uid) = (operator.name.clone(), operator.uid.clone());
        checked.map_err(|problem| Error::setup(problem).blame(Culprit { name, uid, subtask: None }))
    })
}

/// Refuses to resume from the checkpoint at `location` if it was taken in the middle of a source
/// that can only start again. The restored state would get that source's records twice.
pub fn check_resumable(
    graph: &JobGraph,
    stored: &[StoredOperator],
    location: &str,
) -> Result<(), Error> {
    let mut midway = stored.iter().filter(|old| old.subtasks.iter().any(|saved| saved.is_midway));
    let Some(source) = midway.find(|old| graph.operators().any(|(_, it)| it.id == old.id)) else {
        return Ok(());
    };
    let problem = format!(
        "the source `{}` was in the middle of its input at {location}, and would repeat records, since it \
         can only start again\n\
         help: read from files or Kafka, or start anew; if it now yields other records, give it a new `uid`",
        source.name
    );
    Err(Error::new(ErrorKind::Checkpoint, problem))
}

/// Operators have state but no uid. It holds the line of the message for each of them.
#[derive(Debug, Clone, thiserror::Error)]
#[error(
    "{}help: add `.uid(\"..\")`, or accept with `--allow-generated-ids` that a change to the job \
     can orphan the state",
    .0.concat()
)]
pub struct MissingUids(Vec<String>);

/// Refuses state under a generated operator id, which the next change to the job would orphan.
pub fn check_uids(program: &Program, graph: &JobGraph, config: &Config) -> Result<(), MissingUids> {
    let lines: Vec<_> = (graph.operators().map(|(_, operator)| operator))
        .filter(|each| !each.states.is_empty() && each.uid.is_none() && !config.allow_generated_ids)
        .map(|each| {
            let at = program.topology[each.node].location;
            let at = at.map_or_else(String::new, |at| format!("\n --> {at}"));
            format!("`{}` keeps state, but has no uid to store it under{at}\n", each.name)
        })
        .collect();
    if lines.is_empty() { Ok(()) } else { Err(MissingUids(lines)) }
}
