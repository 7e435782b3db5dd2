//! Writes a diagram in Graphviz's DOT language.

use std::fmt;

use super::diagram::{Arrow, Diagram};

pub struct Dot<'a>(pub &'a Diagram);

impl fmt::Display for Dot<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Diagram { title, groups, arrows } = self.0;
        writeln!(f, "digraph plan {{")?;
        writeln!(
            f,
            "  graph [label=\"{}\", labelloc=t, rankdir=LR, fontname=Helvetica];",
            escaped(title)
        )?;
        writeln!(
            f,
            "  node [shape=box, style=\"rounded,filled\", fillcolor=white, fontname=Helvetica, fontsize=12];"
        )?;
        writeln!(f, "  edge [fontname=Helvetica, fontsize=10];")?;
        for (index, group) in groups.iter().enumerate() {
            if let Some(caption) = &group.caption {
                writeln!(f, "  subgraph cluster_{index} {{")?;
                writeln!(
                    f,
                    "    graph [label=\"{}\", fontsize=11, style=filled, color=gray92];",
                    escaped(caption)
                )?;
            }
            for (id, lines) in &group.boxes {
                let lines: Vec<_> = lines.iter().map(|line| escaped(line)).collect();
                writeln!(f, "    n{id} [label=\"{}\"];", lines.join("\\n"))?;
            }
            if group.caption.is_some() {
                writeln!(f, "  }}")?;
            }
        }
        for Arrow { from, to, label, fused } in arrows {
            let width = if *fused { 3 } else { 1 };
            writeln!(f, "  n{from} -> n{to} [label=\"{}\", penwidth={width}];", escaped(label))?;
        }
        writeln!(f, "}}")
    }
}

/// Graphviz reads backslash escapes and HTML entities even in a plain label.
fn escaped(text: &str) -> String {
    text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
}
