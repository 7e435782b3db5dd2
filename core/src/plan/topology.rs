//! The first stage of planning: a job's transformations, as they were described.

use std::collections::BTreeMap;
use std::ops::{Add, Index, IndexMut};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::semantics::Semantics;
use crate::rules::{ChainingStrategy, Fact, Hints, Partitioner};
use crate::schema::StateSpec;

/// A job's transformations, in the order of their creation.
#[derive(Debug, Clone, Serialize)]
pub struct Topology {
    /// The job's name.
    pub name: String,
    /// The files that operators can open by name.
    pub user_files: BTreeMap<String, PathBuf>,
    transformations: Vec<Transformation>,
}

impl Topology {
    /// A job with nothing in it.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), user_files: BTreeMap::new(), transformations: Vec::new() }
    }

    /// Adds a transformation, whose inputs must have been added before.
    pub fn add(&mut self, transformation: Transformation) -> NodeId {
        self.transformations.push(transformation);
        NodeId(self.transformations.len() - 1)
    }

    /// The transformations, oldest first.
    pub fn iter(
        &self,
    ) -> impl ExactSizeIterator<Item = (NodeId, &Transformation)> + DoubleEndedIterator {
        self.transformations.iter().enumerate().map(|(index, each)| (NodeId(index), each))
    }
}

#[doc(hidden)]
impl Index<NodeId> for Topology {
    type Output = Transformation;

    fn index(&self, node: NodeId) -> &Transformation {
        &self.transformations[node.0]
    }
}

#[doc(hidden)]
impl IndexMut<NodeId> for Topology {
    fn index_mut(&mut self, node: NodeId) -> &mut Transformation {
        &mut self.transformations[node.0]
    }
}

/// A node's index in the order of creation. It is the same in every stage of planning.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct NodeId(pub(crate) usize);

impl NodeId {
    /// The number of nodes created before this one.
    pub fn index(self) -> usize {
        self.0
    }
}

/// An edge, identified by its target and its index among all of that target's in-edges.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct EdgeId {
    /// The node that the edge leads to.
    pub to: NodeId,
    /// Its index among that node's in-edges.
    pub position: usize,
}

/// One source, operator or sink.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Transformation {
    /// Whether it is a source, an operator or a sink.
    pub kind: NodeKind,
    /// Its name, which need not be unique.
    pub name: String,
    /// The options that were set on it.
    pub options: Options,
    /// The edges into each of its inputs. Several edges into one input are a union.
    pub inputs: Vec<Vec<Input>>,
    /// False for a node that only one subtask can run.
    pub parallel: bool,
    /// What it stores under its operator id.
    pub states: Vec<StateSpec>,
    /// Whether all the records that it emits have timestamps.
    pub timed: bool,
    /// What it does to the order and the time of its records.
    #[serde(skip)]
    pub semantics: Semantics,
    /// The call that created it.
    pub location: Option<Location>,
}

impl Transformation {
    /// A stateless node with no inputs and no options.
    pub fn new(kind: NodeKind, name: impl Into<String>) -> Self {
        Self {
            kind,
            name: name.into(),
            options: Options::default(),
            inputs: Vec::new(),
            parallel: true,
            states: Vec::new(),
            timed: false,
            semantics: Semantics::default(),
            location: None,
        }
    }

    /// The name as Flink shows it, with `Source: ` or `Sink: ` in front.
    pub fn label(&self) -> String {
        match self.kind {
            NodeKind::Source => format!("Source: {}", self.name),
            NodeKind::Operator => self.name.clone(),
            NodeKind::Sink => format!("Sink: {}", self.name),
        }
    }

    /// Whether batch mode sorts its keyed inputs.
    pub(super) fn is_keyed(&self) -> bool {
        self.kind == NodeKind::Operator && self.inputs.iter().flatten().any(|edge| edge.is_keyed)
    }

    pub(super) fn hints(&self) -> Hints<'_> {
        let options = &self.options;
        Hints {
            name: &self.name,
            source: Fact::Is(self.kind == NodeKind::Source),
            parallel: self.parallel,
            uid: options.uid.as_deref().into(),
            uid_hash: options.uid_hash.as_deref().into(),
            chain: options.chain.into(),
            must_chain: options.must_chain,
            parallelism: options.parallelism.into(),
            max_parallelism: options.max_parallelism.into(),
            slot_sharing_group: options.slot_sharing_group.as_deref().into(),
        }
    }
}

/// The kinds of node.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NodeKind {
    /// It has no input.
    Source,
    /// It has inputs and an output.
    Operator,
    /// It has one input and no output.
    Sink,
}

/// The options set on one node, by its attribute or where it is used.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Options {
    /// The name that its operator id is hashed from, with the prefix of its scope.
    pub uid: Option<String>,
    /// An earlier operator id whose state it claims.
    pub uid_hash: Option<String>,
    /// Its chaining strategy.
    pub chain: Option<ChainingStrategy>,
    /// Whether it has to be fused to its input.
    pub must_chain: bool,
    /// Its number of subtasks.
    pub parallelism: Option<usize>,
    /// Its number of key groups.
    pub max_parallelism: Option<usize>,
    /// The group whose slots it shares.
    pub slot_sharing_group: Option<String>,
    /// What each of its subtasks needs.
    pub resources: Resources,
}

impl From<&Hints<'_>> for Options {
    fn from(hints: &Hints<'_>) -> Self {
        Self {
            uid: hints.uid.value().map(str::to_owned),
            uid_hash: hints.uid_hash.value().map(str::to_owned),
            chain: hints.chain.value(),
            must_chain: hints.must_chain,
            parallelism: hints.parallelism.value(),
            max_parallelism: hints.max_parallelism.value(),
            slot_sharing_group: hints.slot_sharing_group.value().map(str::to_owned),
            resources: Resources::default(),
        }
    }
}

/// The CPU and memory declared for one subtask. Zero means undeclared.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Resources {
    /// Thousandths of a core.
    pub cpu_millis: u64,
    /// Mebibytes.
    pub memory_mib: u64,
}

impl Add for Resources {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            cpu_millis: self.cpu_millis.saturating_add(other.cpu_millis),
            memory_mib: self.memory_mib.saturating_add(other.memory_mib),
        }
    }
}

/// One edge into a transformation.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Input {
    /// The node that it reads.
    pub from: NodeId,
    /// The side output that it reads, in place of the main one.
    pub side_output: Option<String>,
    /// The partitioner that was asked for.
    pub partitioner: Option<Partitioner>,
    /// The call that asked for it.
    pub partitioned_at: Option<Location>,
    /// Whether its reader takes it as a keyed stream, rather than as one that is merely partitioned by key.
    pub is_keyed: bool,
    /// Whether its records are still where a `key_by` has sent them, and in the order of time, as after `sort_by_time`.
    #[serde(skip)]
    pub keeps_key: bool,
    /// Tells the functions of hash and custom partitioners apart.
    #[serde(skip)]
    pub key_function: Option<usize>,
    /// The kind of exchange that was asked for.
    pub exchange: Option<Exchange>,
    /// Whether the reader ignores this edge's watermarks, as after `ignore_time`.
    pub ignores_time: bool,
    /// The indirect calls that it takes if it is fused.
    pub indirections: Vec<Indirection>,
}

impl Input {
    /// A plain edge from the main output of `from`.
    pub fn new(from: NodeId) -> Self {
        Self {
            from,
            side_output: None,
            partitioner: None,
            partitioned_at: None,
            is_keyed: false,
            keeps_key: false,
            key_function: None,
            exchange: None,
            ignores_time: false,
            indirections: Vec::new(),
        }
    }
}

/// Flink's kinds of exchange. A mode has only one, so they matter only to whether a plan is Flink's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Exchange {
    /// Batch mode refuses it.
    Pipelined,
    /// In batch mode it cuts its edge.
    Batch,
}

/// A call that erased a stream's type, and so costs one indirect call per chunk.
#[derive(Debug, Clone, Copy, Serialize)]
#[non_exhaustive]
pub struct Indirection {
    /// The stream method.
    pub method: &'static str,
    /// Where it was called.
    pub location: Location,
}

/// A place in the job's source code.
#[derive(Debug, Clone, Copy, PartialEq, Eq, derive_more::Display)]
pub struct Location(&'static std::panic::Location<'static>);

impl Location {
    /// The place that called the current `#[track_caller]` function.
    #[track_caller]
    pub(crate) fn caller() -> Self {
        Self(std::panic::Location::caller())
    }
}

impl Serialize for Location {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
