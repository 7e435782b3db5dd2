//! The second stage of planning: every setting is decided, and every edge is fused or cut.

use petgraph::Direction;
use petgraph::stable_graph::{NodeIndex, StableDiGraph};
use serde::Serialize;
use serde::ser::SerializeStruct;

use super::settings::{Mode, Settings};
use super::topology::{EdgeId, Exchange, Input, NodeId, NodeKind, Topology, Transformation};
use crate::rules::{ChainingStrategy, EdgeFacts, Fact, Hints, Obstacle, Partitioner};

pub(crate) const DEFAULT_SLOT_SHARING_GROUP: &str = "default";

/// A job's nodes and edges. Sources that nothing reads are left out.
#[derive(Debug, Clone)]
pub struct StreamGraph {
    /// A stable graph, so that a node's index stays its [`NodeId`] after a source is removed.
    graph: StableDiGraph<StreamNode, StreamEdge>,
    settings: Settings,
}

/// A transformation with its inherited settings filled in.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct StreamNode {
    /// Its id.
    pub node: NodeId,
    /// What was described.
    pub transformation: Transformation,
    /// Its own strategy, or the default for its kind.
    pub chain: ChainingStrategy,
    /// Its own parallelism, or the job's.
    pub parallelism: usize,
    /// Its own maximum parallelism, or the job's.
    pub max_parallelism: Option<usize>,
    /// Its own group, or the one that all its inputs have, or `default`.
    pub slot_sharing_group: String,
    /// Whether its keyed inputs come a key at a time, as they do in batch mode.
    pub sorted: bool,
    #[serde(skip)]
    readers: usize,
}

/// An edge with its partitioner decided.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct StreamEdge {
    /// Its target, and its index among the target's in-edges.
    pub id: EdgeId,
    /// The index of the target's input that it feeds. All the edges of a union feed the same input.
    pub input: usize,
    /// What was described.
    pub described: Input,
    /// The partitioner that the job asked for. The default is forward between equal parallelisms,
    /// and otherwise rebalance.
    pub partitioner: Partitioner,
    /// Whether both ends run in one task, with no channel between them.
    pub chained: bool,
}

impl StreamEdge {
    /// The node that it leaves.
    pub fn from(&self) -> NodeId {
        self.described.from
    }

    /// The node that it reaches.
    pub fn to(&self) -> NodeId {
        self.id.to
    }
}

/// One chaining condition that an edge fails.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Cut {
    /// The condition, with its values.
    pub reason: String,
    /// What would meet it.
    pub remedy: String,
}

impl StreamGraph {
    /// Builds the graph of `topology`, whether or not that is valid.
    pub(super) fn new(topology: &Topology, settings: Settings) -> Self {
        let mut this = Self { graph: StableDiGraph::new(), settings };
        for (node, transformation) in topology.iter() {
            this.add_node(node, transformation);
            this.add_in_edges(node, transformation);
        }
        this.graph.retain_nodes(|graph, index| {
            graph[index].transformation.kind != NodeKind::Source || graph[index].readers > 0
        });
        // Chaining is decided last, since it depends on how many readers each source has.
        this.decide_chaining();
        if settings.mode == Mode::Batch {
            this.plan_blocking_edges();
        }
        this
    }

    pub(super) fn decide_chaining(&mut self) {
        for index in self.graph.edge_indices().collect::<Vec<_>>() {
            let edge = &self.graph[index];
            let blocks = self.settings.mode == Mode::Batch
                && edge.described.exchange == Some(Exchange::Batch);
            self.graph[index].chained =
                !blocks && self.facts(edge).obstacles().iter().all(Option::is_none);
        }
    }

    fn add_node(&mut self, node: NodeId, transformation: &Transformation) {
        let options = &transformation.options;
        let default_chain = match transformation.kind {
            NodeKind::Source => ChainingStrategy::HEAD,
            NodeKind::Operator | NodeKind::Sink => ChainingStrategy::ALWAYS,
        };
        let group = options.slot_sharing_group.as_deref();
        let group = group.unwrap_or_else(|| self.inherited_group(transformation)).to_owned();
        let sorted = self.settings.mode == Mode::Batch && transformation.is_keyed();
        let chain = options.chain.unwrap_or(default_chain);
        self.graph.add_node(StreamNode {
            sorted,
            node,
            transformation: transformation.clone(),
            chain: if sorted && chain != ChainingStrategy::NEVER {
                ChainingStrategy::HEAD
            } else {
                chain
            },
            parallelism: options.parallelism.unwrap_or(self.settings.parallelism),
            max_parallelism: options.max_parallelism.or(self.settings.max_parallelism),
            slot_sharing_group: group,
            readers: 0,
        });
    }

    fn inherited_group(&self, transformation: &Transformation) -> &str {
        let inputs = transformation.inputs.iter().flatten();
        let mut groups = inputs.map(|input| &self.node(input.from).slot_sharing_group);
        let first = groups.next();
        first
            .filter(|first| groups.all(|group| group == *first))
            .map_or(DEFAULT_SLOT_SHARING_GROUP, String::as_str)
    }

    fn add_in_edges(&mut self, to: NodeId, transformation: &Transformation) {
        let edges = (transformation.inputs.iter().enumerate())
            .flat_map(|(input, union)| union.iter().map(move |edge| (input, edge)));
        for (position, (input, described)) in edges.enumerate() {
            let equal = self.node(described.from).parallelism == self.node(to).parallelism;
            let default = if equal { Partitioner::Forward } else { Partitioner::Rebalance };
            let edge = StreamEdge {
                id: EdgeId { to, position },
                input,
                described: described.clone(),
                partitioner: described.partitioner.unwrap_or(default),
                chained: false,
            };
            self.graph[index(described.from)].readers += 1;
            self.graph.add_edge(index(described.from), index(to), edge);
        }
    }

    /// The settings that it was built with.
    pub fn settings(&self) -> Settings {
        self.settings
    }

    /// The nodes, oldest first.
    pub fn nodes(&self) -> impl Iterator<Item = &StreamNode> {
        self.graph.node_weights()
    }

    /// The edges, ordered by target and then by position.
    pub fn edges(&self) -> impl Iterator<Item = &StreamEdge> {
        self.graph.edge_weights()
    }

    pub(super) fn nodes_mut(&mut self) -> impl Iterator<Item = &mut StreamNode> {
        self.graph.node_weights_mut()
    }

    pub(super) fn edges_mut(&mut self) -> impl Iterator<Item = &mut StreamEdge> {
        self.graph.edge_weights_mut()
    }

    /// One node.
    ///
    /// # Panics
    ///
    /// If the graph does not have it.
    pub fn node(&self, node: NodeId) -> &StreamNode {
        &self.graph[index(node)]
    }

    /// The edges into `node`, in the order of [`edges`](Self::edges).
    pub fn in_edges(&self, node: NodeId) -> Vec<&StreamEdge> {
        self.adjacent(node, Direction::Incoming)
    }

    /// The edges out of `node`, in the order of [`edges`](Self::edges).
    pub fn out_edges(&self, node: NodeId) -> Vec<&StreamEdge> {
        self.adjacent(node, Direction::Outgoing)
    }

    fn adjacent(&self, node: NodeId, direction: Direction) -> Vec<&StreamEdge> {
        let edges = self.graph.edges_directed(index(node), direction);
        let mut edges: Vec<_> = edges.map(|edge| edge.weight()).collect();
        edges.sort_by_key(|edge| edge.id);
        edges
    }

    /// Every chaining condition that `edge` fails. A fused edge fails none.
    pub fn cuts(&self, edge: &StreamEdge) -> Vec<Cut> {
        let (mut facts, reader) = (self.facts(edge), self.node(edge.to()));
        if reader.sorted && edge.partitioner == Partitioner::Hash {
            // The strategy that sorting forces on the reader is no cause of its own.
            facts.down.chain =
                Fact::Is(reader.transformation.options.chain.unwrap_or(ChainingStrategy::ALWAYS));
        }
        let obstacles = facts.obstacles().into_iter().flatten();
        obstacles
            .map(|obstacle| Cut {
                reason: obstacle.reason(&facts).as_str().to_owned(),
                remedy: obstacle.remedy(&facts).as_str().to_owned(),
            })
            .collect()
    }

    /// Whether `key_by` is all that cuts `edge`. In one process, each subtask of its target then runs
    /// on the thread of the producer with the same index.
    pub fn shares_threads(&self, edge: &StreamEdge) -> bool {
        let mut obstacles = self.facts(edge).obstacles().into_iter().flatten();
        self.settings.mode == Mode::Streaming
            && matches!(obstacles.next(), Some(Obstacle::Partitioned(Partitioner::Hash)))
            && obstacles.next().is_none()
            && self.node(edge.to()).transformation.inputs.len() == 1
    }

    /// Whether `edge` is fused and is its target's only in-edge. Flink counts such edges when it
    /// generates an operator id.
    pub(super) fn is_link(&self, edge: &StreamEdge) -> bool {
        edge.chained && self.node(edge.to()).transformation.inputs.len() == 1
    }

    /// Whether `edge` leaves a source that runs in the task of its HEAD_WITH_SOURCES reader.
    pub fn leaves_chained_source(&self, edge: &StreamEdge) -> bool {
        edge.chained
            && self.node(edge.to()).chain == ChainingStrategy::HEAD_WITH_SOURCES
            && self.node(edge.from()).readers == 1
    }

    pub(super) fn is_chained_source(&self, node: NodeId) -> bool {
        let mut edges = self.graph.edges(index(node));
        edges.next().is_some_and(|edge| self.leaves_chained_source(edge.weight()))
    }

    pub(super) fn facts(&self, edge: &StreamEdge) -> EdgeFacts<'_> {
        let (up, down) = (self.node(edge.from()), self.node(edge.to()));
        EdgeFacts {
            up: up.hints(),
            down: down.hints(),
            partitioner: edge.described.partitioner.into(),
            in_union: down.transformation.inputs[edge.input].len() > 1,
            several_inputs: down.transformation.inputs.len() > 1,
            several_readers: up.readers > 1,
            chaining: self.settings.chaining,
            chain_different_max_parallelism: self.settings.chain_different_max_parallelism,
        }
    }
}

impl StreamNode {
    pub(super) fn hints(&self) -> Hints<'_> {
        Hints {
            chain: Fact::Is(self.chain),
            parallelism: Fact::Is(self.parallelism),
            max_parallelism: self.max_parallelism.into(),
            slot_sharing_group: Fact::Is(&self.slot_sharing_group),
            ..self.transformation.hints()
        }
    }
}

impl Serialize for StreamGraph {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut graph = serializer.serialize_struct("StreamGraph", 3)?;
        graph.serialize_field("settings", &self.settings)?;
        graph.serialize_field("nodes", &self.nodes().collect::<Vec<_>>())?;
        graph.serialize_field("edges", &self.edges().collect::<Vec<_>>())?;
        graph.end()
    }
}

fn index(node: NodeId) -> NodeIndex {
    NodeIndex::new(node.0)
}
