//! The compiler's errors and warnings, as data.

use serde_json::Value;

use crate::scratch::Scratch;

/// The dependencies of a crate that uses this one's operators.
pub const DEPENDENCIES: &str = "[dependencies]
chainfuse.path = 'ROOT'
chainfuse-ui-tests.path = 'ROOT/ui-tests'
serde = { version = '1', features = ['derive'] }
";

#[derive(Debug)]
pub struct Diagnostic {
    pub target: String,
    /// Where the caret is.
    pub line: usize,
    pub message: String,
}

/// Everything that `cargo check` says of the targets of `package`.
pub fn check(package: &Scratch) -> Vec<Diagnostic> {
    let output =
        package.cargo(&["check", "--lib", "--examples", "--keep-going", "--message-format=json"]);
    let events: Vec<Value> = serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter()
        .map(Result::unwrap)
        .collect();
    let diagnostics: Vec<_> = events.iter().filter_map(diagnostic).collect();
    let explained = output.status.success() || !diagnostics.is_empty();
    assert!(explained, "cargo failed:\n{}", String::from_utf8_lossy(&output.stderr));
    diagnostics
}

fn diagnostic(event: &Value) -> Option<Diagnostic> {
    let caret =
        event["message"]["spans"].as_array()?.iter().find(|span| span["is_primary"] == true)?;
    Some(Diagnostic {
        target: event["target"]["name"].as_str()?.to_owned(),
        line: caret["line_start"].as_u64()?.try_into().ok()?,
        message: event["message"]["message"].as_str()?.to_owned(),
    })
}
