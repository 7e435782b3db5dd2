//! A job's plan, in Flink's stages and with Flink's results, and ways to show it.
//!
//! ```text
//! transformations -> StreamGraph -> operator ids -> JobGraph -> ExecutionGraph
//! ```
//!
//! [`render`] shows each stage. The [`JobGraph`], which is what runs, can also be read as data.
//!
//! ```
//! # use chainfuse::prelude::*;
//! use chainfuse::plan::{Format, Graph, explain, render};
//!
//! let job = Job::build("squares", |env| {
//!     env.source(iter(0..10_u64)).map(|n| n * n).name("square").sink(print());
//! })?;
//! let plan = job.plan(&Config::new().parallelism(4))?;
//! let chains: Vec<_> = plan.job_graph.vertices.iter().map(|vertex| &vertex.name).collect();
//! assert_eq!(chains, ["Source: iter", "square -> Sink: print"]);
//! assert!(explain(&plan).contains("their parallelism differs: 1 and 4"));
//! assert!(render(&plan, Graph::Job, Format::Dot)?.starts_with("digraph"));
//! # Ok::<(), chainfuse::Error>(())
//! ```

mod diagram;
mod dot;
mod explain;
mod flink;
mod mermaid;
mod order;
pub(crate) mod page;
mod text;

pub use chainfuse_core::plan::{
    DistributionPattern, EdgeId, IntermediateDataSet, JobEdge, JobGraph, JobVertex, NodeId,
    NodeKind, OperatorConfig, OperatorId, OperatorOutput, Partitioner, Plan, Resources, Rule,
    SlotSharingGroup,
};
pub use explain::explain;
pub(crate) use explain::notes_on_edge;
use serde::Serialize;

use crate::Error;
use diagram::Diagram;
pub(crate) use diagram::edge_label;

/// The stages of a plan that can be shown.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Graph {
    /// The calls that the job made.
    Transformations,
    /// Its nodes and edges, with every setting decided.
    Stream,
    /// Its chains: the [`JobGraph`].
    #[default]
    Job,
    /// Their subtasks, and the channels between those.
    Execution,
}

/// The ways to write a [`Graph`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// For reading.
    #[default]
    Text,
    /// Its serde form. That of the [`JobGraph`] has a version and reads back; the others may change.
    Json,
    /// Flink's own JSON: its execution plan for the first two stages, and its job plan for the others.
    Flink,
    /// For Graphviz.
    Dot,
    /// A Mermaid flowchart.
    Mermaid,
    /// A page that needs no network, with the StreamGraph, the [`JobGraph`] and their reasons.
    Html,
}

/// Writes one stage of `plan`. Names stay text in every format.
pub fn render(plan: &Plan, graph: Graph, format: Format) -> Result<String, Error> {
    match (format, graph) {
        (Format::Text, _) => text::write(plan, graph),
        (Format::Json, Graph::Transformations) => json(&plan.topology),
        (Format::Json, Graph::Stream) => json(&plan.stream_graph),
        (Format::Json, Graph::Job) => json(&plan.job_graph),
        (Format::Json, Graph::Execution) => json(&plan.job_graph.expand()?),
        (Format::Flink, Graph::Transformations | Graph::Stream) => {
            json(&flink::execution_plan(plan))
        }
        (Format::Flink, Graph::Job | Graph::Execution) => json(&flink::job_plan(plan)),
        (Format::Dot, _) => Ok(dot::Dot(&Diagram::of(plan, graph)?).to_string()),
        (Format::Mermaid, _) => Ok(mermaid::Mermaid(&Diagram::of(plan, graph)?).to_string()),
        (Format::Html, _) => page::write(plan, graph, page::Mode::Plan),
    }
}

fn json(value: &impl Serialize) -> Result<String, Error> {
    let text = serde_json::to_string_pretty(value);
    Ok(text.map_err(|error| Error::setup(format!("cannot write the plan as JSON: {error}")))?
        + "\n")
}

/// `text` with its control characters escaped, so that it stays on its line and moves no cursor.
pub(crate) fn printable(text: &str) -> String {
    let mut printable = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() {
            printable.extend(character.escape_default());
        } else {
            printable.push(character);
        }
    }
    printable
}

/// For example "1 chain" or "2 chains".
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
