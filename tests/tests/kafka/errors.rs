//! Clusters, topics and offsets that are not there, and secrets.

use std::fs;
use std::net::TcpListener;

use chainfuse::connectors::kafka::Start;
use chainfuse::prelude::*;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseProducer, Producer};
use rdkafka::{Offset, TopicPartitionList};

use crate::broker::{Broker, unique};
use crate::source::{Following, numbers};
use crate::support::{
    DEADLINE, Sandbox, assert_contains, at, files_in, finish, folder, job, run, signal, wait_until,
};

/// The errors of a source and of both sinks.
fn errors(kafka: &Kafka, topic: &str) -> [String; 3] {
    let sink = kafka.sink(topic).json();
    let jobs = [
        job(|env| _ = env.source(kafka.source(topic)).sink(print())),
        job(|env| _ = env.source(iter([1])).sink(sink.clone())),
        job(|env| _ = env.source(iter([1])).sink(sink.clone().exactly_once(unique()))),
    ];
    jobs.map(|job| run(job, at(1)).unwrap_err().to_string())
}

#[test]
fn an_unreachable_broker_is_named() {
    // It accepts and says nothing, and then it is gone.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap().to_string();
    let kafka = Kafka::new(&address).timeout(SECOND / 2);
    let unanswered = errors(&kafka, "orders");
    drop(silent);
    let refused = errors(&kafka, "orders");
    for error in unanswered.iter().chain(&refused) {
        assert_contains(error, "operator `kafka`");
        assert_contains(error, &format!("on Kafka at {address}: no answer within the `timeout`"));
    }
    assert_contains(&refused[0], "Connection refused");
}

#[test]
fn an_unknown_topic_is_named_and_not_created() {
    let (broker, topic) = (Broker::shared(), unique());
    for error in errors(&broker.kafka(), &topic) {
        let address = &broker.address;
        assert_contains(
            error,
            &format!("the topic {topic:?} on Kafka at {address}: it does not exist"),
        );
    }
}

#[test]
fn a_transaction_that_holds_the_offsets_of_a_group_is_named() {
    let broker = Broker::shared();
    let topic = broker.topic(1);
    let group = format!("{topic}-0-progress");
    let member: BaseConsumer = broker.client(&[("group.id", &group)]);
    let holder: BaseProducer =
        broker.client(&[("transactional.id", &unique()), ("transaction.timeout.ms", "300000")]);
    let mut offsets = TopicPartitionList::new();
    offsets.add_partition_offset(&topic, 0, Offset::Offset(0)).unwrap();
    holder.init_transactions(DEADLINE).unwrap();
    holder.begin_transaction().unwrap();
    holder
        .send_offsets_to_transaction(&offsets, &member.group_metadata().unwrap(), DEADLINE)
        .unwrap();

    // Long enough for the calls before that one, on a busy machine.
    let kafka = broker.kafka().timeout(15 * SECOND);
    let source = kafka.source(&topic).group(&group).start(Start::Committed);
    let sink = kafka.sink(&topic).json().exactly_once(&topic);
    let jobs = [
        job(|env| _ = env.source(source).sink(print())),
        job(|env| _ = env.source(iter([1])).sink(sink)),
    ];
    for job in jobs {
        let error = run(job, at(1)).unwrap_err();
        assert_contains(&error, &format!("cannot read the offsets of the group {group:?}"));
        assert_contains(&error, "help: an open transaction may hold them");
    }
    holder.abort_transaction(DEADLINE).unwrap();
}

#[test]
fn offsets_lost_to_retention_are_named_or_skipped_on_request() {
    let (broker, saved) = (Broker::shared(), folder(&[]));
    let topic = broker.topic(1);
    broker.write(&topic, (1..4).map(|n| (0, n)));
    let (source, config) = (broker.kafka().source(&topic), at(1).checkpoint_dir(saved.path()));
    let following = Following::start(config.clone(), source.clone());
    following.expect(1..4);
    following.stop();

    broker.write(&topic, (4..10).map(|n| (0, n)));
    broker.delete_before(&topic, 7);
    let error = numbers(config.clone(), source.clone()).unwrap_err();
    assert_contains(
        &error,
        &format!("offsets 3 to 6 of partition 0 of the Kafka topic {topic:?} were deleted"),
    );
    assert_contains(&error, "`skip_lost_records`");
    let following = Following::start(config, source.skip_lost_records());
    following.expect(8..10);
    following.stop();
}

#[test]
fn a_refused_property_is_named_without_its_value() {
    let kafka = Broker::shared().kafka();
    for name in ["sasl.pasword", "security.protocol", "group.id"] {
        for error in errors(&kafka.clone().set(name, "hunter2"), "orders") {
            assert_contains(&error, &format!("the Kafka property `{name}`"));
            assert!(!error.contains("hunter2"), "{error}");
        }
    }
}

#[test]
fn a_password_works_and_is_shown_and_stored_nowhere() {
    let (broker, sandbox) = (Broker::shared(), Sandbox::new(env!("CARGO_BIN_EXE_relay")));
    let (input, output) = (broker.topic(1), broker.topic(1));
    broker.write(&input, [(0, 1)]);
    let flags = format!(
        "--brokers {} --input {input} --output {output} --set security.protocol=SASL_PLAINTEXT \
         --set sasl.mechanism=PLAIN --set sasl.username=tester --set debug=all \
         --set sasl.password=only-for-tests",
        broker.sasl_address()
    );
    let child =
        sandbox.start(&format!("run --checkpoint-dir saved --checkpoint-interval 20ms {flags}"));
    wait_until(|| broker.values(&output) == ["1"]);
    signal(&child, "TERM");
    let refusal = sandbox.fail(&format!("run {flags}-not"));
    assert_contains(&refusal, "Invalid username or password");

    let mut shown = vec![finish(child, b"").stderr, refusal];
    shown.push(format!("{:?}", broker.kafka().set("sasl.password", "only-for-tests").source("a")));
    for command in ["plan --format json", "plan --format flink", "explain"] {
        shown.push(sandbox.succeed(&format!("{command} {flags}")).stdout);
    }
    let stored = files_in(&sandbox.path("saved")).into_iter().map(|file| fs::read(file).unwrap());
    shown.extend(stored.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()));
    assert!(shown.len() > 6 && !shown.concat().contains("only-for-tests"), "{shown:#?}");
}

#[test]
fn a_wrong_password_is_named_by_a_client_that_has_much_else_to_report() {
    let kafka = Kafka::new(Broker::shared().sasl_address())
        .set("security.protocol", "SASL_PLAINTEXT")
        .set("sasl.mechanism", "PLAIN")
        .set("sasl.username", "tester")
        .set("sasl.password", "wrong")
        .set("debug", "all")
        .set("statistics.interval.ms", "10");
    for error in errors(&kafka, "orders") {
        assert_contains(&error, "the connection is refused");
        assert_contains(&error, "Invalid username or password");
    }
}
