//! The planner against what Flink planned.

use chainfuse::plan::{Format, Graph, JobGraph, Plan, render};
use chainfuse_tests::plan_cases::{facts, plan};
use serde_json::Value;

use crate::support::{assert_contains, named_case, recorded};

fn all_cases() -> Vec<Value> {
    [recorded("plans/named.jsonl"), recorded("plans/random.jsonl")].concat()
}

fn named_plan(id: &str) -> Plan {
    plan(&named_case(id)["topology"]).unwrap().unwrap()
}

fn flink_json(plan: &Plan, graph: Graph) -> Value {
    serde_json::from_str(&render(plan, graph, Format::Flink).unwrap()).unwrap()
}

#[test]
fn every_recorded_plan_matches() {
    let cases = all_cases();
    assert_eq!(cases.len(), 550);
    for case in cases {
        assert_eq!(
            facts(&plan(&case["topology"]).unwrap()),
            case["expected"],
            "{}",
            case["topology"]["id"]
        );
    }
}

#[test]
fn every_recorded_batch_plan_matches_and_has_the_ids_of_the_streaming_plan() {
    let cases = recorded("plans/batch.jsonl");
    assert_eq!(cases.len(), 325);
    for case in cases {
        let (topology, mut expected) = (&case["topology"], case["expected"].clone());
        let (ours, mut streaming) = (plan(topology).unwrap(), topology.clone());
        streaming["mode"] = "streaming".into();
        let streaming = facts(&plan(&streaming).unwrap());
        // Flink's generated ids vary between batch runs.
        for part in ["nodes", "vertices"] {
            for (name, it) in
                expected.get_mut(part).and_then(Value::as_object_mut).into_iter().flatten()
            {
                it["id"] = streaming["nodes"][name]["id"].clone();
            }
        }
        assert_eq!(facts(&ours), expected, "{}", topology["id"]);
        if let Ok(plan) = ours {
            let stored = render(&plan, Graph::Job, Format::Json).unwrap();
            assert_eq!(serde_json::from_str::<JobGraph>(&stored).unwrap(), plan.job_graph);
        }
    }
}

#[test]
fn flinks_own_json_matches() {
    for id in ["word-count-p1", "word-count-p4", "chained-sources", "eight-operators"] {
        for (graph, kind) in [(Graph::Stream, "execution-plan"), (Graph::Job, "job-plan")] {
            let expected = recorded(&format!("plans/flink-json/{id}.{kind}.json"));
            assert_eq!(flink_json(&named_plan(id), graph), expected[0], "{id} {kind}");
        }
    }
}

#[test]
fn vertices_and_their_inputs_are_in_flinks_order() {
    let job_plans = recorded("plans/job-plans.jsonl");
    assert_eq!(job_plans.len(), 43);
    for recorded in job_plans {
        let id = recorded["id"].as_str().unwrap();
        assert_eq!(flink_json(&named_plan(id), Graph::Job), recorded["plan"], "{id}");
    }
}

#[test]
fn a_job_graph_reads_back_equal() {
    for plan in all_cases().iter().filter_map(|case| plan(&case["topology"]).unwrap().ok()) {
        let stored = render(&plan, Graph::Job, Format::Json).unwrap();
        assert_eq!(serde_json::from_str::<JobGraph>(&stored).unwrap(), plan.job_graph);
    }
}

#[test]
fn a_newer_job_graph_is_refused() {
    let stored = render(&named_plan("diamond"), Graph::Job, Format::Json).unwrap();
    let newer = stored.replace("\"format_version\": 1", "\"format_version\": 2");
    let error = serde_json::from_str::<JobGraph>(&newer).unwrap_err();
    assert_contains(error, "format version 2, and this build reads version 1");
}

#[test]
fn each_operator_knows_its_chained_and_other_outputs() {
    let plan = named_plan("data-set-order");
    let source = plan.job_graph.vertices[0].operators.last().unwrap();
    let targets = |outputs: &[chainfuse::plan::OperatorOutput]| -> Vec<_> {
        outputs.iter().map(|output| plan.topology[output.edge.to].name.as_str()).collect()
    };
    assert_eq!(targets(&source.chained_outputs), ["b", "c"]);
    assert_eq!(targets(&source.non_chained_outputs), ["x"]);
}
