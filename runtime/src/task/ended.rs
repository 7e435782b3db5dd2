//! Which parts of a job had come to the end of their input at the checkpoint that it starts from.

use std::collections::HashSet;

use chainfuse_core::Program;
use chainfuse_core::plan::{NodeId, NodeKind, OperatorConfig};
use chainfuse_core::snapshot::RestoredState;

use crate::recovery::Start;

/// The operators whose sources had all ended in all subtasks, with those sources.
pub struct EndedOperators<'a> {
    program: &'a Program,
    /// Producers come first.
    operators: Vec<&'a OperatorConfig>,
    nodes: HashSet<NodeId>,
}

impl<'a> EndedOperators<'a> {
    pub fn new(program: &'a Program, start: &'a Start) -> Self {
        let mut operators: Vec<_> = start.graph.operators().map(|(_, operator)| operator).collect();
        operators.sort_unstable_by_key(|operator| operator.node);
        let mut nodes = HashSet::new();
        operators.retain(|operator| {
            let had_ended = match operator.kind {
                NodeKind::Source => source_had_ended(operator, start),
                _ => producers(program, operator.node).all(|node| nodes.contains(&node)),
            };
            had_ended && nodes.insert(operator.node)
        });
        Self { program, operators, nodes }
    }

    /// Whether the subtask of `node` that inherits `share`, one of so many `subtasks`, gets state that
    /// has yet to see the end of its input.
    pub fn owes_finish(&self, node: NodeId, share: &RestoredState, subtasks: usize) -> bool {
        // An older checkpoint does not say. There only a rescale can have moved state away from its input.
        let may_owe = share.subtasks.len() != subtasks && !self.nodes.contains(&node);
        let mut inherited = share.subtasks.iter().filter(|saved| saved.has_entries());
        inherited.any(|saved| saved.owes_finish.unwrap_or(may_owe))
    }

    /// Whether some stateful operator behind `source` had finished, and so emitted results that take the
    /// input of the source to be whole.
    pub fn has_concluded(&self, source: NodeId) -> bool {
        let mut reached = HashSet::from([source]);
        self.operators.iter().any(|operator| {
            producers(self.program, operator.node).any(|node| reached.contains(&node))
                && reached.insert(operator.node)
                && operator.kind == NodeKind::Operator
                && !operator.states.is_empty()
        })
    }
}

pub fn source_had_ended(source: &OperatorConfig, start: &Start) -> bool {
    match start.claims.by_node.get(&source.node) {
        Some(stored) => stored.subtasks.iter().all(|saved| saved.finished),
        // A source with neither state nor a uid cannot be told from a new one.
        None => start.finished && source.states.is_empty() && source.uid.is_none(),
    }
}

fn producers(program: &Program, node: NodeId) -> impl Iterator<Item = NodeId> {
    program.topology[node].inputs.iter().flatten().map(|edge| edge.from)
}
