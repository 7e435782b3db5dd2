//! What earlier builds have stored.

use chainfuse::connectors::Source;
use chainfuse::connectors::kafka::KafkaSource;
use chainfuse::prelude::*;
use serde_json::{Value, json};

use crate::broker::Broker;
use crate::source::number;
use crate::support::{Sandbox, at, output};

/// A source that starts from positions which are given as they are stored.
#[derive(Clone)]
struct Resumed(KafkaSource, Value);

impl Source for Resumed {
    type Item = KafkaRecord;
    type Split = <KafkaSource as Source>::Split;
    type Reader = <KafkaSource as Source>::Reader;
    const NAME: &str = "kafka";

    fn splits(&self, _: usize) -> Result<Vec<Self::Split>> {
        Ok(serde_json::from_value(self.1.clone())?)
    }

    fn open(self, setup: &Setup) -> Result<Self::Reader> {
        self.0.open(setup)
    }
}

pub fn numbers_from(source: KafkaSource, positions: Value) -> Result<Vec<i64>, chainfuse::Error> {
    output(at(1), |env| env.source(Resumed(source, positions)).map(number).boxed())
}

#[test]
fn a_position_without_a_topic_id_or_a_leader_epoch_resumes() {
    let broker = Broker::shared();
    let topic = broker.topic(1);
    broker.write(&topic, (1..6).map(|number| (0, number)));
    let positions = json!([{ "place": [topic, 0], "next": 3, "end": null }]);
    assert_eq!(
        numbers_from(broker.kafka().source(topic).until_latest(), positions).unwrap(),
        [4, 5]
    );
}

#[test]
fn the_states_in_a_plan_of_format_1_are_kept() {
    let sandbox = Sandbox::new(env!("CARGO_BIN_EXE_example-sales"));
    sandbox.write("plan.json", include_str!("../../data/savepoints/1/sales-plan.json"));
    let fates = sandbox.succeed("check --db 127.0.0.1:1 --lake lake --against plan.json").stdout;
    // Kafka's positions and headers have gained fields with defaults.
    let is_whole = |line: &&str| line.starts_with("kept") || line.ends_with("gets its default");
    assert_eq!(fates.lines().filter(is_whole).count(), 6, "{fates}");
}

#[test]
fn a_partition_keeps_its_owner() {
    let partition = json!({ "place": ["orders", 2], "next": 0, "end": null });
    assert_eq!(<KafkaSource>::owner(&serde_json::from_value(partition).unwrap()), Some(15_020_031));
}
