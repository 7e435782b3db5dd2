//! The HTML page that draws a job: one self-contained file with its data, its scripts and a layout
//! library.

mod model;

use chainfuse_core::plan::Plan;

use crate::Error;
use crate::plan::Graph;

/// Whether the page asks the server that it came from for the job's status.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode<'a> {
    Plan,
    /// It shows only the status of this `run`, and loads itself again for another.
    #[cfg_attr(not(feature = "ui"), allow(dead_code))]
    Live {
        run: &'a str,
    },
}

const SCRIPTS: [&str; 5] = [
    include_str!("dagre.min.js"),
    include_str!("elements.js"),
    include_str!("layout.js"),
    include_str!("graph.js"),
    include_str!("plan.js"),
];

/// Writes the page. It opens on the StreamGraph or the JobGraph, whichever is nearer to `graph`.
pub fn write(plan: &Plan, graph: Graph, mode: Mode<'_>) -> Result<String, Error> {
    let run = if let Mode::Live { run } = mode { Some(run) } else { None };
    let data = serde_json::to_string(&model::Job::of(plan, graph, run))
        .map_err(|error| Error::setup(format!("cannot write the plan as JSON: {error}")))?;
    let live = run
        .map(|_| [include_str!("chart.js"), include_str!("figures.js"), include_str!("live.js")]);
    let scripts: Vec<_> = SCRIPTS.into_iter().chain(live.into_iter().flatten()).collect();
    Ok(format!(
        include_str!("page.html"),
        style = include_str!("page.css"),
        // Without `<`, no name can end the element or open a comment.
        data = data.replace('<', "\\u003c"),
        scripts = scripts.join("</script>\n<script>"),
    ))
}
