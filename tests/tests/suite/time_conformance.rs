//! Windows, timers and joins against what Flink answered.

use chainfuse_tests::time_cases::{Holding, answer};
use serde_json::{Value, json};

use crate::support::recorded;

/// Sorts the neighbours whose order is an accident in Flink too.
fn canonical(kind: &str, answer: &Value, restarts: bool) -> Value {
    let tied = |a: &Value, b: &Value| match kind {
        "interval_join" => true,
        "window_join" => a["ts"] == b["ts"],
        _ => {
            let by_timer = a.get("forwarded").is_some_and(|forwarded| *forwarded != a["watermark"]);
            by_timer && ["ts", "watermark", "forwarded"].iter().all(|field| a[field] == b[field])
        }
    };
    let mut output = answer["output"].as_array().unwrap().clone();
    // As in Flink, the operators downstream of a restore start without a watermark.
    for forwarded in output.iter_mut().filter_map(|record| record.get_mut("forwarded")) {
        if restarts {
            *forwarded = Value::Null;
        }
    }
    output.chunk_by_mut(tied).for_each(|run| run.sort_by_key(Value::to_string));
    json!([output, answer["late"]])
}

#[test]
fn every_recorded_scenario_matches_however_windows_hold_their_records() {
    assert_all_match(false, u64::MAX);
}

#[test]
fn a_restore_before_every_step_changes_no_answer() {
    assert_all_match(true, u64::MAX);
}

#[test]
fn nor_does_keeping_all_state_on_disk() {
    assert_all_match(false, 0);
}

#[test]
fn nor_does_restoring_it_from_there() {
    assert_all_match(true, 0);
}

#[test]
fn every_batch_scenario_matches_from_memory_and_from_disk() {
    let cases = recorded("time/batch.jsonl");
    assert_eq!(cases.len(), 173);
    for case in cases {
        let (scenario, kind) =
            (&case["scenario"], case["scenario"]["operator"]["type"].as_str().unwrap());
        // Only the order within a key counts, and among pairs not even that.
        let by_key = |answer: &Value| {
            let mut output = answer["output"].as_array().unwrap().clone();
            output.sort_by_key(|it| {
                (it["key"].to_string(), kind.ends_with("join").then(|| it.to_string()))
            });
            json!([output, answer["late"]])
        };
        for (holding, memory) in [
            (Holding::Merged, u64::MAX),
            (Holding::Merged, 0),
            (Holding::Listed, 0),
            (Holding::Triggered, u64::MAX),
        ] {
            let ours = answer(scenario, holding, false, memory).unwrap();
            assert_eq!(by_key(&ours), by_key(&case["expected"]), "{} {holding:?}", scenario["id"]);
        }
    }
}

fn assert_all_match(restarts: bool, memory: u64) {
    let cases = [recorded("time/named.jsonl"), recorded("time/random.jsonl")].concat();
    assert_eq!(cases.len(), 337);
    for case in cases {
        let (scenario, kind) =
            (&case["scenario"], case["scenario"]["operator"]["type"].as_str().unwrap());
        for holding in [Holding::Merged, Holding::Listed, Holding::Triggered] {
            let ours =
                canonical(kind, &answer(scenario, holding, restarts, memory).unwrap(), restarts);
            let flinks = canonical(kind, &case["expected"], restarts);
            assert_eq!(ours, flinks, "{} {holding:?}", scenario["id"]);
        }
    }
}
