//! The third stage of planning: operator ids, bit for bit as Flink generates them.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::Index;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::stream_graph::StreamGraph;
use super::topology::{NodeId, NodeKind};
use crate::ParseError;

/// The name under which an operator's state is stored. It is written as 32 hex digits.
#[derive(
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    derive_more::Display,
    derive_more::Debug,
)]
#[serde(into = "String", try_from = "String")]
#[display("{:032x}", u128::from_be_bytes(*_0))]
#[debug("{self}")]
pub struct OperatorId([u8; 16]);

impl OperatorId {
    /// The id of an operator with this `uid`, wherever it stands in a job.
    ///
    /// ```
    /// # use chainfuse::plan::OperatorId;
    /// assert_eq!(OperatorId::of_uid("hello").to_string(), "029bbd41b3a7d8cb191dae486a901e5b");
    /// ```
    pub fn of_uid(uid: &str) -> Self {
        Self::murmur(uid.as_bytes())
    }

    fn murmur(bytes: &[u8]) -> Self {
        Self(murmur3::murmur3_x64_128_of_slice(bytes, 0).to_le_bytes())
    }
}

/// The id of every node of a [`StreamGraph`].
#[derive(Debug, Clone)]
pub struct OperatorIds(HashMap<NodeId, OperatorId>);

impl OperatorIds {
    /// Walks `graph` breadth first from its sources, as Flink's `StreamGraphHasherV2` does. A node
    /// without a uid is hashed from its index in that walk, its number of chained outputs and the
    /// ids of its inputs, so its id changes when the job around it does.
    pub fn new(graph: &StreamGraph) -> Self {
        let mut ids = Self(HashMap::new());
        let sources = graph.nodes().filter(|node| node.transformation.kind == NodeKind::Source);
        let mut queue: VecDeque<_> = sources.map(|source| source.node).collect();
        let mut queued: HashSet<_> = queue.iter().copied().collect();
        // A generated id has to wait for the ids of all inputs. Counting them saves scanning a wide
        // fan-in each time its node comes up too early.
        let mut inputs_without_id: HashMap<NodeId, usize> = HashMap::new();
        for edge in graph.edges() {
            *inputs_without_id.entry(edge.to()).or_default() += 1;
        }

        while let Some(node) = queue.pop_front() {
            let id = match &graph.node(node).transformation.options.uid {
                Some(uid) => OperatorId::of_uid(uid),
                None if inputs_without_id.get(&node).is_some_and(|&count| count > 0) => {
                    queued.remove(&node);
                    continue;
                }
                None => ids.generate(graph, node),
            };
            ids.0.insert(node, id);
            for edge in graph.out_edges(node) {
                inputs_without_id.entry(edge.to()).and_modify(|count| *count -= 1);
                if queued.insert(edge.to()) {
                    queue.push_back(edge.to());
                }
            }
        }
        ids
    }

    fn generate(&self, graph: &StreamGraph, node: NodeId) -> OperatorId {
        let links = graph.out_edges(node).into_iter().filter(|edge| graph.is_link(edge)).count();
        let index_as_java_int = &self.0.len().to_le_bytes()[..4];
        let mut id = OperatorId::murmur(&index_as_java_int.repeat(links + 1));
        for edge in graph.in_edges(node) {
            for (byte, upstream) in id.0.iter_mut().zip(self[edge.from()].0) {
                *byte = byte.wrapping_mul(37) ^ upstream;
            }
        }
        id
    }
}

#[doc(hidden)]
impl Index<NodeId> for OperatorIds {
    type Output = OperatorId;

    fn index(&self, node: NodeId) -> &OperatorId {
        &self.0[&node]
    }
}

impl FromStr for OperatorId {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        match u128::from_str_radix(text, 16) {
            Ok(bits) if text.len() == 32 && !text.starts_with('+') => Ok(Self(bits.to_be_bytes())),
            _ => Err(ParseError(format!("an operator id is 32 hex digits, not {text:?}"))),
        }
    }
}

impl TryFrom<String> for OperatorId {
    type Error = ParseError;

    fn try_from(text: String) -> Result<Self, ParseError> {
        text.parse()
    }
}

impl From<OperatorId> for String {
    fn from(id: OperatorId) -> Self {
        id.to_string()
    }
}
