//! The last stage of planning: subtasks, and the channels between them.

use std::collections::HashMap;

use serde::Serialize;

use super::job_graph::{DistributionPattern, JobEdge, JobGraph};
use crate::Error;

/// The most subtasks and channels, together, that an [`ExecutionGraph`] may have.
const SIZE_LIMIT: usize = 2_000_000;

/// A job's subtasks and the channels between them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ExecutionGraph {
    /// The subtasks of each vertex in turn.
    pub subtasks: Vec<ExecutionVertex>,
    /// The channels of each edge in turn. Those of one writer are in the order of their readers.
    pub channels: Vec<Channel>,
}

/// One parallel instance of a chain.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ExecutionVertex {
    /// The index of its chain in [`JobGraph::vertices`].
    pub vertex: usize,
    /// Its index among the subtasks of that vertex.
    pub index: usize,
}

/// An ordered connection from one subtask to another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Channel {
    /// The index of the writer in [`ExecutionGraph::subtasks`].
    pub from: usize,
    /// The index of the reader in [`ExecutionGraph::subtasks`].
    pub to: usize,
    /// The edge that it belongs to.
    pub edge: JobEdge,
}

impl JobGraph {
    /// Expands each vertex to its subtasks and each edge to its channels.
    ///
    /// A job with more than two million of them together is refused.
    #[doc(hidden)]
    pub fn expand(&self) -> Result<ExecutionGraph, Error> {
        let mut graph = ExecutionGraph { subtasks: Vec::new(), channels: Vec::new() };
        let mut size: usize = 0;
        let mut reserve = |count: usize| {
            size = size.saturating_add(count);
            (size <= SIZE_LIMIT).then_some(()).ok_or_else(|| {
                Error::setup(format!(
                    "the job `{}` has more than {SIZE_LIMIT} subtasks and channels; \
                     lower its parallelism",
                    self.name
                ))
            })
        };

        let mut spans = HashMap::new();
        for (vertex, chain) in self.vertices.iter().enumerate() {
            reserve(chain.parallelism)?;
            spans.insert(chain.id, (graph.subtasks.len(), chain.parallelism));
            let subtasks = (0..chain.parallelism).map(|index| ExecutionVertex { vertex, index });
            graph.subtasks.extend(subtasks);
        }
        for &edge in self.vertices.iter().flat_map(|vertex| &vertex.inputs) {
            let span = |id| {
                let unknown = || Error::setup(format!("the plan has an edge of no vertex: {id}"));
                spans.get(&id).copied().ok_or_else(unknown)
            };
            let ((first_writer, writers), (first_reader, readers)) =
                (span(edge.from)?, span(edge.to)?);
            for reader in 0..readers {
                let partners = match edge.pattern {
                    DistributionPattern::AllToAll => 0..writers,
                    DistributionPattern::Pointwise => pointwise_writers(reader, readers, writers),
                };
                reserve(partners.len())?;
                let to = first_reader + reader;
                let channel = |writer| Channel { from: first_writer + writer, to, edge };
                graph.channels.extend(partners.map(channel));
            }
        }
        Ok(graph)
    }
}

/// Flink's pointwise wiring: both sides are cut into equal, contiguous shares.
fn pointwise_writers(reader: usize, readers: usize, writers: usize) -> std::ops::Range<usize> {
    let first = reader * writers / readers;
    let end = (reader + 1) * writers / readers;
    first..end.max(first + 1).min(writers)
}
