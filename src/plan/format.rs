//! The choices of [`render`](super::render): which stage of a plan is shown, and in which format.

/// The stages of a plan that can be shown.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Graph {
    /// The calls that the job made.
    Transformations,
    /// The StreamGraph: the job's nodes and edges, with every setting decided.
    Stream,
    /// The job's chains: the [`JobGraph`](super::JobGraph).
    #[default]
    Job,
    /// The subtasks of each chain, and the channels between them.
    Execution,
}

/// The ways to write a [`Graph`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Plain text, for people.
    #[default]
    Text,
    /// The graph's serde form. That of the [`JobGraph`](super::JobGraph) has a version and reads
    /// back; the others may change.
    Json,
    /// Flink's own JSON: its execution plan for the first two stages, and its job plan for the
    /// others.
    Flink,
    /// For Graphviz.
    Dot,
    /// A Mermaid flowchart.
    Mermaid,
    /// A page that needs no network, with the StreamGraph, the [`JobGraph`](super::JobGraph) and
    /// their reasons.
    Html,
}
