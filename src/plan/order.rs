//! The notes of `explain` on ordering: how the subtasks share each source, and which operator
//! requires that.

use chainfuse_core::plan::{
    Demands, NodeId, Partitioner, Plan, Policy, Role, Sharing, SplitOrder, StreamEdge,
};

use super::text::title;

/// Lines that say how the source at `node` is read, and why. Empty for a node that is not a source.
pub fn notes_on_source(plan: &Plan, node: NodeId) -> Vec<String> {
    let Policy { semantics, demands, sharing, .. } = plan.policies[node];
    let Role::Source { splits, is_ordered } = semantics.role else { return Vec::new() };
    let how = match (sharing, splits) {
        _ if !plan.topology[node].parallel => "is read in order by its one subtask",
        (Sharing::OneReader, _) => "is read in order by one subtask",
        (Sharing::WholeSplits, _) => {
            "is read in parallel, each file whole and in order, but in no order among them"
        }
        (Sharing::Stretches, _) => {
            "is read in parallel, a stretch by each subtask, and its order is kept"
        }
        (Sharing::Parts, SplitOrder::Concurrent) => "is read in parallel, each split in order",
        (Sharing::Parts, _) => "is read in parallel, in any order",
    };
    let mut lines = vec![format!("{} {how}", title(plan, node))];
    let is_timed = plan.topology[node].timed || demands.splits.is_some();
    match sharing {
        _ if splits == SplitOrder::Concurrent => {}
        Sharing::Stretches => {}
        Sharing::Parts if is_ordered => {
            lines.push("  because nothing depends on its order".to_owned());
        }
        Sharing::Parts => lines.push("  because it is `unordered`".to_owned()),
        _ if splits == SplitOrder::Growing && is_timed => {
            lines.push("  because time must not pass a file that is yet to be found".to_owned());
        }
        _ => {
            lines.extend(reason(plan, demands).map(|reason| format!("  because {reason}")));
            lines.push("    to share the work freely: call `unordered` on the source".to_owned());
        }
    }
    lines
}

/// Lines that say why a rebalance `edge` is pinned, so that it does not deal records round-robin.
/// Empty for any other edge.
pub fn notes_on_pinning(plan: &Plan, edge: &StreamEdge) -> Vec<String> {
    let demands =
        plan.policies.pinned(edge.id).filter(|_| edge.partitioner == Partitioner::Rebalance);
    let Some(reason) = demands.and_then(|demands| reason(plan, demands)) else { return Vec::new() };
    vec![
        format!("each subtask sends all its records to one other, because {reason}"),
        "  to share the work freely: call `rebalance`, or `unordered` on the source".to_owned(),
    ]
}

fn reason(plan: &Plan, demands: Demands) -> Option<String> {
    let reasons = [
        (demands.watermarks, "depends on where watermarks fall between its records"),
        (demands.order, "may depend on the order of its records"),
        (demands.splits, "derives watermarks from the order of its records"),
    ];
    reasons.into_iter().find_map(|(node, reason)| Some(format!("{} {reason}", title(plan, node?))))
}
