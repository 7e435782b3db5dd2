//! What each node has to do so that results do not depend on the parallelism.
//!
//! Flink's plan fixes the subtasks and their channels, and this analysis changes neither. It decides
//! which of them carry records. What operators demand of their input travels upstream to the
//! sources, and what the sources then do travels back down.

use std::collections::HashMap;
use std::ops::Index;
use std::time::Duration;

use super::semantics::{Role, Semantics, Sensitivity, SplitOrder};
use super::topology::{EdgeId, Input, NodeId, Topology, Transformation};
use crate::rules::Partitioner;

/// How the subtasks of a source share its input.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Sharing {
    /// The source cuts it as finely as it likes.
    #[default]
    Parts,
    /// It is not cut, and each split goes to some subtask.
    WholeSplits,
    /// The first subtask reads all of it.
    OneReader,
}

impl Sharing {
    /// How many of `subtasks` read. They are the first.
    pub fn readers(self, subtasks: usize) -> usize {
        if self == Self::OneReader { 1 } else { subtasks }
    }

    /// For how many subtasks the source may cut its input.
    pub fn parts(self, subtasks: usize) -> usize {
        if self == Self::Parts { subtasks } else { 1 }
    }
}

/// What later operators need of a stream, each with the first operator that does.
#[derive(Debug, Clone, Copy, Default)]
pub struct Demands {
    /// That records keep the order of their input.
    pub order: Option<NodeId>,
    /// That watermarks fall between the same records in every run.
    pub watermarks: Option<NodeId>,
    /// That it says which split each record comes from.
    pub splits: Option<NodeId>,
    /// That it says which of those splits have no unread records, so that they can be idle.
    pub backlogs: Option<NodeId>,
    /// That time waits for it while it is quiet.
    pub patience: Option<NodeId>,
}

impl Demands {
    fn add(&mut self, more: Self) {
        self.order = more.order.or(self.order);
        self.watermarks = more.watermarks.or(self.watermarks);
        self.splits = more.splits.or(self.splits);
        self.backlogs = more.backlogs.or(self.backlogs);
        self.patience = more.patience.or(self.patience);
    }
}

/// What one node has to do.
#[derive(Debug, Clone, Copy, Default)]
pub struct Policy {
    /// What it does by itself. Late records that a side output takes count as accepted.
    pub semantics: Semantics,
    /// What is needed of its output.
    pub demands: Demands,
    /// For a source, how its subtasks share the input.
    pub sharing: Sharing,
    /// Whether only its first subtask gets records.
    pub is_serial: bool,
    /// Whether only the first of its channels brings records. Its time then follows that one alone,
    /// so that it does not depend on how soon the others say that they have nothing.
    pub has_one_writer: bool,
    /// How far the watermarks that leave it may trail the latest record, if bounds say so.
    pub watermark_lag: Option<Duration>,
}

impl Policy {
    /// Whether the splits of its input are those of its output, and are needed there.
    pub fn forwards_splits(&self) -> bool {
        self.demands.splits.is_some() && self.semantics.role == Role::PerRecord
    }

    /// Whether its output is needed by splits, and is one sequence.
    pub fn starts_sequence(&self) -> bool {
        self.demands.splits.is_some()
            && matches!(self.semantics.role, Role::Gathering(_) | Role::Join)
    }
}

/// The [`Policy`] of every node of a job. None depends on the parallelism.
#[derive(Debug, Clone, Default)]
pub struct Policies {
    nodes: Vec<Policy>,
    pinned: HashMap<EdgeId, Demands>,
}

impl Policies {
    /// Analyzes `topology`.
    pub fn new(topology: &Topology) -> Self {
        let policy = |(_, node): (_, &Transformation)| Policy {
            semantics: node.semantics,
            ..Policy::default()
        };
        let mut this =
            Self { nodes: topology.iter().map(policy).collect(), pinned: HashMap::new() };
        this.gather_demands(topology);
        this.meet_demands(topology);
        this
    }

    /// What makes each writer of `edge` keep to one reader, where the plan has it rebalance unasked.
    pub fn pinned(&self, edge: EdgeId) -> Option<Demands> {
        self.pinned.get(&edge).copied()
    }

    fn gather_demands(&mut self, topology: &Topology) {
        for (node, transformation) in topology.iter().rev() {
            for edge in transformation.inputs.iter().flatten() {
                let demands = self.demands_on(node, edge);
                let producer = &mut self.nodes[edge.from.index()];
                producer.demands.add(demands);
                // The late records are the only side output of a window or a join.
                producer.semantics.accepts_late |= edge.side_output.as_deref() == Some("late");
            }
        }
    }

    /// What `node`, and all that follows it, needs of the stream on its in-edge.
    fn demands_on(&self, node: NodeId, edge: &Input) -> Demands {
        let (Policy { semantics, demands, .. }, own) = (self[node], Some(node));
        let gathering = |sensitivity| {
            // Watermarks pass through it, so what later operators need of time does too.
            let watermarks = own
                .filter(|_| semantics.accepts_late || sensitivity == Sensitivity::Watermarks)
                .or(demands.watermarks);
            Demands {
                order: own.filter(|_| sensitivity == Sensitivity::Order).or(watermarks),
                watermarks,
                patience: demands.patience,
                ..Demands::default()
            }
        };
        let demands = match (semantics.role, edge.partitioner) {
            (Role::Gathering(sensitivity), _) => gathering(sensitivity),
            (Role::Join, _) => Demands { patience: own, ..gathering(Sensitivity::Order) },
            (Role::EventTime, _) => {
                let backlogs = own.filter(|_| semantics.detects_idleness).or(demands.backlogs);
                Demands { splits: own, backlogs, ..demands }
            }
            // Whatever is keyed may keep a key's history, even in its own fields or a database.
            (_, Some(Partitioner::Hash | Partitioner::Broadcast)) => {
                Demands { order: own, ..demands }
            }
            _ => demands,
        };
        if gives_up_order(edge) {
            Demands { order: None, watermarks: None, ..demands }
        } else {
            demands
        }
    }

    fn meet_demands(&mut self, topology: &Topology) {
        let mut is_ordered = vec![false; self.nodes.len()];
        for (node, transformation) in topology.iter() {
            let mut policy = self[node];
            policy.watermark_lag = policy.semantics.watermark_lag;
            if let Role::Source { splits, is_ordered: ordered } = policy.semantics.role {
                is_ordered[node.index()] = ordered;
                if !ordered {
                    policy.demands = Demands { order: None, watermarks: None, ..policy.demands };
                }
                policy.sharing = sharing(splits, transformation.timed, policy.demands);
                policy.is_serial = policy.sharing == Sharing::OneReader;
            } else {
                let edges: Vec<_> = transformation.inputs.iter().flatten().collect();
                policy.is_serial = true;
                for (position, &edge) in edges.iter().enumerate() {
                    let (producer, demands) = (self[edge.from], self.demands_on(node, edge));
                    let has_order = is_ordered[edge.from.index()] && !gives_up_order(edge);
                    let is_pinned = has_order
                        && edge.partitioner.is_none()
                        && demands.order.or(demands.splits).is_some();
                    if is_pinned {
                        self.pinned.insert(EdgeId { to: node, position }, demands);
                    }
                    is_ordered[node.index()] |= has_order;
                    policy.is_serial &= producer.is_serial
                        && (is_pinned || edge.partitioner == Some(Partitioner::Forward));
                    if policy.semantics.role != Role::EventTime {
                        policy.watermark_lag = policy.watermark_lag.max(producer.watermark_lag);
                    }
                }
                policy.has_one_writer = matches!(edges[..], [edge] if self[edge.from].is_serial && !gives_up_order(edge));
            }
            policy.is_serial |= transformation.options.parallelism == Some(1);
            self.nodes[node.index()] = policy;
        }
    }
}

impl Index<NodeId> for Policies {
    type Output = Policy;

    fn index(&self, node: NodeId) -> &Policy {
        &self.nodes[node.index()]
    }
}

fn gives_up_order(edge: &Input) -> bool {
    use Partitioner::{Rebalance, Rescale, Shuffle};
    matches!(edge.partitioner, Some(Rebalance | Rescale | Shuffle))
}

/// Event time on a source makes its splits concurrent, so only the order within each counts.
fn sharing(splits: SplitOrder, is_timed: bool, demands: Demands) -> Sharing {
    match splits {
        SplitOrder::Concurrent => Sharing::Parts,
        // One reader could pass a time of which another has yet to find a split.
        SplitOrder::Growing if is_timed || demands.splits.is_some() => Sharing::OneReader,
        _ if demands.watermarks.is_some() => Sharing::OneReader,
        _ if demands.order.is_none() => Sharing::Parts,
        _ if is_timed => Sharing::WholeSplits,
        _ => Sharing::OneReader,
    }
}
