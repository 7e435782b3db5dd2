//! The watermarks at which a backfill hands over to a streaming run.

use std::collections::HashMap;

use chainfuse_core::Timestamp;
use chainfuse_core::plan::{NodeId, NodeKind, Policies, Role, Topology};

use crate::task::view::TaskView;

/// The last watermark of each operator that generates any, once its stage has finished.
#[derive(Default)]
pub struct Seams(HashMap<NodeId, Timestamp>);

impl Seams {
    /// Takes in the `tasks` of a finished stage. Concurrent subtasks hold each other back, and stretches of one input do not.
    pub fn note<'a>(&mut self, tasks: impl Iterator<Item = &'a TaskView>, policies: &Policies) {
        for (node, meter) in tasks.flat_map(TaskView::meters) {
            let Some(own) = meter.watermark() else { continue };
            let all = self.0.entry(node).or_insert(own);
            *all = if policies[node].is_concurrent { own.min(*all) } else { own.max(*all) };
        }
    }

    /// The watermark that `reader` would have in streaming mode: the lowest of its inputs that have event time.
    pub fn before(&self, reader: NodeId, topology: &Topology) -> Timestamp {
        let mut reached: Vec<Option<Timestamp>> = Vec::new();
        for (node, transformation) in topology.iter().take(reader.index() + 1) {
            let is_timed_source = transformation.kind == NodeKind::Source && transformation.timed;
            let inputs = transformation.inputs.iter().flatten().filter(|edge| !edge.ignores_time);
            reached.push(if is_timed_source || transformation.semantics.role == Role::EventTime {
                Some(self.0.get(&node).copied().unwrap_or(Timestamp::MIN))
            } else {
                inputs.filter_map(|edge| reached[edge.from.index()]).min()
            });
        }
        reached.pop().flatten().unwrap_or(Timestamp::MIN)
    }
}
