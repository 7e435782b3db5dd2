//! A diagram as a Mermaid flowchart.

use std::fmt::{self, Write};

use super::diagram::{Arrow, Diagram};

pub struct Mermaid<'a>(pub &'a Diagram);

impl fmt::Display for Mermaid<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "flowchart LR")?;
        for (index, group) in self.0.groups.iter().enumerate() {
            if let Some(caption) = &group.caption {
                writeln!(f, "  subgraph g{index}[\"{}\"]", escaped(caption))?;
            }
            for (id, lines) in &group.boxes {
                let lines: Vec<_> = lines.iter().map(|line| escaped(line)).collect();
                writeln!(f, "    n{id}[\"{}\"]", lines.join("<br/>"))?;
            }
            if group.caption.is_some() {
                writeln!(f, "  end")?;
            }
        }
        for Arrow { from, to, label, fused } in &self.0.arrows {
            let arrow = if *fused { "==>" } else { "-->" };
            let label =
                if label.is_empty() { String::new() } else { format!("|\"{}\"|", escaped(label)) };
            writeln!(f, "  n{from} {arrow}{label} n{to}")?;
        }
        Ok(())
    }
}

/// Mermaid reads HTML, Markdown, icons and its own syntax in labels, so nearly all punctuation is
/// written as a character code.
fn escaped(text: &str) -> String {
    if text.is_empty() {
        return " ".to_owned();
    }
    let mut escaped = String::with_capacity(text.len());
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        let is_prose = matches!(character, ',' | ':') && characters.peek() == Some(&' ');
        if character.is_ascii_punctuation() && !is_prose {
            _ = write!(escaped, "#{};", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}
