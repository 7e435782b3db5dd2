//! From what the bridge says first to a task that is ready to be built.

use std::collections::BTreeMap;
use std::io::Read;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs};

use chainfuse_core::chain::{HeadFactory, SourceFactory};
use chainfuse_core::exchange::Packing;
use chainfuse_core::key::KeyGroups;
use chainfuse_core::plan::{JobGraph, JobVertex, Mode, NodeId};
use chainfuse_core::task::{Execution, JobContext};
use chainfuse_core::{Program, Result};
use chainfuse_runtime::checkpoint::Checkpoint;
use chainfuse_runtime::remote::{self, TaskSpec};
use chainfuse_runtime::{Config, Job};
use serde::Deserialize;

use super::gathering::Gathering;
use super::protocol::{Frame, Kind, home_of, write_frame};
use super::uplink::CutEdge;
use crate::launch::{self, Launch};

/// Flink gathers output for up to 100 ms anyway, and longer batches cost it less.
const FLUSH_INTERVAL: Duration = Duration::from_millis(20);

/// The body of [`Kind::Start`]. Parallelisms come from here, since Flink may rescale a running job.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Assignment {
    /// Where the jar's files have been unpacked.
    pub folder: PathBuf,
    job_id: String,
    /// One of the operators of the vertex. In batch mode, Flink's id for that is not ours.
    node: NodeId,
    index: usize,
    parallelism: usize,
    input_channels: usize,
    outputs: Vec<Output>,
    checkpointed: bool,
    /// The path of a local run's savepoint, if the job starts from one.
    savepoint: Option<String>,
}

#[derive(Deserialize)]
struct Output {
    /// The node that the edge leads to and its position there, as in `3.0`.
    edge: String,
    channels: usize,
}

pub struct PreparedTask {
    pub program: Program,
    pub spec: TaskSpec,
    pub config: Config,
    pub vertex: JobVertex,
    pub input_channels: usize,
    /// Present in batch mode.
    pub gathering: Option<Gathering>,
    /// By the position of each edge into the head: the input that it feeds, and its records' packing.
    pub inputs: BTreeMap<usize, (usize, Packing)>,
    pub outputs: Vec<CutEdge>,
}

pub fn prepare(
    assignment: &Assignment,
    describe: impl FnOnce(Vec<String>) -> Result<Job>,
    frames: &mut impl Read,
    mut link: &UnixStream,
) -> Result<PreparedTask> {
    let mut launch: Launch =
        serde_json::from_slice(&fs::read(assignment.folder.join(launch::FILE))?)?;
    if let Err(error) = env::set_current_dir(&launch.directory) {
        let directory = launch.directory.display();
        tracing::info!(
            "relative paths start at the TaskManager's folder, not {directory}: {error}"
        );
    }
    let job = describe(std::mem::take(&mut launch.arguments))?;
    let config = (launch.max_parallelism.into_iter().fold(Config::new(), Config::max_parallelism))
        .mode(launch.plan.mode())
        .parallelism(launch.parallelism)
        .chaining(launch.chaining)
        .chain_different_max_parallelism(launch.chain_different_max_parallelism)
        .drop_unclaimed_state(launch.drop_unclaimed_state)
        .flush_interval(FLUSH_INTERVAL);
    let mut graph = launch.plan;
    require_same_plan(job.plan(&config)?.job_graph, &graph)?;

    let place = graph
        .vertices
        .iter()
        .position(|vertex| vertex.members().any(|it| it.node == assignment.node));
    let place = place.ok_or("Flink runs a vertex that the plan lacks")?;
    let vertex = &mut graph.vertices[place];
    (vertex.max_parallelism, vertex.parallelism) =
        (Some(vertex.key_groups()), assignment.parallelism);
    let (vertex, program) = (vertex.clone(), job.program());
    let inputs = (vertex.inputs.iter())
        .map(|edge| {
            Ok((edge.edge.position, (edge.input, packing(program, edge.edge.to, edge.input)?)))
        })
        .collect::<Result<_>>()?;
    let outputs = (assignment.outputs.iter())
        .map(|output| cut_edge(program, &graph, &vertex, output))
        .collect::<Result<_>>()?;

    let (origin, checkpoint) = receive_state(assignment, &vertex, frames)?;
    let unpacked = |(name, path)| (name, assignment.folder.join(path));
    let is_batch = graph.mode() == Mode::Batch;
    let gathering = is_batch
        .then(|| Gathering::new(program, &vertex, assignment.input_channels, &assignment.folder))
        .transpose()?;
    let context = JobContext {
        execution: if is_batch { Execution::Batch } else { Execution::Streaming },
        user_files: Arc::new(launch.user_files.into_iter().map(unpacked).collect()),
        lineage: crc32fast::hash(assignment.job_id.as_bytes()),
        earlier_start: None,
        is_checkpointed: assignment.checkpointed,
        is_remote: true,
        ..JobContext::default()
    };
    // Each subtask may find other files, so all take the list of the first to ask.
    let agree = &mut |node: NodeId, source: &dyn SourceFactory, parts| {
        write_frame(&mut link, (Kind::Splits, node.index(), 0), &[source.packed_splits(parts)?])?;
        source.unpack_splits(&Frame::read(frames)?.body)
    };
    let (at, from) = ((place, assignment.index), (origin, &checkpoint));
    let spec = remote::subtask(program, &config, graph, at, from, &context, agree)?;
    let (program, input_channels) = (program.clone(), assignment.input_channels);
    Ok(PreparedTask { program, spec, config, vertex, input_channels, gathering, inputs, outputs })
}

fn require_same_plan(mut ours: JobGraph, submitted: &JobGraph) -> Result<()> {
    // These may have come from a savepoint.
    for (ours, submitted) in ours.vertices.iter_mut().zip(&submitted.vertices) {
        ours.max_parallelism = ours.max_parallelism.or(submitted.max_parallelism);
    }
    if ours == *submitted {
        return Ok(());
    }
    Err("the executable plans another job on the cluster than the one that was submitted\n\
         help: let the job depend only on its flags, and build `--executable` from the same code"
        .into())
}

fn receive_state<'a>(
    assignment: &'a Assignment,
    vertex: &JobVertex,
    frames: &mut impl Read,
) -> Result<(&'a str, Checkpoint)> {
    let mut pieces = BTreeMap::<_, Vec<_>>::new();
    while let Frame { kind: Kind::State, subject, number, body } = Frame::read(frames)? {
        let owner = vertex.members().find(|operator| operator.node.index() == subject);
        let node = owner.ok_or("the bridge sends the state of another vertex")?.node;
        pieces.entry(node).or_default().push((home_of(number), body.into()));
    }
    Ok(match &assignment.savepoint {
        Some(path) => (path, Checkpoint::open(path)?),
        None => ("Flink's checkpoint", remote::assemble(vertex, assignment.index, pieces)?),
    })
}

fn cut_edge(
    program: &Program,
    graph: &JobGraph,
    vertex: &JobVertex,
    output: &Output,
) -> Result<CutEdge> {
    let mut edges = vertex.data_sets.iter().map(|set| set.consumer);
    let edge =
        edges.find(|it| format!("{}.{}", it.edge.to.index(), it.edge.position) == output.edge);
    let edge = edge.ok_or("Flink cuts an edge that the plan fuses")?;
    let reader = graph.vertices.iter().find(|reader| reader.id == edge.to);
    Ok(CutEdge {
        edge,
        channels: output.channels,
        key_groups: KeyGroups::new(reader.map_or(1, JobVertex::key_groups)),
        is_sorted: reader.is_some_and(|reader| remote::is_sorted(&program.topology, reader, &edge)),
        packing: packing(program, edge.edge.to, edge.input)?,
    })
}

fn packing(program: &Program, reader: NodeId, input: usize) -> Result<Packing> {
    match program.head(reader)? {
        HeadFactory::Operator(factory) => Ok(factory.packing(input)),
        HeadFactory::Source(_) => unreachable!("no edge leads to a source"),
    }
}
