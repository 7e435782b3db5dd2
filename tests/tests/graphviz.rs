//! Graphviz itself reads the DOT output, and shows names as they were written.

use std::io::Write;
use std::process::{Command, Stdio};

use chainfuse::plan::{Format, Graph, render};
use chainfuse::prelude::*;

#[test]
fn awkward_names_are_drawn_as_text() {
    let name = r#"a"]; x -> y [\N <b>&amp;</b> {|}"#;
    let job =
        Job::build(name, |env| _ = env.source(iter([1])).name(name).key_by(|n| n).sink(print()));
    let plan = job.unwrap().plan(&Config::new().parallelism(1)).unwrap();
    for graph in [Graph::Transformations, Graph::Stream, Graph::Job, Graph::Execution] {
        let mut dot = Command::new("dot")
            .arg("-Tjson")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        dot.stdin
            .take()
            .unwrap()
            .write_all(render(&plan, graph, Format::Dot).unwrap().as_bytes())
            .unwrap();
        let drawing: serde_json::Value =
            serde_json::from_slice(&dot.wait_with_output().unwrap().stdout).unwrap();

        assert_eq!(drawing["edges"].as_array().unwrap().len(), 1);
        let labels = drawing["objects"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|object| object["_ldraw_"].as_array().unwrap());
        let texts: Vec<_> = labels.filter_map(|step| step["text"].as_str()).collect();
        assert!(texts.contains(&&*format!("Source: {name}")), "{texts:?}");
    }
}
