//! From what the bridge says first to a task that is ready to be built.

use std::collections::BTreeMap;
use std::path::{self, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs};

use chainfuse_core::chain::{HeadFactory, SourceFactory};
use chainfuse_core::key::KeyGroups;
use chainfuse_core::plan::{JobEdge, JobGraph, JobVertex, Mode, NodeId, Partitioner, Subtask};
use chainfuse_core::task::{Execution, Fence, JobContext};
use chainfuse_core::{Program, Result, Timestamp};
use chainfuse_runtime::checkpoint::Folder;
use chainfuse_runtime::remote::{self, Staging, TaskSpec};
use chainfuse_runtime::{Config, Job};
use serde::Deserialize;

use super::gathering::Gathering;
use super::memory::SlotMemory;
use super::protocol::{Bridge, Kind};
use super::restore::restore;
use super::uplink::{CutEdge, Packings};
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
    pub index: usize,
    parallelism: usize,
    input_channels: usize,
    outputs: Vec<Output>,
    checkpointed: bool,
    /// The path of a local run's savepoint, if the job starts from one.
    pub savepoint: Option<String>,
    memory: SlotMemory,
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
    /// By the position of each edge into the head: the input that it feeds, and how that is packed.
    pub inputs: BTreeMap<usize, (usize, Packings)>,
    pub outputs: Vec<CutEdge>,
}

pub fn prepare(
    assignment: &Assignment,
    describe: impl FnOnce(Vec<String>) -> Result<Job>,
    bridge: &mut Bridge<'_>,
    fence: Arc<dyn Fence>,
) -> Result<(PreparedTask, Staging)> {
    let mut launch: Launch =
        serde_json::from_slice(&fs::read(assignment.folder.join(launch::FILE))?)?;
    if let Err(error) = env::set_current_dir(&launch.directory) {
        let directory = launch.directory.display();
        tracing::info!(
            "relative paths start at the TaskManager's folder, not {directory}: {error}"
        );
    }
    launch.checkpoint_dir.iter().try_for_each(|folder| Folder::new(folder).share_for_good())?;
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
    let inputs = vertex
        .inputs
        .iter()
        .map(|edge| Ok((edge.edge.position, (edge.input, packings(program, edge)?))));
    let inputs: BTreeMap<_, _> = inputs.collect::<Result<_>>()?;
    let mut outputs: Vec<_> = (assignment.outputs.iter())
        .map(|output| cut_edge(program, &graph, &vertex, output))
        .collect::<Result<_>>()?;

    let memory = launch.state_memory.unwrap_or_else(|| assignment.memory.share(&graph, &vertex));
    let folder = path::absolute(launch.state_dir.as_ref().unwrap_or(&assignment.folder))?;
    let spill = remote::open_spill(Some(memory), Some(&folder))?;
    let subtask = Subtask::new(assignment.index, assignment.parallelism);
    let mut staging = Staging::new(spill.disk.folder()?, &graph.name, subtask);
    let (origin, checkpoint) = restore(assignment, &vertex, &mut staging, bridge)?;

    let unpacked = |(name, path)| (name, assignment.folder.join(path));
    let is_batch = graph.mode() == Mode::Batch;
    let gathering =
        is_batch.then(|| Gathering::new(program, &vertex, assignment.input_channels, &spill));
    let context = JobContext {
        execution: if is_batch { Execution::Batch } else { Execution::Streaming },
        user_files: Arc::new(launch.user_files.into_iter().map(unpacked).collect()),
        lineage: crc32fast::hash(assignment.job_id.as_bytes()),
        earlier_start: None,
        is_checkpointed: assignment.checkpointed,
        is_remote: true,
        spill: Some(spill),
        fence: Some(fence),
        ..JobContext::default()
    };
    // Each subtask may find other files, so all take the list of the first to ask.
    let agree = &mut |node: NodeId, source: &dyn SourceFactory, parts| {
        source.unpack_splits(
            &bridge.ask(Kind::Splits, node.index(), &source.packed_splits(parts)?)?.body,
        )
    };
    let (at, from) = ((place, assignment.index), (origin, &checkpoint));
    let (spec, watermark) = remote::subtask(program, &config, graph, at, from, &context, agree)?;
    let is_combined_for = inputs.values().any(|(_, packings)| packings.partials.is_some());
    if is_combined_for && subtask.index() == 0 && !is_batch {
        bridge.tell((Kind::Restored, 0, watermark.as_millis()), &[])?;
    }
    for (output, cut) in
        outputs.iter_mut().enumerate().filter(|(_, it)| it.packings.partials.is_some())
    {
        cut.combine_after = Some(if is_batch {
            Timestamp::MIN
        } else {
            Timestamp::from_millis(bridge.ask(Kind::Reader, output, &[])?.number)
        });
    }
    let (program, input_channels) = (program.clone(), assignment.input_channels);
    Ok((
        PreparedTask { program, spec, config, vertex, input_channels, gathering, inputs, outputs },
        staging,
    ))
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
        packings: packings(program, &edge)?,
        combine_after: None,
    })
}

/// Partial values cross only if they arrive as they are, and on an edge whose first reader hears from every writer.
fn packings(program: &Program, edge: &JobEdge) -> Result<Packings> {
    let HeadFactory::Operator(reader) = program.head(edge.edge.to)? else {
        unreachable!("no edge leads to a source")
    };
    let (records, partials) = reader.holdings(edge.input);
    let partials = partials.filter(|it| {
        edge.partitioner == Partitioner::Hash && (it.new)().why_not_encodable().is_none()
    });
    Ok(Packings { records: records.packing, partials: partials.map(|it| it.packing) })
}
