//! Expansions in crates that depend on nothing else.

use crate::diagnostics::check;
use crate::scratch::Scratch;

const SOURCE: &str = include_str!("../../src/hygiene.rs");

fn assert_clean(name: &str, edition: &str, dependency: &str, source: &str) {
    let package = Scratch::new(name, edition, &format!("[dependencies]\n{dependency}"));
    package.write("src/lib.rs", source);
    let diagnostics = check(&package);
    assert!(diagnostics.is_empty(), "{diagnostics:#?}");
}

#[test]
fn in_each_edition() {
    for edition in ["2021", "2024"] {
        assert_clean(&format!("edition{edition}"), edition, "chainfuse.path = 'ROOT'", SOURCE);
    }
}

#[test]
fn with_a_renamed_dependency() {
    let source = (SOURCE.replace("::chainfuse::", "::streams::"))
        .replace("::operator(", "::operator(crate = ::streams, ")
        .replace("::operator]", "::operator(crate = ::streams)]")
        .replace("::job]", "::job(crate = ::streams)]");
    assert_clean("renamed", "2024", "streams = { package = 'chainfuse', path = 'ROOT' }", &source);
}

#[test]
fn lints_about_an_operator_are_given_once() {
    let package = Scratch::new("lints", "2024", "[dependencies]\nchainfuse.path = 'ROOT'");
    let source = "//! Docs.
#![warn(missing_docs)]
#[chainfuse::operator] fn unused(n: u64) -> u64 { n }
#[chainfuse::operator] pub fn undocumented(n: u64) -> u64 { n }
/** Docs. */ #[chainfuse::operator] #[deprecated] pub fn old(n: u64) -> u64 { n }
/** Docs. */ pub fn caller() { _ = old(); }";
    package.write("src/lib.rs", source);
    let mut said: Vec<_> =
        check(&package).into_iter().map(|each| (each.line, each.message)).collect();
    said.sort();
    let said: Vec<_> = said.iter().map(|(line, message)| (*line, &**message)).collect();
    let expected = [
        (3, "function `unused` is never used"),
        (4, "missing documentation for a function"),
        (6, "use of deprecated function `old`"),
    ];
    assert_eq!(said, expected);
}
