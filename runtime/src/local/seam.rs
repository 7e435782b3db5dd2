//! The watermarks at which a backfill hands over to a streaming run.

use std::collections::BTreeMap;

use chainfuse_core::plan::{JobGraph, NodeId, NodeKind, Policies, Role, SplitOrder, Topology};
use chainfuse_core::{Culprit, Error, Timestamp};

use crate::task::view::TaskView;

/// The last watermark of each operator that generates any, once its stage has finished.
#[derive(Default)]
pub struct Seams(BTreeMap<NodeId, Timestamp>);

impl Seams {
    /// Takes in the `tasks` of a finished stage. Concurrent subtasks hold each other back, and stretches of one input do not.
    pub fn note<'a>(&mut self, tasks: impl Iterator<Item = &'a TaskView>, policies: &Policies) {
        for (node, meter) in tasks.flat_map(TaskView::meters) {
            let Some(own) = meter.seam() else { continue };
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

    pub fn log(&self, topology: &Topology) {
        for (&node, &seam) in &self.0 {
            let (name, uid) = (topology[node].name.clone(), topology[node].options.uid.clone());
            let operator = Culprit { name, uid, subtask: None };
            if seam > Timestamp::MIN {
                tracing::info!("the event time of {operator} goes on from {seam}");
            } else {
                tracing::warn!(
                    "{operator} or one of its partitions has no records, so all that waits for its time is left to the next run\n\
                     help: with `.idle_after(..)` on the watermarks, an empty partition does not hold time back"
                );
            }
        }
    }
}

/// Refuses an `event_time` that reads concurrent splits from a data set, which no longer tells which is the slowest.
pub fn check_splits_reach_event_time(topology: &Topology, graph: &JobGraph) -> Result<(), Error> {
    let mut is_interleaved: Vec<bool> = Vec::new();
    for (_, node) in topology.iter() {
        let inputs: Vec<_> = node.inputs.iter().flatten().collect();
        is_interleaved.push(match node.semantics.role {
            Role::Source { splits, .. } => splits == SplitOrder::Concurrent,
            Role::Buffering(_) => false,
            _ => inputs.len() > 1 || inputs.iter().any(|it| is_interleaved[it.from.index()]),
        });
    }
    let readers = graph.vertices.iter().filter(|vertex| !vertex.inputs.is_empty());
    let mut nodes = readers.flat_map(|vertex| &vertex.operators).map(|operator| operator.node);
    let is_blind = |&node: &NodeId| {
        topology[node].semantics.role == Role::EventTime && is_interleaved[node.index()]
    };
    nodes.find(is_blind).map_or(Ok(()), |node| {
        Err(Error::setup(format!(
            "`{}` cannot tell where a backfill ends, since the partitions or streams before it are mixed in a data set\n\
             help: put `.event_time(..)` on each source, or into its chain",
            topology[node].name
        )))
    })
}
