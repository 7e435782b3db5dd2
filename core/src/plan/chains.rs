//! Folds a [`StreamGraph`] into a [`JobGraph`]. Chains can be very long, so nothing here recurses.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::ids::{OperatorId, OperatorIds};
use super::job_graph::{
    DistributionPattern, FormatVersion, IntermediateDataSet, JobEdge, JobGraph, JobType, JobVertex,
    OperatorConfig, OperatorOutput, ResultType, ScheduleMode, SlotSharingGroup,
};
use super::settings::Mode;
use super::stream_graph::{StreamEdge, StreamGraph};
use super::topology::{NodeId, NodeKind, Resources, Topology};
use crate::rules::Partitioner;

impl JobGraph {
    /// Makes a vertex of each chain in `graph`.
    pub(super) fn new(topology: &Topology, graph: &StreamGraph, ids: &OperatorIds) -> Self {
        let chains = Chains { graph, ids };
        let heads = graph.nodes().map(|node| node.node).filter(|&node| chains.is_head(node));
        let vertices: Vec<_> = heads.map(|head| chains.vertex(head)).collect();
        let (job_type, schedule_mode) = match graph.settings().mode {
            Mode::Streaming => (JobType::Streaming, ScheduleMode::Eager),
            Mode::Batch => (JobType::Batch, ScheduleMode::LazyFromSources),
        };
        let mut this = Self {
            format_version: FormatVersion::CURRENT,
            name: topology.name.clone(),
            job_type,
            schedule_mode,
            slot_sharing_groups: slot_sharing_groups(&vertices),
            vertices,
            user_files: topology.user_files.clone(),
        };
        this.connect_inputs();
        this
    }

    /// The vertices in the order in which Flink creates them: depth first from those that hold a
    /// source, each after its readers.
    #[doc(hidden)]
    pub fn vertices_in_flink_order(&self) -> Vec<&JobVertex> {
        let by_id: HashMap<_, _> = self.vertices.iter().map(|vertex| (vertex.id, vertex)).collect();
        let holds_source =
            |vertex: &&JobVertex| vertex.members().any(|each| each.kind == NodeKind::Source);
        let roots = self.vertices.iter().filter(holds_source);
        let mut stack: Vec<_> = roots.rev().map(Visit::Enter).collect();
        let (mut seen, mut order) = (HashSet::new(), Vec::new());
        while let Some(visit) = stack.pop() {
            match visit {
                Visit::Enter(vertex) if seen.insert(vertex.id) => {
                    stack.push(Visit::Leave(vertex));
                    let readers =
                        vertex.data_sets.iter().filter_map(|set| by_id.get(&set.consumer.to));
                    stack.extend(readers.rev().map(|&reader| Visit::Enter(reader)));
                }
                Visit::Enter(_) => {}
                Visit::Leave(vertex) => order.push(vertex),
            }
        }
        order
    }

    fn connect_inputs(&mut self) {
        let mut inputs: HashMap<OperatorId, Vec<JobEdge>> = HashMap::new();
        for data_set in self.vertices_in_flink_order().iter().flat_map(|vertex| &vertex.data_sets) {
            inputs.entry(data_set.consumer.to).or_default().push(data_set.consumer);
        }
        for vertex in &mut self.vertices {
            vertex.inputs = inputs.remove(&vertex.id).unwrap_or_default();
        }
    }
}

/// A step of a depth-first walk.
enum Visit<T> {
    Enter(T),
    Leave(T),
}

struct Chains<'a> {
    graph: &'a StreamGraph,
    ids: &'a OperatorIds,
}

impl Chains<'_> {
    fn is_head(&self, node: NodeId) -> bool {
        !self.graph.is_chained_source(node)
            && !self.graph.in_edges(node).into_iter().any(|edge| self.leads_to_child(edge))
    }

    /// Whether `edge` is fused and leads away from the head. The edge of a chained source leads to
    /// it.
    fn leads_to_child(&self, edge: &StreamEdge) -> bool {
        edge.chained && !self.graph.leaves_chained_source(edge)
    }

    fn children(&self, node: NodeId) -> Vec<NodeId> {
        let edges = self.graph.out_edges(node).into_iter();
        edges.filter(|edge| self.leads_to_child(edge)).map(StreamEdge::to).collect()
    }

    fn chained_sources(&self, node: NodeId) -> Vec<NodeId> {
        let edges = self.graph.in_edges(node).into_iter();
        edges.filter(|edge| self.graph.leaves_chained_source(edge)).map(StreamEdge::from).collect()
    }

    fn vertex(&self, head: NodeId) -> JobVertex {
        let operators = self.operators(head);
        let chained_sources: Vec<_> = (self.chained_sources(head).into_iter())
            .map(|source| OperatorConfig { user_id: None, ..self.config(source, 0) })
            .collect();
        let resources = (operators.iter().chain(&chained_sources))
            .map(|operator| self.graph.node(operator.node).transformation.options.resources)
            .fold(Resources::default(), |sum, each| sum + each);
        let data_sets = (operators.iter())
            .flat_map(|operator| self.graph.out_edges(operator.node))
            .filter(|edge| !edge.chained)
            .map(|edge| self.data_set(head, edge))
            .collect();
        let node = self.graph.node(head);
        JobVertex {
            id: self.ids[head],
            name: self.name(head),
            parallelism: node.parallelism,
            max_parallelism: node.max_parallelism,
            slot_sharing_group: node.slot_sharing_group.clone(),
            sorted: node.sorted,
            resources,
            operators,
            chained_sources,
            inputs: Vec::new(),
            data_sets,
        }
    }

    /// The operators of the chain that starts at `head`, in post-order, as Flink lists them.
    fn operators(&self, head: NodeId) -> Vec<OperatorConfig> {
        let (mut stack, mut operators) = (vec![(Visit::Enter(head), 1)], Vec::new());
        while let Some((visit, index)) = stack.pop() {
            match visit {
                Visit::Enter(node) => {
                    stack.push((Visit::Leave(node), index));
                    let children = self.children(node).into_iter().rev();
                    stack.extend(children.map(|child| (Visit::Enter(child), index + 1)));
                }
                Visit::Leave(node) => operators.push(self.config(node, index)),
            }
        }
        operators
    }

    fn config(&self, node: NodeId, chain_index: usize) -> OperatorConfig {
        let transformation = &self.graph.node(node).transformation;
        let outputs = |chained: bool| {
            (self.graph.out_edges(node).into_iter())
                .filter(|edge| edge.chained == chained)
                .map(|edge| OperatorOutput {
                    edge: edge.id,
                    input: edge.input,
                    side_output: edge.described.side_output.clone(),
                })
                .collect()
        };
        OperatorConfig {
            node,
            kind: transformation.kind,
            name: transformation.name.clone(),
            id: self.ids[node],
            uid: transformation.options.uid.clone(),
            user_id: transformation.options.uid_hash.as_ref().and_then(|hash| hash.parse().ok()),
            states: transformation.states.clone(),
            chain_index,
            chained_outputs: outputs(true),
            non_chained_outputs: outputs(false),
        }
    }

    fn data_set(&self, head: NodeId, edge: &StreamEdge) -> IntermediateDataSet {
        let pattern = match edge.partitioner {
            Partitioner::Forward | Partitioner::Rescale => DistributionPattern::Pointwise,
            _ => DistributionPattern::AllToAll,
        };
        let consumer = JobEdge {
            edge: edge.id,
            from: self.ids[head],
            to: self.ids[edge.to()],
            input: edge.input,
            pattern,
            partitioner: edge.partitioner,
        };
        let (result_type, shared_with) = match self.graph.settings().mode {
            Mode::Streaming => (ResultType::PipelinedBounded, None),
            Mode::Batch => {
                let mut earlier =
                    self.graph.out_edges(edge.from()).into_iter().take_while(|it| it.id < edge.id);
                let first = earlier.find(|it| !it.chained && self.graph.share_data_set(it, edge));
                (ResultType::Blocking, first.map(|it| it.id))
            }
        };
        IntermediateDataSet { producer: edge.from(), result_type, consumer, shared_with }
    }

    /// The chain's name as Flink shows it, such as
    /// `join [Source: a, Source: b] -> (parse -> Sink: c, Sink: d)`.
    fn name(&self, head: NodeId) -> String {
        enum Piece {
            Node(NodeId),
            Text(&'static str),
        }
        let label = |node| self.graph.node(node).transformation.label();
        let (mut stack, mut name) = (vec![Piece::Node(head)], String::new());
        while let Some(piece) = stack.pop() {
            let node = match piece {
                Piece::Node(node) => node,
                Piece::Text(text) => {
                    name += text;
                    continue;
                }
            };
            name += &label(node);
            let sources: Vec<_> = self.chained_sources(node).into_iter().map(label).collect();
            if !sources.is_empty() {
                name.extend([" [", &sources.join(", "), "]"]);
            }
            match self.children(node)[..] {
                [] => {}
                [only] => stack.extend([Piece::Node(only), Piece::Text(" -> ")]),
                [first, ref others @ ..] => {
                    stack.push(Piece::Text(")"));
                    for &child in others.iter().rev() {
                        stack.extend([Piece::Node(child), Piece::Text(", ")]);
                    }
                    stack.extend([Piece::Node(first), Piece::Text(" -> (")]);
                }
            }
        }
        name
    }
}

fn slot_sharing_groups(vertices: &[JobVertex]) -> Vec<SlotSharingGroup> {
    let mut groups = BTreeMap::new();
    for vertex in vertices {
        let name = &vertex.slot_sharing_group;
        let group = groups.entry(name).or_insert_with(|| SlotSharingGroup {
            name: name.clone(),
            slots: 0,
            resources: Resources::default(),
        });
        group.slots = group.slots.max(vertex.parallelism);
        group.resources = group.resources + vertex.resources;
    }
    groups.into_values().collect()
}
