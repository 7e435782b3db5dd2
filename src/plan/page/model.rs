//! The plan as the JSON that the page's scripts read.

use chainfuse_core::plan::{
    JobVertex, Mode, NodeId, NodeKind, OperatorConfig, OperatorId, Plan, StreamEdge,
};
use serde::Serialize;

use crate::plan::{Graph, edge_label, notes_on_edge};

#[derive(Serialize)]
pub struct Job<'a> {
    name: &'a str,
    /// Only on the live page.
    run: Option<&'a str>,
    view: &'static str,
    vertices: Vec<Vertex<'a>>,
    operators: Vec<Operator<'a>>,
    edges: Vec<Edge>,
}

#[derive(Serialize)]
struct Vertex<'a> {
    id: OperatorId,
    parallelism: usize,
    slot_sharing_group: &'a str,
    /// Only in batch mode.
    stage: Option<usize>,
}

#[derive(Serialize)]
struct Operator<'a> {
    node: NodeId,
    id: OperatorId,
    /// The index of the operator's vertex in `vertices`.
    vertex: usize,
    kind: NodeKind,
    name: &'a str,
    uid: Option<&'a str>,
    strategy: &'static str,
    location: Option<String>,
    states: Vec<&'a str>,
}

#[derive(Serialize)]
struct Edge {
    from: NodeId,
    to: NodeId,
    fused: bool,
    /// The edge's label with its partitioner.
    label: String,
    /// The edge's label without its partitioner.
    short_label: String,
    notes: Vec<String>,
}

impl<'a> Job<'a> {
    pub fn of(plan: &'a Plan, graph: Graph, run: Option<&'a str>) -> Self {
        let vertices = &plan.job_graph.vertices;
        let vertex = |(it, stage): (&'a JobVertex, usize)| Vertex {
            stage: (plan.job_graph.mode() == Mode::Batch).then_some(stage),
            id: it.id,
            parallelism: it.parallelism,
            slot_sharing_group: &it.slot_sharing_group,
        };
        let members = vertices.iter().enumerate().flat_map(|(index, vertex)| {
            vertex.members().map(move |config| Operator::of(plan, index, config))
        });
        let mut operators: Vec<_> = members.collect();
        operators.sort_by_key(|operator| operator.node);
        Self {
            name: &plan.topology.name,
            run,
            view: if matches!(graph, Graph::Job | Graph::Execution) { "job" } else { "stream" },
            vertices: vertices.iter().zip(plan.job_graph.stages()).map(vertex).collect(),
            operators,
            edges: plan.stream_graph.edges().map(|edge| Edge::of(plan, edge)).collect(),
        }
    }
}

impl<'a> Operator<'a> {
    fn of(plan: &Plan, vertex: usize, config: &'a OperatorConfig) -> Self {
        Self {
            node: config.node,
            id: config.id,
            vertex,
            kind: config.kind,
            name: &config.name,
            uid: config.uid.as_deref(),
            strategy: plan.stream_graph.node(config.node).chain.name(),
            location: plan.topology[config.node].location.map(|at| at.to_string()),
            states: config.states.iter().map(|state| &*state.name).collect(),
        }
    }
}

impl Edge {
    fn of(plan: &Plan, edge: &StreamEdge) -> Self {
        let label = |shown| edge_label(plan, edge.to(), edge.input, &edge.described, shown);
        let mut notes = notes_on_edge(plan, edge);
        if edge.chained {
            let reason = "because it is a forward edge within one slot sharing group, \
                          and the strategies at both its ends allow chaining";
            notes.insert(0, reason.to_owned());
        }
        Self {
            from: edge.from(),
            to: edge.to(),
            fused: edge.chained,
            label: label(Some(edge.partitioner)),
            short_label: label(None),
            notes,
        }
    }
}
