//! The fourth stage of planning: chains as vertices. This is the plan that is stored and run.

use std::collections::{BTreeMap, HashMap};
use std::ops::Not;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::ids::OperatorId;
use super::settings::Mode;
use super::topology::{EdgeId, NodeId, NodeKind, Resources};
use crate::rules::{MAX_KEY_GROUPS, Partitioner};
use crate::schema::StateSpec;

/// A job's chains and the data sets between them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct JobGraph {
    /// The version of this format. It comes first, so that it is checked first.
    #[doc(hidden)]
    pub format_version: FormatVersion,
    /// The job's name.
    pub name: String,
    /// Flink's job type.
    #[doc(hidden)]
    pub job_type: JobType,
    /// When its tasks start.
    #[doc(hidden)]
    pub schedule_mode: ScheduleMode,
    /// The chains, in the order in which their heads were created. Producers come first.
    pub vertices: Vec<JobVertex>,
    /// The groups whose vertices share slots, by name.
    pub slot_sharing_groups: Vec<SlotSharingGroup>,
    /// The files that operators can open by name.
    pub user_files: BTreeMap<String, PathBuf>,
}

impl JobGraph {
    /// The number of slots that a cluster needs for the job.
    pub fn slots(&self) -> usize {
        self.slot_sharing_groups.iter().fold(0, |sum, group| sum.saturating_add(group.slots))
    }

    /// How it runs.
    pub fn mode(&self) -> Mode {
        match self.job_type {
            JobType::Streaming => Mode::Streaming,
            JobType::Batch => Mode::Batch,
        }
    }

    /// The stage of each vertex, from 1. In batch mode that is one more than the last of those that it reads, and in
    /// streaming mode there is only one.
    pub fn stages(&self) -> Vec<usize> {
        let mut by_id = HashMap::new();
        let stage = |vertex: &JobVertex| {
            let awaited = vertex.inputs.iter().filter(|_| self.mode() == Mode::Batch);
            let stage = 1 + awaited.filter_map(|edge| by_id.get(&edge.from)).max().unwrap_or(&0);
            by_id.insert(vertex.id, stage);
            stage
        };
        self.vertices.iter().map(stage).collect()
    }

    /// Every operator, chained sources included, with its vertex.
    pub fn operators(&self) -> impl Iterator<Item = (&JobVertex, &OperatorConfig)> {
        self.vertices.iter().flat_map(|vertex| vertex.members().map(move |each| (vertex, each)))
    }
}

/// The version of the stored [`JobGraph`]. Reading a newer one fails.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "u32")]
pub struct FormatVersion(u32);

impl FormatVersion {
    /// The version that this build writes.
    pub const CURRENT: Self = Self(1);
}

/// A stored plan has a format version that this build does not read.
#[derive(Debug, thiserror::Error)]
#[error("the plan has format version {0}, and this build reads version {v}", v = FormatVersion::CURRENT.0)]
pub struct UnknownVersion(u32);

impl TryFrom<u32> for FormatVersion {
    type Error = UnknownVersion;

    fn try_from(version: u32) -> Result<Self, UnknownVersion> {
        if version == Self::CURRENT.0 { Ok(Self::CURRENT) } else { Err(UnknownVersion(version)) }
    }
}

/// Flink's job types.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[non_exhaustive]
pub enum JobType {
    /// Records flow through all vertices at once.
    Streaming,
    /// Every exchange blocks.
    Batch,
}

/// When a job's tasks start.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[non_exhaustive]
pub enum ScheduleMode {
    /// All together, before the first record.
    Eager,
    /// Each once all its inputs are complete.
    LazyFromSources,
}

/// One chain. Each of its subtasks is one task.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct JobVertex {
    /// The id of its head.
    pub id: OperatorId,
    /// The labels of its operators, joined as Flink joins them.
    pub name: String,
    /// Its number of subtasks.
    pub parallelism: usize,
    /// The maximum parallelism of its head, if one was set.
    pub max_parallelism: Option<usize>,
    /// The group whose slots it shares.
    pub slot_sharing_group: String,
    /// Whether its keyed inputs come a key at a time, in the order of time.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub sorted: bool,
    /// The sum of what its operators declare.
    pub resources: Resources,
    /// Its operators, a tree that is listed in post-order, so the head is last.
    pub operators: Vec<OperatorConfig>,
    /// The sources that run in its task under HEAD_WITH_SOURCES, in the order of the head's inputs.
    pub chained_sources: Vec<OperatorConfig>,
    /// Its physical in-edges, in the order in which Flink numbers its input gates.
    pub inputs: Vec<JobEdge>,
    /// One data set for each edge that leaves the chain.
    pub data_sets: Vec<IntermediateDataSet>,
}

impl JobVertex {
    /// Its chained sources, then its operators from the head down.
    pub fn members(&self) -> impl Iterator<Item = &OperatorConfig> {
        let mut operators: Vec<_> = self.operators.iter().collect();
        operators.sort_by_key(|operator| operator.node);
        self.chained_sources.iter().chain(operators)
    }

    /// The number of groups that its keys fall into: its maximum parallelism, or Flink's default.
    pub fn key_groups(&self) -> usize {
        let parallelism = self.parallelism.min(MAX_KEY_GROUPS);
        let default = (parallelism + parallelism / 2).next_power_of_two();
        self.max_parallelism.unwrap_or(default.clamp(128, MAX_KEY_GROUPS))
    }
}

/// One operator within its chain.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OperatorConfig {
    /// Its node in the earlier stages.
    pub node: NodeId,
    /// Whether it is a source, an operator or a sink.
    pub kind: NodeKind,
    /// Its name.
    pub name: String,
    /// The id that its state is stored under.
    pub id: OperatorId,
    /// The uid that `id` is the hash of. Without one, `id` is generated from the job's structure.
    pub uid: Option<String>,
    /// Its `uid_hash`. It is `None` for a chained source, because Flink drops it there too.
    pub user_id: Option<OperatorId>,
    /// Its states.
    #[doc(hidden)]
    pub states: Vec<StateSpec>,
    /// Its depth in the chain: 0 for a chained source, 1 for the head, 2 for what the head feeds.
    pub chain_index: usize,
    /// Its out-edges within the chain.
    pub chained_outputs: Vec<OperatorOutput>,
    /// Its out-edges to other vertices.
    pub non_chained_outputs: Vec<OperatorOutput>,
}

/// An edge, seen from the operator that it leaves.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OperatorOutput {
    /// The edge.
    pub edge: EdgeId,
    /// The index of the consumer's input that it feeds.
    pub input: usize,
    /// The side output that it carries, in place of the main one.
    pub side_output: Option<String>,
}

/// What one operator sends over one cut edge.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct IntermediateDataSet {
    /// The operator that writes it.
    pub producer: NodeId,
    /// How it is buffered.
    #[doc(hidden)]
    pub result_type: ResultType,
    /// Its reader.
    pub consumer: JobEdge,
    /// The first edge of the same producer whose records are dealt out alike, if Flink has both read one data set.
    /// A streaming job never shares one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shared_with: Option<EdgeId>,
}

/// How a data set is buffered.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[non_exhaustive]
pub enum ResultType {
    /// Read while it is written, through a bounded number of buffers.
    PipelinedBounded,
    /// Written whole before it is read.
    Blocking,
}

/// A cut edge, between two vertices.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct JobEdge {
    /// The stream edge that it carries.
    pub edge: EdgeId,
    /// The vertex that writes.
    pub from: OperatorId,
    /// The vertex that reads.
    pub to: OperatorId,
    /// The index of the input that it feeds, in the head of the reading vertex.
    pub input: usize,
    /// Which subtasks are connected.
    pub pattern: DistributionPattern,
    /// How a writer picks the channel for each record.
    pub partitioner: Partitioner,
}

/// Which subtasks of two vertices have a channel between them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum DistributionPattern {
    /// Each subtask of the vertex with the higher parallelism is connected to one of the other.
    Pointwise,
    /// Every writer is connected to every reader.
    AllToAll,
}

/// Vertices that may run one subtask each in the same slot.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SlotSharingGroup {
    /// Its name.
    pub name: String,
    /// The highest parallelism among its vertices.
    pub slots: usize,
    /// The sum of what its vertices declare, which is what its fullest slot needs.
    pub resources: Resources,
}
