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
mod format;
mod mermaid;
mod order;
pub(crate) mod page;
mod text;
mod wording;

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
pub use format::{Format, Graph};
pub(crate) use wording::{counted, printable};

/// Writes one stage of `plan`. Names are escaped in every format, so that none is taken for markup.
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
