//! Partitions that are not served while the cluster answers, and the `timeout` for those.

use std::sync::mpsc;
use std::thread;

use chainfuse::RunningJob;
use chainfuse::prelude::*;
use rdkafka::mocking::MockCoordinator;
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr as Code};

use crate::broker::{Broker, Mock};
use crate::source::{Following, OFTEN, number, numbers, spread};
use crate::support::{assert_contains, at, folder, job, wait_until};

const TIMEOUT: Duration = Duration::from_secs(3);

/// A job that has read all of two partitions, of which each broker leads one.
fn caught_up(timeout: Duration) -> (Broker, Mock, Following) {
    let (broker, mock) = Broker::mock(&[("orders", 2)]);
    mock.partition_leader("orders", 1, Some(2)).unwrap();
    broker.write("orders", spread(1..5, 2));
    let following = Following::start(at(1), broker.kafka().timeout(timeout).source("orders"));
    following.expect(1..5);
    (broker, mock, following)
}

#[track_caller]
fn assert_stalled(error: &str, partition: i32) {
    assert_contains(error, &format!("partition {partition} of the topic \"orders\""));
    assert_contains(error, "no answer within the `timeout` of 3s");
}

#[test]
fn a_partition_that_loses_its_leader_is_named() {
    let (broker, mock, following) = caught_up(TIMEOUT);
    mock.partition_leader("orders", 1, None).unwrap();
    let refusal = numbers(at(1), broker.kafka().timeout(TIMEOUT).source("orders")).unwrap_err();
    for error in [following.failure(), refusal.to_string()] {
        assert_stalled(&error, 1);
        assert_contains(&error, "it has no leader");
    }
}

#[test]
fn a_partition_whose_leader_is_down_is_named() {
    let (_broker, mock, following) = caught_up(TIMEOUT);
    mock.broker_down(2).unwrap();
    assert_stalled(&following.failure(), 1);
}

#[test]
fn a_leader_that_comes_back_in_time_is_waited_for() {
    let (broker, mock, following) = caught_up(MINUTE);
    mock.partition_leader("orders", 1, None).unwrap();
    let source = broker.kafka().source("orders").until_latest();
    let starting = thread::spawn(|| numbers(at(1), source));
    thread::sleep(SECOND);
    mock.partition_leader("orders", 1, Some(1)).unwrap();
    assert_eq!(starting.join().unwrap().unwrap(), [1, 2, 3, 4]);
    broker.write("orders", [(1, 5)]);
    following.expect([5]);
    following.stop();
}

#[test]
fn lasting_fetch_errors_end_the_job() {
    // librdkafka reports the first, retries the second in silence, and stops fetching at the third.
    let codes = [
        Code::RD_KAFKA_RESP_ERR_INVALID_MSG,
        Code::RD_KAFKA_RESP_ERR_KAFKA_STORAGE_ERROR,
        Code::RD_KAFKA_RESP_ERR_OFFSET_OUT_OF_RANGE,
    ];
    let jobs = codes.map(|code| {
        let (broker, mock) = Broker::mock(&[("orders", 1)]);
        broker.write("orders", [(0, 1)]);
        mock.request_errors(RDKafkaApiKey::Fetch, &vec![code; 100_000]);
        let source = broker.kafka().timeout(TIMEOUT).source("orders");
        ([source.clone().until_latest(), source].map(|it| Following::start(at(1), it)), mock)
    });
    for (jobs, _mock) in jobs {
        for job in jobs {
            assert_stalled(&job.failure(), 0);
        }
    }
}

#[test]
fn neither_silence_nor_backpressure_is_a_stall() {
    let (broker, _mock) = Broker::mock(&[("orders", 3)]);
    broker.write("orders", spread(1..5, 2));
    let kafka = broker.kafka().timeout(TIMEOUT).set("fetch.wait.max.ms", "10");
    let silent = Following::start(at(1), kafka.source("orders"));
    let held_up = Following::of(at(1), |env| {
        let kafka = kafka.clone().set("queued.min.messages", "1");
        let numbers = env.source(kafka.source("orders")).map(number);
        let slowly = |number| {
            thread::sleep(if number == 1 { 2 * TIMEOUT } else { Duration::ZERO });
            number
        };
        numbers.map(slowly).boxed()
    });
    silent.expect(1..5);
    broker.write("orders", spread(5..9, 2));
    held_up.expect(1..9);
    silent.expect(5..9);
    silent.stop();
    held_up.stop();
}

/// Writes 1, and then 2 during what `outage` does, in transactions that may last a second.
fn write_exactly_once_despite(outage: impl FnOnce(&Mock, &dyn Fn(), &RunningJob)) {
    let ((broker, mock), saved) = (Broker::mock(&[("sales", 1)]), folder(&[]));
    mock.coordinator(MockCoordinator::Transaction("s-0".into()), 2).unwrap();
    let (kafka, (sender, numbers)) = (broker.kafka(), mpsc::channel());
    let sink = kafka.set("transaction.timeout.ms", "1000").sink("sales").json().exactly_once("s");
    let job = job(|env| _ = env.source(iter(numbers)).sink(sink).uid("out"));
    let running = job.start(at(1).checkpoint_dir(saved.path()).checkpoint_interval(OFTEN)).unwrap();
    sender.send(1).unwrap();
    wait_until(|| broker.values("sales") == ["1"]);
    outage(&mock, &|| sender.send(2).unwrap(), &running);
    drop(sender);
    running.wait().unwrap();
    // The mock shows aborted records too.
    let mut values = broker.values("sales");
    values.dedup();
    assert_eq!(values, ["1", "2"]);
}

#[test]
fn transactions_that_time_out_are_tried_again_until_the_timeout() {
    write_exactly_once_despite(|mock, write, running| {
        mock.partition_leader("sales", 0, None).unwrap();
        write();
        running.ends_within(8 * SECOND);
        mock.partition_leader("sales", 0, Some(2)).unwrap();
    });
}

#[test]
fn a_coordinator_that_is_not_ready_is_waited_for() {
    write_exactly_once_despite(|mock, write, _| {
        let errors = [Code::RD_KAFKA_RESP_ERR_COORDINATOR_LOAD_IN_PROGRESS; 13];
        mock.request_errors(RDKafkaApiKey::AddOffsetsToTxn, &errors);
        write();
    });
}

#[test]
fn a_transaction_that_a_slow_coordinator_has_aborted_is_tried_again() {
    write_exactly_once_despite(|mock, write, running| {
        // The refusal is the coordinator's second answer.
        mock.broker_round_trip_time(2, Duration::from_millis(550)).unwrap();
        let fenced = [Code::RD_KAFKA_RESP_ERR_INVALID_PRODUCER_EPOCH];
        mock.request_errors(RDKafkaApiKey::AddOffsetsToTxn, &fenced);
        write();
        running.ends_within(3 * SECOND);
        mock.broker_round_trip_time(2, Duration::ZERO).unwrap();
    });
}
