//! What the sinks write, and when.

use std::sync::mpsc;

use chainfuse::prelude::*;
use rdkafka::Message;
use rdkafka::message::Headers;

use crate::broker::{Broker, text, unique};
use crate::source::OFTEN;
use crate::support::{assert_contains, at, folder, job, output, run, sorted, wait_until};

#[test]
fn keys_headers_topics_times_and_tombstones_arrive_and_are_read() {
    let broker = Broker::shared();
    for is_exact in [false, true] {
        let (main, other, time) = (broker.topic(10), broker.topic(1), Timestamp::from_millis(77));
        let full = KafkaMessage::new([0xFF]).key("foobar").header("a", "1").header("a", "2");
        let messages = iter([full.timestamp(time), KafkaMessage::tombstone("gone").topic(&other)]);
        let sink = broker.kafka().sink(&main).messages(Ok);
        let writing = job(|env| match env.source(messages) {
            messages if is_exact => _ = messages.sink(sink.exactly_once(&main)),
            messages => _ = messages.sink(sink),
        });
        run(writing, at(2)).unwrap();

        let [written] = &broker.read(&main)[..] else { panic!("not one message") };
        let headers = written.headers().unwrap().iter().map(|it| (it.key, text(it.value)));
        assert_eq!(headers.collect::<Vec<_>>(), [("a", "1".into()), ("a", "2".into())]);
        // Java's murmur2 of this key is -790332482, and its low 31 bits end in 6.
        assert_eq!((written.partition(), written.timestamp().to_millis()), (6, Some(77)));

        let source = broker.kafka().source(&main).and_topic(&other).until_latest();
        let mut read = output(at(1), |env| env.source(source).boxed()).unwrap();
        read.sort_by_key(|record| record.key.clone());
        let [full, gone] = &read[..] else { panic!("{read:?}") };
        assert_eq!(
            (&*full.topic, full.partition, full.offset, full.timestamp),
            (&*main, 6, 0, time)
        );
        assert_eq!((full.value.as_deref(), full.headers.len()), (Some(&[0xFF][..]), 2));
        assert_eq!(
            (&*gone.topic, text(gone.key.as_deref()), &gone.value),
            (&*other, "gone".into(), &None)
        );
    }
}

#[test]
fn at_least_once_writes_at_once_and_exactly_once_after_a_checkpoint() {
    let (broker, saved, (sender, numbers)) = (Broker::shared(), folder(&[]), mpsc::channel());
    let (kafka, eager, exact) = (broker.kafka(), broker.topic(1), broker.topic(1));
    let job = job(|env| {
        let (numbers, copy) = env.source(iter(numbers)).tee();
        numbers.sink(kafka.sink(&exact).json().exactly_once(&exact)).uid("exact");
        copy.sink(kafka.sink(&eager).json());
    });
    let running = job.start(at(1).checkpoint_dir(saved.path()).checkpoint_interval(HOUR)).unwrap();
    sender.send(7).unwrap();
    wait_until(|| broker.values(&eager) == ["7"]);
    assert_eq!(broker.values(&exact), [""; 0]);
    running.stopper().stop();
    running.wait().unwrap();
    wait_until(|| broker.values(&exact) == ["7"]);
}

#[test]
fn a_full_queue_holds_the_job_back_and_loses_nothing() {
    let broker = Broker::shared();
    let (topic, kafka) =
        (broker.topic(2), broker.kafka().set("queue.buffering.max.messages", "50"));
    run(job(|env| _ = env.source(iter(0..3000)).sink(kafka.sink(&topic).json())), at(1)).unwrap();
    assert_eq!(sorted(broker.values(&topic)), sorted((0..3000).map(|n| n.to_string()).collect()));
}

#[test]
fn a_forgotten_marker_is_never_guessed() {
    let (broker, saved) = (Broker::shared(), folder(&[]));
    let (input, topic) = (broker.topic(1), broker.topic(1));
    broker.write(&input, [(0, 1), (0, 2)]);
    let start = |assumption: Option<bool>| {
        let sink = broker.kafka().sink(&topic).messages(|it: KafkaRecord| Ok(it.into()));
        let sink = assumption.into_iter().fold(
            sink.exactly_once(&topic),
            chainfuse::connectors::kafka::ExactlyOnce::assume_published,
        );
        let job = job(|env| {
            _ = env.source(broker.kafka().source(&input)).uid("in").sink(sink).uid("out");
        });
        job.start(at(1).checkpoint_dir(saved.path()).checkpoint_interval(HOUR)).unwrap()
    };
    let copy = |assumption, count| {
        let running = start(assumption);
        wait_until(|| running.progress().records_out == count);
        running.stopper().stop();
        running.wait().unwrap();
    };
    copy(None, 2);
    broker.delete_group(&format!("{topic}-0-progress"));
    let error = start(None).wait().unwrap_err();
    assert_contains(&error, "Kafka no longer knows whether the last 2 messages");
    assert_contains(&error, "`assume_published`");
    broker.write(&input, [(0, 3)]);
    copy(Some(true), 1);
    wait_until(|| broker.values(&topic) == ["1", "2", "3"]);
}

#[test]
fn two_jobs_with_one_name_do_not_both_go_on() {
    let (broker, saved, name) = (Broker::shared(), folder(&[]), unique());
    let (topic, (sender, numbers)) = (broker.topic(1), mpsc::channel());
    let sink = broker.kafka().sink(&topic).json().exactly_once(name);
    let first = job(|env| _ = env.source(iter(numbers)).sink(sink.clone()).uid("out"));
    let first = first.start(at(1).checkpoint_dir(saved.path()).checkpoint_interval(OFTEN)).unwrap();
    sender.send(1).unwrap();
    wait_until(|| broker.values(&topic) == ["1"]);
    run(job(|env| _ = env.source(iter([2])).sink(sink)), at(1)).unwrap();
    sender.send(3).unwrap();
    assert_contains(
        first.wait().unwrap_err(),
        "another sink or job has the same `exactly_once` name",
    );
}

#[test]
fn what_kafka_cannot_take_is_refused_before_the_checkpoint() {
    let broker = Broker::shared();
    let topic = broker.topic(1);
    let sink =
        broker.kafka().sink(&topic).messages(Ok).exactly_once(&topic).max_pending_bytes(1000);
    for (message, cause) in [
        (KafkaMessage::new(vec![0; 2 << 20]), "raise the Kafka property `message.max.bytes`"),
        (KafkaMessage::new(vec![0; 2000]), "raise `max_pending_bytes`"),
        (KafkaMessage::new("").topic("no such"), "\"no such\" cannot be a Kafka topic"),
        (KafkaMessage::new("").topic(unique()), "it does not exist"),
    ] {
        let job = job(|env| _ = env.source(iter([message])).sink(sink.clone()));
        assert_contains(run(job, at(1)).unwrap_err(), cause);
    }
}
