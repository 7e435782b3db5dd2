//! Why each edge is fused or cut.

use super::diagram::edge_label;
use super::text::{page, title};
use super::{Plan, StreamEdge, counted};

/// Says of every edge whether it is fused or cut, and why.
///
/// A cut edge lists every condition that it fails and what would meet it. A fused one lists its
/// indirect calls. Stateful operators whose id is generated come last.
pub fn explain(plan: &Plan) -> String {
    let graph = &plan.stream_graph;
    let (operators, chains) = (graph.nodes().count(), plan.job_graph.vertices.len());
    let (operators, chains) = (counted(operators, "operator"), counted(chains, "chain"));
    let mut lines = vec![format!("job {}: {operators} in {chains}", plan.topology.name)];
    for edge in graph.edges() {
        lines.push(String::new());
        explain_edge(plan, edge, &mut lines);
    }
    for (_, operator) in
        plan.job_graph.operators().filter(|(_, each)| !each.states.is_empty() && each.uid.is_none())
    {
        lines.push(String::new());
        lines.push(format!(
            "{} keeps state under a generated id, {}",
            title(plan, operator.node),
            operator.id
        ));
        lines.extend(plan.topology[operator.node].location.map(|at| format!("  at {at}")));
        lines.push(
            "  that id changes with the operators and chains around it; give it a `uid`".to_owned(),
        );
    }
    page(&lines)
}

fn explain_edge(plan: &Plan, edge: &StreamEdge, lines: &mut Vec<String>) {
    let (graph, described) = (&plan.stream_graph, &edge.described);
    let (from, to) = (title(plan, edge.from()), title(plan, edge.to()));
    let label = edge_label(plan, edge.to(), edge.input, described, Some(edge.partitioner));
    lines.push(format!("{from} -> {to}: {} ({label})", if edge.chained { "fused" } else { "cut" }));
    lines.extend(plan.topology[edge.to()].location.map(|at| format!("  at {at}")));
    lines.extend(described.partitioned_at.map(|at| format!("  partitioned at {at}")));
    for cut in graph.cuts(edge) {
        lines.extend([format!("  because {}", cut.reason), format!("    to fuse: {}", cut.remedy)]);
    }
    if graph.shares_threads(edge) {
        lines
            .push("  in one process they share threads; `chain = HEAD` would part them".to_owned());
    }
    if !edge.chained {
        return;
    }
    if graph.leaves_chained_source(edge) {
        lines.push("  the source runs in its reader's task".to_owned());
    }
    for erased in &described.indirections {
        lines.push(format!(
            "  indirect call, once per chunk, for `{}` at {}",
            erased.method, erased.location
        ));
    }
    if plan.topology[edge.to()].inputs.len() > 1 {
        lines.push("  indirect call, once per chunk, into one of several inputs".to_owned());
    }
}
