//! JSON Lines.

use std::path::Path;

use chainfuse_core::{Record, Result};
use serde_json::error::Category;

use super::cursor::{Format, Options, excerpt};
use super::input::ENCODING_HELP;
use super::split::FileSplit;
use super::text::{LineCursor, LineFormat};
use crate::formats::JsonLines;

impl<T: Record> Format<T> for JsonLines {
    type Cursor = LineCursor<Self>;
    const NAME: &'static str = "lines";

    fn open(path: &Path, split: &FileSplit, options: &Options) -> Result<Self::Cursor> {
        LineCursor::open(path, split, options)
    }
}

impl<T: Record> LineFormat<T> for JsonLines {
    #[inline]
    fn parse(line: &str) -> Result<Option<T>, String> {
        match serde_json::from_str(line) {
            Ok(record) => Ok(Some(record)),
            Err(_) if line.trim().is_empty() => Ok(None),
            Err(error) => Err(explain::<T>(line, &error)),
        }
    }
}

/// Reads the line again to learn the field, which would slow every good one.
#[cold]
fn explain<T: Record>(line: &str, error: &serde_json::Error) -> String {
    let again =
        serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(line));
    let path = again.err().map(|error| error.path().to_string());
    let field = (path.filter(|path| path != "." && path != "?"))
        .map_or_else(String::new, |path| format!(", field `{}`", excerpt(&path)));
    // The parser saw one line, so its own place would mislead.
    let (message, column) = (error.to_string(), error.column());
    let problem = message.trim_end_matches(&format!(" at line {} column {column}", error.line()));
    let problem =
        problem.replace("recursion limit exceeded", "it is nested more than 127 levels deep");
    format!(", column {column}{field}: {}{}", excerpt(&problem), help(line, error))
}

fn help(line: &str, error: &serde_json::Error) -> String {
    let (rest, line) = (line.get(error.column().saturating_sub(1)..).unwrap_or(""), line.trim());
    let is_array = line == "[" || line.starts_with('[') && line[1..].trim_start().starts_with('{');
    let help = match error.classify() {
        _ if line.contains('\0') => return format!("\n{ENCODING_HELP}"),
        _ if is_array => "this looks like one JSON array; `jq -c '.[]'` gives one value a line",
        Category::Eof => "each value has to be whole on one line, as `jq -c .` writes it",
        Category::Syntax if rest.starts_with("NaN") || rest.starts_with("Infinity") => {
            "JSON has no NaN and no Infinity; write null, and use an `Option`"
        }
        Category::Syntax if line.contains('\r') => {
            "lines have to end in LF or CRLF, not in CR alone"
        }
        Category::Syntax if line.ends_with(',') => "no comma goes between the lines",
        Category::Syntax if error.column() <= 2 => {
            return format!(": {:?}\nhelp: `skip_rows` passes lines above the data", excerpt(line));
        }
        _ => return String::new(),
    };
    format!("\nhelp: {help}")
}
