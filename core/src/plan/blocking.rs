//! What batch mode changes in a [`StreamGraph`], as Flink's adaptive batch scheduler does.

use std::collections::HashMap;

use petgraph::unionfind::UnionFind;

use super::stream_graph::{StreamEdge, StreamGraph};
use crate::rules::Partitioner;

impl StreamGraph {
    /// Prepares a graph whose chains have been decided once for edges that block.
    pub(super) fn plan_blocking_edges(&mut self) {
        self.level_forward_groups();
        self.decide_chaining();
        for edge in self.edges_mut().filter(|it| !it.chained && it.described.partitioner.is_none())
        {
            if edge.partitioner == Partitioner::Forward {
                edge.partitioner = Partitioner::Rescale;
            }
        }
    }

    /// Gives the nodes that are fused, or joined by an explicit `forward`, the least of their maximum parallelisms.
    fn level_forward_groups(&mut self) {
        let mut groups = UnionFind::new(self.nodes().last().map_or(0, |it| it.node.index() + 1));
        let is_forward =
            |it: &&StreamEdge| it.chained || it.described.partitioner == Some(Partitioner::Forward);
        for edge in self.edges().filter(is_forward) {
            groups.union(edge.from().index(), edge.to().index());
        }
        let (group_of, mut least) = (groups.into_labeling(), HashMap::new());
        for node in self.nodes() {
            if let Some(own) = node.max_parallelism {
                let least = least.entry(group_of[node.node.index()]).or_insert(own);
                *least = own.min(*least);
            }
        }
        for node in self.nodes_mut() {
            node.max_parallelism = least.get(&group_of[node.node.index()]).copied();
        }
    }

    /// Whether two cut edges out of one operator read the same blocking data set.
    pub(super) fn share_data_set(&self, one: &StreamEdge, other: &StreamEdge) -> bool {
        let layout = |edge: &StreamEdge| {
            let reader = self.node(edge.to());
            (
                edge.partitioner,
                edge.described.key_function,
                reader.parallelism,
                reader.max_parallelism,
            )
        };
        layout(one) == layout(other) && one.described.side_output == other.described.side_output
    }
}
