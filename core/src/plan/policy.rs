//! Decides how records have to be read and routed so that results do not depend on the parallelism.
//!
//! Flink's plan fixes the subtasks and their channels, and this analysis changes neither: it
//! decides which of them carry records. A first pass takes the [`Demands`] of operators, such as
//! input order, upstream to the sources. A second pass decides how each source is read, and takes
//! the consequences downstream.

use std::collections::HashMap;
use std::ops::Index;
use std::time::Duration;

use super::semantics::{Role, Semantics, Sensitivity, SplitOrder};
use super::settings::Mode;
use super::topology::{EdgeId, Input, NodeId, Topology, Transformation};
use crate::rules::Partitioner;

/// How the subtasks of a source share its input.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Sharing {
    /// The source may cut its input into parts for all subtasks, as with byte ranges of a file.
    #[default]
    Parts,
    /// Splits are not cut further, and each goes whole to one subtask.
    WholeSplits,
    /// The first subtask reads all of it.
    OneReader,
    /// Each subtask reads one stretch of the input, and the first has the first. A blocking data set is read a writer
    /// at a time, so batch mode keeps the order that way.
    Stretches,
}

impl Sharing {
    /// How many of `subtasks` read anything. They are those with the lowest indexes.
    pub fn readers(self, subtasks: usize) -> usize {
        if self == Self::OneReader { 1 } else { subtasks }
    }
}

/// How a source is asked to cut its input.
#[derive(Debug, Clone, Copy)]
pub struct Parts {
    /// For how many subtasks.
    pub subtasks: usize,
    /// Whether they are to go through it side by side: see [`Source::stripes`](crate::connector::Source::stripes).
    pub in_stripes: bool,
}

/// What downstream operators need of a stream. Each field that is set names an operator that needs
/// it, for `explain` to show.
#[derive(Debug, Clone, Copy, Default)]
pub struct Demands {
    /// Records have to keep the order of the job's input.
    pub order: Option<NodeId>,
    /// That order is needed before any exchange by key, which could put the stretches of batch mode together again.
    pub unkeyed_order: Option<NodeId>,
    /// Watermarks have to fall between the same records in every run.
    pub watermarks: Option<NodeId>,
    /// The stream has to say which split each record comes from, for watermarks by split.
    pub splits: Option<NodeId>,
    /// The stream has to say which splits have no unread records, since only those may become idle.
    pub backlogs: Option<NodeId>,
    /// The stream must hold event time back while it is quiet, so that the other inputs of a join, or
    /// of an operator with event-time timers, do not leave its next records behind.
    pub holds_time: Option<NodeId>,
    /// The stream should keep in step with the others that reach this operator, whose state would hold its lead.
    pub alignment: Option<NodeId>,
}

impl Demands {
    fn without_order(self) -> Self {
        Self { order: None, unkeyed_order: None, watermarks: None, ..self }
    }

    fn add(&mut self, more: Self) {
        self.order = more.order.or(self.order);
        self.unkeyed_order = more.unkeyed_order.or(self.unkeyed_order);
        self.watermarks = more.watermarks.or(self.watermarks);
        self.splits = more.splits.or(self.splits);
        self.backlogs = more.backlogs.or(self.backlogs);
        self.holds_time = more.holds_time.or(self.holds_time);
        self.alignment = more.alignment.or(self.alignment);
    }
}

/// What one node has to do.
#[derive(Debug, Clone, Copy, Default)]
#[allow(clippy::struct_excessive_bools, reason = "they are independent")]
pub struct Policy {
    /// The node's own semantics. Its late records count as accepted if their side output is read.
    pub semantics: Semantics,
    /// What downstream operators need of the node's output.
    pub demands: Demands,
    /// For a source, how its subtasks share the input.
    pub sharing: Sharing,
    /// Whether only its first subtask gets records.
    pub is_serial: bool,
    /// Whether only the node's first input channel brings records. Its watermark then follows that
    /// channel alone, so that it does not depend on how soon the others report that they are empty.
    pub has_one_writer: bool,
    /// How far the node's output watermarks may trail its latest record, if they come from
    /// `Watermarks::bounded`.
    pub watermark_lag: Option<Duration>,
    /// Whether its records come from sequences that go on side by side, as the partitions of a topic do.
    pub is_concurrent: bool,
    /// Whether it is one of a sort and an operator with timers straight after that. Each timer then fires between the
    /// records that are before and after it in time.
    pub orders_timers: bool,
}

impl Policy {
    /// For a source with so many `subtasks`.
    pub fn parts(&self, subtasks: usize) -> Parts {
        let in_stripes = self.demands.alignment.is_some();
        match self.sharing {
            Sharing::Parts => Parts { subtasks, in_stripes },
            Sharing::WholeSplits | Sharing::OneReader => Parts { subtasks: 1, in_stripes },
            // Short splits make the stretches even, and tell how far even a lone subtask has come.
            Sharing::Stretches => Parts { subtasks: subtasks.max(2), in_stripes: true },
        }
    }

    /// Whether the node has to pass on which split each record comes from.
    pub fn forwards_splits(&self) -> bool {
        self.demands.splits.is_some() && self.semantics.role == Role::PerRecord
    }

    /// Whether downstream operators need splits, but the node merges those of its input. The output
    /// of each subtask then counts as one split.
    pub fn starts_sequence(&self) -> bool {
        self.demands.splits.is_some() && matches!(self.semantics.role, Role::Buffering(_))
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
    pub fn new(topology: &Topology, mode: Mode) -> Self {
        let policy = |(_, node): (_, &Transformation)| Policy {
            semantics: node.semantics,
            ..Policy::default()
        };
        let mut this =
            Self { nodes: topology.iter().map(policy).collect(), pinned: HashMap::new() };
        this.gather_demands(topology);
        this.meet_demands(topology, mode);
        this
    }

    /// The demands that pin `edge`, if any do. Where Flink's plan would rebalance although the job
    /// did not ask for that, each writer of a pinned edge sends to one reader only, which keeps the
    /// order.
    pub fn pinned(&self, edge: EdgeId) -> Option<Demands> {
        self.pinned.get(&edge).copied()
    }

    /// The first pass, from the sinks to the sources.
    fn gather_demands(&mut self, topology: &Topology) {
        for (node, transformation) in topology.iter().rev() {
            for edge in transformation.inputs.iter().flatten() {
                let demands = self.demands_on(topology, node, edge);
                let producer = &mut self.nodes[edge.from.index()];
                producer.demands.add(demands);
                // The late records are the only side output of a window or a join.
                producer.semantics.splits_late |= edge.side_output.as_deref() == Some("late");
                producer.semantics.accepts_late |= producer.semantics.splits_late;
            }
        }
    }

    /// What `node`, and all that follows it, needs of the stream on its in-edge.
    fn demands_on(&self, topology: &Topology, node: NodeId, edge: &Input) -> Demands {
        let (Policy { semantics, demands, .. }, own) = (self[node], Some(node));
        let demands = match (semantics.role, edge.partitioner) {
            (Role::Buffering(sensitivity), partitioner) => {
                // Watermarks pass through a window, so downstream demands on them do too.
                let watermarks = own
                    .filter(|_| semantics.accepts_late || sensitivity == Sensitivity::Watermarks)
                    .or(demands.watermarks);
                // A broadcast, such as of rules, may well stay quiet for good.
                let is_matched =
                    topology[node].inputs.len() > 1 && partitioner != Some(Partitioner::Broadcast);
                Demands {
                    order: own.filter(|_| sensitivity == Sensitivity::Order).or(watermarks),
                    watermarks,
                    holds_time: own.filter(|_| is_matched).or(demands.holds_time),
                    alignment: demands.alignment.or(own.filter(|_| semantics.waits_for_event_time)),
                    ..Demands::default()
                }
            }
            (Role::EventTime, _) => {
                let backlogs = own.filter(|_| semantics.detects_idleness).or(demands.backlogs);
                Demands { splits: own, backlogs, ..demands }
            }
            // An operator after `key_by` or `broadcast` may depend on order even without declared
            // state: it can keep a history in its own fields or in a database.
            (_, Some(Partitioner::Hash | Partitioner::Broadcast)) => {
                Demands { order: own, unkeyed_order: None, ..demands }
            }
            _ if semantics.depends_on_order => {
                Demands { order: own, unkeyed_order: own, ..demands }
            }
            _ => demands,
        };
        let demands =
            Demands { alignment: demands.alignment.filter(|_| !edge.ignores_time), ..demands };
        if gives_up_order(edge) { demands.without_order() } else { demands }
    }

    /// The second pass, from the sources to the sinks.
    fn meet_demands(&mut self, topology: &Topology, mode: Mode) {
        let mut is_ordered = vec![false; self.nodes.len()];
        for (node, transformation) in topology.iter() {
            let mut policy = self[node];
            policy.watermark_lag = policy.semantics.watermark_lag;
            if let Role::Source { splits, is_ordered: ordered } = policy.semantics.role {
                is_ordered[node.index()] = ordered;
                if !ordered {
                    policy.demands = policy.demands.without_order();
                }
                if mode == Mode::Batch || !transformation.timed && policy.demands.splits.is_none() {
                    policy.demands.alignment = None;
                }
                policy.is_concurrent = splits == SplitOrder::Concurrent;
                policy.sharing = match mode {
                    Mode::Batch if !policy.is_concurrent => match policy.demands.unkeyed_order {
                        Some(_) => Sharing::OneReader,
                        None => Sharing::Stretches,
                    },
                    _ => sharing(splits, transformation.timed, policy.demands),
                };
                policy.is_serial = policy.sharing == Sharing::OneReader;
            } else {
                let edges: Vec<_> = transformation.inputs.iter().flatten().collect();
                policy.is_serial = true;
                for (position, &edge) in edges.iter().enumerate() {
                    let (producer, demands) =
                        (self[edge.from], self.demands_on(topology, node, edge));
                    let has_order = is_ordered[edge.from.index()] && !gives_up_order(edge);
                    let is_pinned = has_order
                        && edge.partitioner.is_none()
                        && demands.order.or(demands.splits).is_some();
                    if is_pinned {
                        self.pinned.insert(EdgeId { to: node, position }, demands);
                    }
                    is_ordered[node.index()] |= has_order;
                    policy.is_concurrent |= producer.is_concurrent || edges.len() > 1;
                    policy.is_serial &= producer.is_serial
                        && (is_pinned || edge.partitioner == Some(Partitioner::Forward));
                    if policy.semantics.role != Role::EventTime {
                        policy.watermark_lag = policy.watermark_lag.max(producer.watermark_lag);
                    }
                }
                if let [edge @ Input { keeps_key: true, .. }] = edges[..]
                    && policy.semantics.has_timers
                {
                    (policy.orders_timers, self.nodes[edge.from.index()].orders_timers) =
                        (true, true);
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

/// Whether the job asked for a partitioner that interleaves records, and so accepts any order.
fn gives_up_order(edge: &Input) -> bool {
    use Partitioner::{Rebalance, Rescale, Shuffle};
    matches!(edge.partitioner, Some(Rebalance | Rescale | Shuffle))
}

/// How a source has to be read to meet `demands`. A source that `is_timed` has a watermark for each
/// split, so only the order within a split counts.
fn sharing(splits: SplitOrder, is_timed: bool, demands: Demands) -> Sharing {
    match splits {
        SplitOrder::Concurrent => Sharing::Parts,
        // With several readers, one could move the watermark past the records of a split that
        // another has not found yet.
        SplitOrder::Growing if is_timed || demands.splits.is_some() => Sharing::OneReader,
        _ if demands.watermarks.is_some() => Sharing::OneReader,
        _ if demands.order.is_none() => Sharing::Parts,
        _ if is_timed => Sharing::WholeSplits,
        _ => Sharing::OneReader,
    }
}
