//! Each stage of a plan as plain text.

use chainfuse_core::plan::{
    DistributionPattern, Input, JobVertex, Mode, NodeId, OperatorConfig, Options, Partitioner,
    Plan, Resources,
};

use super::diagram::edge_label;
use super::format::Graph;
use super::wording::{counted, printable};
use crate::Error;

pub fn write(plan: &Plan, graph: Graph) -> Result<String, Error> {
    let lines = match graph {
        Graph::Transformations => transformations(plan),
        Graph::Stream => stream_graph(plan),
        Graph::Job => job_graph(plan),
        Graph::Execution => execution_graph(plan)?,
    };
    Ok(join_lines(&lines))
}

/// Joins `lines`, and escapes any control characters that names have brought into them.
pub fn join_lines(lines: &[String]) -> String {
    lines.iter().map(|line| printable(line) + "\n").collect()
}

/// A node's label with its number, since names need not be unique.
pub fn title(plan: &Plan, node: NodeId) -> String {
    format!("#{} {}", node.index(), plan.topology[node].label())
}

fn transformations(plan: &Plan) -> Vec<String> {
    let topology = &plan.topology;
    let mut lines = vec![format!(
        "job {}: {}",
        topology.name,
        counted(topology.iter().len(), "transformation")
    )];
    for (node, transformation) in topology.iter() {
        lines.extend([String::new(), title(plan, node)]);
        lines.extend(transformation.location.map(|at| format!("  at {at}")));
        lines.extend(options(&transformation.options).map(|option| format!("  {option}")));
        for (position, union) in transformation.inputs.iter().enumerate() {
            lines.extend(
                union.iter().map(|input| in_edge(plan, node, position, input, input.partitioner)),
            );
        }
    }
    lines
}

fn options(options: &Options) -> impl Iterator<Item = String> {
    let set = [
        options.uid.as_ref().map(|uid| format!("uid {uid:?}")),
        options.uid_hash.as_ref().map(|id| format!("uid_hash {id}")),
        options.chain.map(|strategy| format!("chain {}", strategy.name())),
        options.must_chain.then(|| "must_chain".to_owned()),
        options.parallelism.map(|subtasks| format!("parallelism {subtasks}")),
        options.max_parallelism.map(|groups| format!("max_parallelism {groups}")),
        options.slot_sharing_group.as_ref().map(|group| format!("slot_sharing_group {group:?}")),
        resources(options.resources),
    ];
    set.into_iter().flatten()
}

fn stream_graph(plan: &Plan) -> Vec<String> {
    let graph = &plan.stream_graph;
    let (nodes, edges) =
        (counted(graph.nodes().count(), "node"), counted(graph.edges().count(), "edge"));
    let mut lines = vec![format!("job {}: {nodes}, {edges}", plan.topology.name)];
    for node in graph.nodes() {
        let settings = settings(node.parallelism, node.max_parallelism, &node.slot_sharing_group);
        lines.extend([
            String::new(),
            title(plan, node.node),
            format!("  chain {}, {settings}", node.chain.name()),
        ]);
        lines.extend(graph.in_edges(node.node).into_iter().map(|edge| {
            let line =
                in_edge(plan, node.node, edge.input, &edge.described, Some(edge.partitioner));
            line + if edge.chained { ", fused" } else { ", cut" }
        }));
    }
    lines
}

fn in_edge(
    plan: &Plan,
    to: NodeId,
    position: usize,
    input: &Input,
    partitioner: Option<Partitioner>,
) -> String {
    let label = edge_label(plan, to, position, input, partitioner);
    format!("  from {}{}{label}", title(plan, input.from), if label.is_empty() { "" } else { ": " })
}

fn job_graph(plan: &Plan) -> Vec<String> {
    let graph = &plan.job_graph;
    let (chains, slots) = (counted(graph.vertices.len(), "chain"), counted(graph.slots(), "slot"));
    let mut lines = vec![format!("job {}: {chains}, {slots}", graph.name)];
    lines.extend(
        graph
            .user_files
            .iter()
            .map(|(name, path)| format!("user file {name:?}: {}", path.display())),
    );
    for ((index, vertex), stage) in graph.vertices.iter().enumerate().zip(graph.stages()) {
        lines.extend([String::new(), format!("vertex {index}: {}", vertex.name)]);
        if graph.mode() == Mode::Batch {
            lines.push(format!(
                "  stage {stage}{}",
                if vertex.sorted { ", with sorted input" } else { "" }
            ));
        }
        lines.push(format!(
            "  {}",
            settings(vertex.parallelism, vertex.max_parallelism, &vertex.slot_sharing_group)
        ));
        lines.extend(resources(vertex.resources).map(|resources| format!("  {resources}")));
        lines.extend(vertex.members().map(|member| operator(plan, member)));
        lines.extend(out_edges(plan, vertex));
    }
    lines
}

fn operator(plan: &Plan, operator: &OperatorConfig) -> String {
    let uid = operator.uid.as_ref().map(|uid| format!(", uid {uid:?}")).unwrap_or_default();
    let user_id = operator.user_id.map(|id| format!(", uid_hash {id}")).unwrap_or_default();
    let OperatorConfig { id, node, chain_index, .. } = operator;
    format!("  {id} {}, chain index {chain_index}{uid}{user_id}", title(plan, *node))
}

fn out_edges<'a>(plan: &'a Plan, vertex: &'a JobVertex) -> impl Iterator<Item = String> + 'a {
    let blocking = if plan.job_graph.mode() == Mode::Batch { ", BLOCKING" } else { "" };
    vertex.data_sets.iter().map(move |data_set| {
        let edge = data_set.consumer;
        let pattern = match edge.pattern {
            DistributionPattern::Pointwise => "POINTWISE",
            DistributionPattern::AllToAll => "ALL_TO_ALL",
        };
        let (from, to) = (data_set.producer.index(), title(plan, edge.edge.to));
        format!("  #{from} sends to {to}: {}, {pattern}{blocking}", edge.partitioner.name())
    })
}

fn execution_graph(plan: &Plan) -> Result<Vec<String>, Error> {
    let graph = plan.job_graph.expand()?;
    let (subtasks, channels) =
        (counted(graph.subtasks.len(), "subtask"), counted(graph.channels.len(), "channel"));
    let mut lines = vec![format!("job {}: {subtasks}, {channels}", plan.job_graph.name)];
    let mut channels = graph.channels.clone();
    channels.sort_by_key(|channel| channel.to);
    let mut channels = channels.chunk_by(|a, b| (a.to, a.edge) == (b.to, b.edge)).peekable();
    for (number, subtask) in graph.subtasks.iter().enumerate() {
        if subtask.index == 0 {
            let name = &plan.job_graph.vertices[subtask.vertex].name;
            lines.extend([String::new(), format!("vertex {}: {name}", subtask.vertex)]);
        }
        lines.push(format!("  subtask {}", subtask.index));
        while let Some(edge) = channels.next_if(|edge| edge[0].to == number) {
            let (first, last) =
                (graph.subtasks[edge[0].from], graph.subtasks[edge[edge.len() - 1].from]);
            let writers = match edge.len() {
                1 => format!("subtask {}", first.index),
                _ => format!("subtasks {} to {}", first.index, last.index),
            };
            lines.push(format!(
                "    from vertex {}, {writers}: {}",
                first.vertex,
                edge[0].edge.partitioner.name()
            ));
        }
    }
    Ok(lines)
}

fn settings(parallelism: usize, max_parallelism: Option<usize>, group: &str) -> String {
    let maximum =
        max_parallelism.map(|groups| format!(", max_parallelism {groups}")).unwrap_or_default();
    format!("parallelism {parallelism}{maximum}, slot sharing group {group:?}")
}

fn resources(resources: Resources) -> Option<String> {
    let Resources { cpu_millis, memory_mib, .. } = resources;
    (resources != Resources::default())
        .then(|| format!("cpu_millis {cpu_millis}, memory_mib {memory_mib}"))
}
