//! The job's graph as `submit` passes it to the bridge through the jar. `Layout.java` reads it.

use std::collections::{BTreeMap, HashMap};

use chainfuse_core::plan::{
    JobVertex, Mode, NodeKind, OperatorConfig, OperatorId, Plan, SlotSharingGroup, StreamGraph,
};
use chainfuse_core::rules::ChainingStrategy;
use serde::Serialize;

use super::jar::Contents;
use super::submission::Submission;
use super::version::SUPPORTED;
use crate::launch::has_piece;

/// The operators to give to Flink, and the vertices that Flink is expected to chain them into.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
#[allow(clippy::struct_excessive_bools, reason = "they are independent")]
pub struct Layout<'a> {
    flink_versions: &'a [&'a str],
    name: &'a str,
    batch: bool,
    /// Whether a source is known never to end.
    endless: bool,
    chaining: bool,
    /// In the order in which the job created them.
    nodes: Vec<Node<'a>>,
    vertices: Vec<Vertex<'a>>,
    groups: Vec<Group<'a>>,
    options: &'a BTreeMap<String, String>,
    from: Option<&'a str>,
    savepoint_folder: Option<&'a str>,
    /// By which the job is known while it runs, and in its stamps.
    identity: String,
    drop_unclaimed_state: bool,
    executable: &'a str,
    /// The names of all the files that the bridge has to unpack.
    files: Vec<&'a str>,
    environment: &'a BTreeMap<String, String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Node<'a> {
    index: usize,
    name: String,
    uid: Option<&'a str>,
    uid_hash: Option<&'a str>,
    chain: ChainingStrategy,
    parallelism: usize,
    /// The maximum parallelism of the node's vertex. Flink's default would change with the
    /// chaining, and so fail a restore.
    max_parallelism: usize,
    group: &'a str,
    /// The edges into each input. A union has several.
    inputs: Vec<Vec<Edge>>,
    has_chained_sources: bool,
    /// Whether the node is a source that can rewind to a checkpointed position.
    replays: bool,
    has_piece: bool,
}

#[derive(Serialize, Clone)]
struct Edge {
    from: usize,
    /// The target node and the edge's position there, as in `3.0`.
    name: String,
    partitioner: &'static str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Vertex<'a> {
    id: OperatorId,
    name: &'a str,
    parallelism: usize,
    operators: Vec<OperatorId>,
    has_sources: bool,
    has_readers: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Group<'a> {
    name: &'a str,
    cpu_millis: u64,
    memory_mib: u64,
}

impl<'a> Layout<'a> {
    pub fn new(submission: &'a Submission, plan: &'a Plan, contents: &'a Contents) -> Self {
        let (streams, graph) = (&plan.stream_graph, &plan.job_graph);
        let placed: HashMap<_, _> = graph.operators().map(|both| (both.1.node, both)).collect();
        Self {
            flink_versions: &SUPPORTED,
            name: &graph.name,
            batch: graph.mode() == Mode::Batch,
            chaining: streams.settings().chaining,
            nodes: streams.nodes().map(|node| Node::new(streams, placed[&node.node])).collect(),
            vertices: graph.vertices.iter().map(Vertex::new).collect(),
            groups: graph.slot_sharing_groups.iter().map(Group::new).collect(),
            endless: streams.nodes().any(|node| node.transformation.semantics.is_endless),
            options: &submission.options,
            from: submission.from.as_deref(),
            savepoint_folder: submission.savepoint_folder(),
            identity: submission.identity(),
            drop_unclaimed_state: submission.drop_unclaimed_state,
            executable: &contents.executable,
            files: contents.names().collect(),
            environment: &submission.environment,
        }
    }
}

impl<'a> Node<'a> {
    fn new(streams: &'a StreamGraph, (vertex, operator): (&JobVertex, &'a OperatorConfig)) -> Self {
        let (index, node) = (operator.node.index(), streams.node(operator.node));
        let mut inputs = vec![Vec::new(); node.transformation.inputs.len()];
        for edge in streams.in_edges(operator.node) {
            inputs[edge.input].push(Edge {
                from: edge.from().index(),
                name: format!("{index}.{}", edge.id.position),
                partitioner: edge.partitioner.name(),
            });
        }
        let is_source = operator.kind == NodeKind::Source;
        Self {
            index,
            // Flink labels a source itself.
            name: if is_source { operator.name.clone() } else { node.transformation.label() },
            uid: operator.uid.as_deref(),
            uid_hash: node.transformation.options.uid_hash.as_deref(),
            chain: node.chain,
            parallelism: node.parallelism,
            max_parallelism: vertex.key_groups(),
            group: &node.slot_sharing_group,
            inputs,
            has_chained_sources: vertex.id == operator.id && !vertex.chained_sources.is_empty(),
            replays: is_source && !operator.states.is_empty(),
            has_piece: has_piece(operator),
        }
    }
}

impl<'a> Vertex<'a> {
    fn new(vertex: &'a JobVertex) -> Self {
        Self {
            id: vertex.id,
            name: &vertex.name,
            parallelism: vertex.parallelism,
            operators: vertex.members().map(|operator| operator.id).collect(),
            has_readers: !vertex.data_sets.is_empty(),
            has_sources: vertex.members().any(|operator| operator.kind == NodeKind::Source),
        }
    }
}

impl<'a> Group<'a> {
    fn new(SlotSharingGroup { name, resources, .. }: &'a SlotSharingGroup) -> Self {
        Self { name, cpu_millis: resources.cpu_millis, memory_mib: resources.memory_mib }
    }
}
