//! The output of `explain`: why each edge is fused or cut.

use chainfuse_core::plan::{Indirection, Mode, Plan, StreamEdge};

use super::diagram::edge_label;
use super::order::{notes_on_pinning, notes_on_source};
use super::text::{join_lines, title};
use super::wording::counted;

/// Says of every edge whether it is fused or cut, and why.
///
/// A cut edge lists every condition that it fails and what would meet it. A fused one lists its
/// indirect calls. Then comes how the subtasks share each source, and last the stateful operators
/// whose id is generated. In batch mode it starts with the stages.
pub fn explain(plan: &Plan) -> String {
    let graph = &plan.stream_graph;
    let (operators, chains) = (graph.nodes().count(), plan.job_graph.vertices.len());
    let (operators, chains) = (counted(operators, "operator"), counted(chains, "chain"));
    let mut lines = vec![format!("job {}: {operators} in {chains}", plan.topology.name)];
    if plan.job_graph.mode() == Mode::Batch {
        explain_stages(plan, &mut lines);
    }
    for edge in graph.edges() {
        lines.push(String::new());
        explain_edge(plan, edge, &mut lines);
    }
    for notes in graph.nodes().map(|node| notes_on_source(plan, node.node)) {
        lines.extend((!notes.is_empty()).then(String::new).into_iter().chain(notes));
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
    join_lines(&lines)
}

fn explain_stages(plan: &Plan, lines: &mut Vec<String>) {
    let stages = plan.job_graph.stages();
    let count = stages.iter().copied().max().unwrap_or(1);
    lines.extend([
        String::new(),
        format!("in batch mode, in {} that run one after another", counted(count, "stage")),
    ]);
    for number in 1..=count {
        for (vertex, _) in
            plan.job_graph.vertices.iter().zip(&stages).filter(|(_, it)| **it == number)
        {
            lines.push(format!("  stage {number}: {}", vertex.name));
        }
    }
}

fn explain_edge(plan: &Plan, edge: &StreamEdge, lines: &mut Vec<String>) {
    let (from, to) = (title(plan, edge.from()), title(plan, edge.to()));
    let label = edge_label(plan, edge.to(), edge.input, &edge.described, Some(edge.partitioner));
    lines.push(format!("{from} -> {to}: {} ({label})", if edge.chained { "fused" } else { "cut" }));
    lines.extend(notes_on_edge(plan, edge).iter().map(|note| format!("  {note}")));
}

/// Where `edge` comes from in the code, what cuts it, and what it costs if it is fused.
pub fn notes_on_edge(plan: &Plan, edge: &StreamEdge) -> Vec<String> {
    let (graph, described, mut notes) = (&plan.stream_graph, &edge.described, Vec::new());
    notes.extend(plan.topology[edge.to()].location.map(|at| format!("at {at}")));
    notes.extend(described.partitioned_at.map(|at| format!("partitioned at {at}")));
    for cut in graph.cuts(edge) {
        notes.extend([format!("because {}", cut.reason), format!("  to fuse: {}", cut.remedy)]);
    }
    notes.extend(notes_on_pinning(plan, edge));
    if graph.shares_threads(edge) {
        notes.push("in one process they share threads; `chain = HEAD` would part them".to_owned());
    }
    if !edge.chained {
        if plan.job_graph.mode() == Mode::Batch {
            let is_sorted = described.is_keyed && graph.node(edge.to()).sorted;
            let order = if is_sorted { ", a key at a time and sorted by time" } else { "" };
            notes.push(format!(
                "it is a blocking data set, which is read once it is complete{order}"
            ));
        }
        return notes;
    }
    if graph.leaves_chained_source(edge) {
        notes.push("the source runs in its reader's task".to_owned());
    }
    for Indirection { method, location, .. } in &described.indirections {
        notes.push(format!("indirect call, once per chunk, for `{method}` at {location}"));
    }
    if plan.topology[edge.to()].inputs.len() > 1 {
        notes.push("indirect call, once per chunk, into one of several inputs".to_owned());
    }
    notes
}
