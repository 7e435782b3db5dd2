//! What earlier builds have stored.

use chainfuse::connectors::Source;
use chainfuse::connectors::kafka::KafkaSource;
use serde_json::json;

use crate::support::Sandbox;

#[test]
fn the_states_in_a_plan_of_format_1_are_kept() {
    let sandbox = Sandbox::new(env!("CARGO_BIN_EXE_example-sales"));
    sandbox.write("plan.json", include_str!("../../data/savepoints/1/sales-plan.json"));
    let fates = sandbox.succeed("check --db 127.0.0.1:1 --lake lake --against plan.json").stdout;
    assert_eq!(fates.lines().filter(|line| line.starts_with("kept")).count(), 6, "{fates}");
}

#[test]
fn a_partition_keeps_its_owner() {
    let partition = json!({ "place": ["orders", 2], "next": 0, "end": null });
    assert_eq!(KafkaSource::owner(&serde_json::from_value(partition).unwrap()), Some(15_020_031));
}
