//! A plan in Flink's two JSON formats: the execution plan and the job plan.

use std::collections::HashMap;

use chainfuse_core::plan::{JobVertex, Mode, NodeId, NodeKind, OperatorConfig, Plan, Topology};
use serde::Serialize;

/// What `getExecutionPlan` returns and Flink's plan visualizer reads.
#[derive(Serialize)]
pub struct ExecutionPlan {
    nodes: Vec<PlanNode>,
}

#[derive(Serialize)]
struct PlanNode {
    id: usize,
    r#type: String,
    pact: &'static str,
    contents: String,
    parallelism: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    predecessors: Vec<Predecessor>,
}

#[derive(Serialize)]
struct Predecessor {
    id: usize,
    ship_strategy: &'static str,
    /// Flink writes "second" for every edge.
    side: &'static str,
}

pub fn execution_plan(plan: &Plan) -> ExecutionPlan {
    let (graph, numbers) = (&plan.stream_graph, transformation_numbers(&plan.topology));
    let mut nodes: Vec<_> = graph.nodes().collect();
    nodes.sort_by_key(|node| node.transformation.kind == NodeKind::Sink);
    let nodes = nodes.into_iter().map(|node| PlanNode {
        id: numbers[node.node.index()],
        r#type: node.transformation.label(),
        pact: match node.transformation.kind {
            NodeKind::Source => "Data Source",
            NodeKind::Operator => "Operator",
            NodeKind::Sink => "Data Sink",
        },
        contents: node.transformation.label(),
        parallelism: node.parallelism,
        predecessors: (graph.in_edges(node.node).into_iter())
            .map(|edge| Predecessor {
                id: numbers[edge.from().index()],
                ship_strategy: edge.partitioner.name(),
                side: "second",
            })
            .collect(),
    });
    ExecutionPlan { nodes: nodes.collect() }
}

/// The id that Flink would give each transformation. Flink counts from 1, and also spends a number
/// on each side output, partitioner and union.
fn transformation_numbers(topology: &Topology) -> Vec<usize> {
    let numbers = topology.iter().scan(0, |number, (_, node)| {
        for union in &node.inputs {
            let steps = union
                .iter()
                .flat_map(|edge| [edge.side_output.is_some(), edge.partitioner.is_some()]);
            *number += steps.chain([union.len() > 1]).filter(|&step| step).count();
        }
        *number += 1;
        Some(*number)
    });
    numbers.collect()
}

/// What the REST route `/jobs/:id/plan` returns.
#[derive(Serialize)]
pub struct JobPlan {
    jid: String,
    name: String,
    r#type: chainfuse_core::plan::JobType,
    nodes: Vec<JobNode>,
}

#[derive(Serialize)]
struct JobNode {
    id: String,
    parallelism: usize,
    operator: &'static str,
    operator_strategy: &'static str,
    description: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    inputs: Vec<JobInput>,
    optimizer_properties: serde_json::Map<String, serde_json::Value>,
}

#[derive(Serialize)]
struct JobInput {
    num: usize,
    id: String,
    ship_strategy: &'static str,
    exchange: &'static str,
}

pub fn job_plan(plan: &Plan) -> JobPlan {
    let graph = &plan.job_graph;
    let nodes = graph.vertices_in_flink_order().into_iter().map(|vertex| JobNode {
        id: vertex.id.to_string(),
        parallelism: vertex.parallelism,
        operator: "",
        operator_strategy: "",
        description: description(&plan.topology, vertex),
        inputs: (vertex.inputs.iter().enumerate())
            .map(|(num, edge)| JobInput {
                num,
                id: edge.from.to_string(),
                ship_strategy: edge.partitioner.name(),
                exchange: if graph.mode() == Mode::Batch {
                    "blocking"
                } else {
                    "pipelined_bounded"
                },
            })
            .collect(),
        optimizer_properties: serde_json::Map::new(),
    });
    // A job has no id until a cluster gives it one.
    JobPlan {
        jid: "0".repeat(32),
        name: graph.name.clone(),
        r#type: graph.job_type,
        nodes: nodes.collect(),
    }
}

/// A vertex's description as Flink writes it: the chain drawn as a tree, in HTML.
fn description(topology: &Topology, vertex: &JobVertex) -> String {
    let by_node: HashMap<NodeId, &OperatorConfig> =
        vertex.operators.iter().map(|each| (each.node, each)).collect();
    let label = |operator: &OperatorConfig| html(&topology[operator.node].label());
    let mut text = String::new();
    let mut stack: Vec<_> =
        vertex.operators.last().map(|head| (head, String::new(), "")).into_iter().collect();
    while let Some((operator, mut indent, fork)) = stack.pop() {
        text.extend([&indent, fork, &label(operator)]);
        if fork.is_empty() && !vertex.chained_sources.is_empty() {
            let sources: Vec<_> = vertex.chained_sources.iter().map(label).collect();
            text.extend([" [", &sources.join(", "), "]"]);
        }
        text += "<br/>";
        indent += &fork.replace(['+', '-'], " ");
        for (from_last, child) in operator.chained_outputs.iter().rev().enumerate() {
            stack.push((
                by_node[&child.edge.to],
                indent.clone(),
                if from_last == 0 { "+- " } else { ":- " },
            ));
        }
    }
    text
}

fn html(text: &str) -> String {
    let entities = [
        ('&', "&amp;"),
        ('<', "&lt;"),
        ('>', "&gt;"),
        ('"', "&quot;"),
        ('\\', "&#92;"),
        ('\n', "<br/>"),
    ];
    entities
        .into_iter()
        .fold(text.to_owned(), |text, (character, entity)| text.replace(character, entity))
}
