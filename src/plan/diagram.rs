//! Any stage of a plan as boxes and arrows, for the drawing formats to write out.

use std::collections::HashMap;

use chainfuse_core::plan::{Input, JobVertex, NodeId, Partitioner, Plan, StreamEdge};

use super::format::Graph;
use super::wording::printable;
use crate::Error;

/// Longer lines are clipped. A chain's name has no bound, and Graphviz refuses very long strings.
const LONGEST_LINE: usize = 200;

/// A graph to draw. All its text is free of control characters.
pub struct Diagram {
    pub title: String,
    pub groups: Vec<Group>,
    pub arrows: Vec<Arrow>,
}

/// Some boxes, which get a frame if the group has a caption.
pub struct Group {
    pub caption: Option<String>,
    /// The id and the lines of text of each box.
    pub boxes: Vec<(usize, Vec<String>)>,
}

pub struct Arrow {
    pub from: usize,
    pub to: usize,
    pub label: String,
    pub fused: bool,
}

impl Diagram {
    pub fn of(plan: &Plan, graph: Graph) -> Result<Self, Error> {
        let (groups, arrows) = match graph {
            Graph::Transformations => transformations(plan),
            Graph::Stream => (vec![stream_nodes(plan)], stream_edges(plan)),
            Graph::Job => (chains(plan), stream_edges(plan)),
            Graph::Execution => subtasks(plan)?,
        };
        Ok(Self { title: line(&plan.topology.name), groups, arrows })
    }
}

fn transformations(plan: &Plan) -> (Vec<Group>, Vec<Arrow>) {
    let (mut boxes, mut arrows) = (Vec::new(), Vec::new());
    for (node, transformation) in plan.topology.iter() {
        boxes.push(operator_box(plan, node, None));
        for (position, union) in transformation.inputs.iter().enumerate() {
            arrows.extend(union.iter().map(|input| Arrow {
                from: input.from.index(),
                to: node.index(),
                label: line(&edge_label(plan, node, position, input, input.partitioner)),
                fused: false,
            }));
        }
    }
    (vec![Group { caption: None, boxes }], arrows)
}

fn stream_nodes(plan: &Plan) -> Group {
    let boxes = plan.stream_graph.nodes().map(|node| {
        operator_box(
            plan,
            node.node,
            Some(format!("{}, parallelism {}", node.chain.name(), node.parallelism)),
        )
    });
    Group { caption: None, boxes: boxes.collect() }
}

fn stream_edges(plan: &Plan) -> Vec<Arrow> {
    let arrow = |edge: &StreamEdge| {
        let partitioner = Some(edge.partitioner).filter(|_| !edge.chained);
        let label = line(&edge_label(plan, edge.to(), edge.input, &edge.described, partitioner));
        Arrow { from: edge.from().index(), to: edge.to().index(), label, fused: edge.chained }
    };
    plan.stream_graph.edges().map(arrow).collect()
}

fn chains(plan: &Plan) -> Vec<Group> {
    let group = |(index, vertex): (usize, &JobVertex)| Group {
        caption: Some(format!("vertex {index}, parallelism {}", vertex.parallelism)),
        boxes: (vertex.members())
            .map(|operator| {
                operator_box(
                    plan,
                    operator.node,
                    Some(format!("chain index {}", operator.chain_index)),
                )
            })
            .collect(),
    };
    plan.job_graph.vertices.iter().enumerate().map(group).collect()
}

fn subtasks(plan: &Plan) -> Result<(Vec<Group>, Vec<Arrow>), Error> {
    let execution = plan.job_graph.expand()?;
    let vertices = plan.job_graph.vertices.iter();
    let mut groups: Vec<_> = vertices
        .map(|vertex| Group { caption: Some(line(&vertex.name)), boxes: Vec::new() })
        .collect();
    for (number, subtask) in execution.subtasks.iter().enumerate() {
        groups[subtask.vertex].boxes.push((number, vec![format!("subtask {}", subtask.index)]));
    }
    // An edge's partitioner is written once, as its channels can be many.
    let mut labels: HashMap<_, _> = execution
        .channels
        .iter()
        .map(|channel| (channel.edge.edge, channel.edge.partitioner.name()))
        .collect();
    let arrows = execution.channels.iter().map(|channel| {
        let label = labels.remove(&channel.edge.edge).unwrap_or_default().to_owned();
        Arrow { from: channel.from, to: channel.to, label, fused: false }
    });
    Ok((groups, arrows.collect()))
}

fn operator_box(plan: &Plan, node: NodeId, detail: Option<String>) -> (usize, Vec<String>) {
    let transformation = &plan.topology[node];
    let uid = transformation.options.uid.as_ref().map(|uid| format!("uid {uid}"));
    let lines = [Some(transformation.label()), uid, detail].into_iter().flatten();
    (node.index(), lines.map(|text| line(&text)).collect())
}

/// The label of an edge into input `position` of `to`: its partitioner, side output and input
/// number, as far as they apply. It may be empty.
pub fn edge_label(
    plan: &Plan,
    to: NodeId,
    position: usize,
    input: &Input,
    partitioner: Option<Partitioner>,
) -> String {
    let parts = [
        partitioner.map(|partitioner| partitioner.name().to_owned()),
        input.side_output.as_ref().map(|name| format!("side output {name}")),
        (plan.topology[to].inputs.len() > 1).then(|| format!("input {position}")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

fn line(text: &str) -> String {
    match text.char_indices().nth(LONGEST_LINE) {
        Some((end, _)) => printable(&text[..end]) + "...",
        None => printable(text),
    }
}
