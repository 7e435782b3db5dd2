//! The cases under `fail/` and `pass/`. In a failing one, `//~` marks the line and the words.
//! `//~~` allows further errors from the later calls.

use std::fmt::Write;
use std::fs;
use std::process::Command;

use crate::diagnostics::{DEPENDENCIES, check};
use crate::scratch::Scratch;

/// The compiler whose whole output is in the `.stderr` files. `TRYBUILD=overwrite` renews them.
const SNAPSHOT_COMPILER: &str = "rustc 1.95.";

#[test]
fn invalid_code_gives_one_error_with_our_words_on_its_line() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fail");
    let (mut manifest, mut cases) = (DEPENDENCIES.to_owned(), Vec::new());
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.extension().is_some_and(|extension| extension == "rs") {
            let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
            cases.push((name.clone(), fs::read_to_string(&path).unwrap()));
            writeln!(manifest, "[[example]]\nname = '{name}'\ncrate-type = ['lib']").unwrap();
        }
    }
    let package = Scratch::new("failing", "2024", &manifest);
    package.write("src/lib.rs", "");
    for (name, source) in &cases {
        // As a library that nobody calls.
        package.write(&format!("examples/{name}.rs"), &source.replace("fn main() {}", ""));
    }

    let (diagnostics, mut wrong) = (check(&package), String::new());
    assert!(cases.len() > 50);
    for (name, source) in &cases {
        let (line, words) = (1..)
            .zip(source.lines())
            .find_map(|(line, text)| Some((line, text.split_once("~ ")?.1)))
            .unwrap();
        let mut said: Vec<_> = diagnostics.iter().filter(|each| each.target == *name).collect();
        if source.contains("//~~") {
            said.truncate(1);
        }
        if !matches!(said[..], [only] if only.line == line && only.message.contains(words)) {
            writeln!(wrong, "{name}: expected {words:?} on line {line}, got {said:#?}").unwrap();
        }
    }
    assert!(wrong.is_empty(), "{wrong}");

    let version = Command::new("rustc").arg("--version").output().unwrap().stdout;
    if version.starts_with(SNAPSHOT_COMPILER.as_bytes()) {
        // With no passing case beside them, trybuild only checks these.
        trybuild::TestCases::new().compile_fail("tests/fail/*.rs");
    }
}

#[test]
fn valid_look_alikes_compile_and_run() {
    trybuild::TestCases::new().pass("tests/pass/*.rs");
}
