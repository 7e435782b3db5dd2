//! Every stage in every format.

use chainfuse::plan::{Format, Graph, Plan, render};
use chainfuse::prelude::*;
use serde_json::Value;

use crate::support::{assert_contains, at, job, numbers};

const GRAPHS: [Graph; 4] = [Graph::Transformations, Graph::Stream, Graph::Job, Graph::Execution];

const AWKWARD: &str = "a\"]; x -> y [\\N <b>&amp;</b>\n`#1;`\u{1b}|";

fn plan_with(name: &str) -> Plan {
    let job = Job::build(name, |env| {
        env.source(numbers(1))
            .name(name)
            .uid(name)
            .key_by(|n| n)
            .sink(print())
            .slot_sharing_group(name);
    });
    job.unwrap().plan(&at(2)).unwrap()
}

#[test]
fn a_name_never_changes_the_shape_of_a_document() {
    let (plain, awkward) = (plan_with("plain"), plan_with(AWKWARD));
    for graph in GRAPHS {
        for format in
            [Format::Text, Format::Json, Format::Flink, Format::Dot, Format::Mermaid, Format::Html]
        {
            let [plain, awkward] =
                [&plain, &awkward].map(|plan| render(plan, graph, format).unwrap());
            assert_eq!(plain.lines().count(), awkward.lines().count(), "{awkward}");
            assert!(!awkward.contains('\u{1b}'), "{awkward}");
        }
    }
}

#[test]
fn each_format_escapes_what_it_would_read_as_syntax() {
    let shown = |format| render(&plan_with(AWKWARD), Graph::Job, format).unwrap();
    assert_contains(
        shown(Format::Dot),
        r#"Source: a\"]; x -> y [\\N <b>&amp;amp;</b>\\n`#1;`\\u{1b}|\n"#,
    );
    assert_contains(
        shown(Format::Mermaid),
        "Source: a#34;#93;#59; x #45;#62; y #91;#92;N #60;b#62;#38;amp#59;#60;#47;b#62;#92;n#96;#35;1#59;#96;",
    );
    let flink: Value = serde_json::from_str(&shown(Format::Flink)).unwrap();
    assert_contains(
        &flink["nodes"][1]["description"],
        "a&quot;]; x -&gt; y [&#92;N &lt;b&gt;&amp;amp;&lt;/b&gt;<br/>",
    );
    let json: Value = serde_json::from_str(&shown(Format::Json)).unwrap();
    assert_eq!(json["vertices"][0]["operators"][0]["name"], AWKWARD);
}

#[test]
fn the_execution_graph_shows_flinks_pointwise_wiring() {
    let job = job(|env| {
        env.source(numbers(1))
            .parallelism(5)
            .rescale()
            .map(|n| n)
            .parallelism(2)
            .rescale()
            .sink(print())
            .parallelism(3);
    });
    let text = render(&job.plan(&at(1)).unwrap(), Graph::Execution, Format::Text).unwrap();
    let expected = "
vertex 1: map
  subtask 0
    from vertex 0, subtasks 0 to 1: RESCALE
  subtask 1
    from vertex 0, subtasks 2 to 4: RESCALE

vertex 2: Sink: print
  subtask 0
    from vertex 1, subtask 0: RESCALE
  subtask 1
    from vertex 1, subtask 0: RESCALE
  subtask 2
    from vertex 1, subtask 1: RESCALE
";
    assert_contains(&text, "10 subtasks, 8 channels");
    assert_contains(&text, expected);
}

#[test]
fn an_execution_graph_that_is_too_large_is_refused() {
    let plan =
        job(|env| _ = env.source(numbers(1)).rebalance().sink(print())).plan(&at(30_000)).unwrap();
    assert_contains(
        render(&plan, Graph::Execution, Format::Json).unwrap_err(),
        "more than 2000000 subtasks and channels",
    );
}
