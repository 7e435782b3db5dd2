//! The modules of each crate form layers, as docs/architecture.md says.

use std::fs;
use std::path::Path;

/// The modules of each crate's root, from the bottom up.
const LAYERS: [(&str, &str); 3] = [
    (
        "core",
        "tuples rules simd small_string codec error location metrics time record key schema plan check \
         snapshot spill task exchange state connector chain operator describe",
    ),
    (
        "runtime",
        "clock panic late asynchronous spill dataset checkpoint config admission recovery task metrics local \
         remote harness job",
    ),
    (
        "connectors",
        "background excerpt formula lease lines local refusals significand storage walk part_file discovery \
         json channel collect iter socket stdin print logical parquet formats files file_sink kafka avro postgres",
    ),
];

/// The code at `path`, which is a file or a folder, without comments and unit tests.
fn code(path: &Path) -> String {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().map(|entry| code(&entry.unwrap().path())).collect();
    }
    let text = fs::read_to_string(path).unwrap();
    let lines = text.lines().take_while(|line| *line != "mod tests {");
    lines.filter(|line| !line.trim_start().starts_with("//")).flat_map(|it| [it, "\n"]).collect()
}

#[test]
fn no_module_imports_from_a_later_one() {
    for (name, layers) in LAYERS {
        let layers: Vec<_> = layers.split_whitespace().collect();
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(name).join("src");
        for path in fs::read_dir(root).unwrap().map(|entry| entry.unwrap().path()) {
            let module = path.file_stem().unwrap().to_str().unwrap();
            if module == "lib" {
                continue;
            }
            let layer = layers.iter().position(|&it| it == module);
            let layer = layer.unwrap_or_else(|| panic!("`{name}::{module}` has no layer"));
            for import in code(&path).split("crate::").skip(1) {
                let first = import.split(|it: char| !it.is_alphanumeric() && it != '_').next();
                let above = layers[layer + 1..].iter().find(|&&it| Some(it) == first);
                assert_eq!(above, None, "`{name}::{module}` imports from a later module");
            }
        }
    }
}
