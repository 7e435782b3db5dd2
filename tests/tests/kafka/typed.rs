//! Sources that decode their values.

use chainfuse::connectors::TimeFormat;
use chainfuse::connectors::kafka::KafkaSource;
use chainfuse::prelude::*;
use chainfuse::{Error, Failed, Record};
use rdkafka::Message;
use rust_decimal::Decimal;

use crate::broker::{Broker, text};
use crate::source::OFTEN;
use crate::support::{assert_contains, assert_yields, at, folder, job, output, run, wait_until};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Order {
    at: Timestamp,
    price: Decimal,
}

/// A source of these values, in one partition.
pub fn topic_of(values: &[Option<&[u8]>]) -> KafkaSource {
    let broker = Broker::shared();
    let topic = broker.topic(1);
    broker.write_values(&topic, values.iter().map(|value| (0, *value)));
    broker.kafka().source(topic).until_latest()
}

pub fn read<T: Record>(source: KafkaSource<T>) -> Result<Vec<T>, Error> {
    output(at(1), |env| env.source(source).boxed())
}

pub fn read_all<T: Record>(source: KafkaSource<T>) -> Result<(Vec<T>, Vec<Failed<String>>), Error> {
    let failed = collect();
    let records = output(at(1), |env| {
        let (records, garbled) = env.source(source).split_failed();
        garbled.sink(failed.clone());
        records.boxed()
    })?;
    Ok((records, failed.take()))
}

#[test]
fn json_is_read_exactly_and_what_does_not_decode_is_named_or_split_off() {
    let exact = br#"{"at":"2024-05-01T12:00:00Z","price":0.1234567890123456789012}"#;
    let framed = [b"\0\0\0\0\x07", &exact[..]].concat();
    let source = topic_of(&[
        Some(exact),
        Some(br#"{"at":"2024-05-01T12:00:00Z","price":"much"}"#),
        Some(&framed),
        Some(b"\0\0\0\0\x07\xff"),
        Some(br#"{"at":1714564800,"price":1}"#),
        Some(b""),
    ]);
    let error = read(source.clone().json::<Order>()).unwrap_err();
    for part in ["with the key \"1\" at offset 1 in partition 0", "field `price`"] {
        assert_contains(&error, part);
    }

    let (orders, failed) = read_all(source.clone().json::<Order>()).unwrap();
    let prices = orders.iter().map(|order| order.price.to_string()).collect::<Vec<_>>();
    assert_eq!(prices, ["0.1234567890123456789012"; 2]);
    let inputs = failed.iter().map(|it| &*it.input).collect::<Vec<_>>();
    assert_eq!(inputs[1..], ["base64:AAAAAAf/", r#"{"at":1714564800,"price":1}"#, ""]);
    assert_contains(&failed[1].error, "read the topic with `avro`");
    assert_contains(&failed[2].error, "`time_unit`");

    let in_seconds = source.json::<Order>().time_format(TimeFormat::new().time_unit(SECOND));
    assert_eq!(read_all(in_seconds).unwrap().0[2].at, orders[0].at);
}

#[test]
fn a_tombstone_is_none_or_skipped_and_never_dropped_unasked() {
    let source = topic_of(&[Some(b"1"), None, Some(b"3")]);
    assert_contains(read(source.clone().json::<u8>()).unwrap_err(), "it is a tombstone");
    assert_eq!(read(source.clone().json::<u8>().skip_tombstones()).unwrap(), [1, 3]);
    assert_eq!(
        read(source.clone().decode(|bytes| Ok(Some(bytes[0])))).unwrap(),
        [Some(b'1'), None, Some(b'3')]
    );

    let records = read(source.json::<Option<u8>>().with_metadata()).unwrap();
    let parts =
        records.iter().map(|it| (it.offset, text(it.key.as_deref()), it.value)).collect::<Vec<_>>();
    assert_eq!(parts, [(0, "0".into(), Some(1)), (1, "1".into(), None), (2, "2".into(), Some(3))]);
}

#[test]
fn each_partition_has_the_watermark_of_its_payloads() {
    let broker = Broker::shared();
    let topic = broker.topic(3);
    // A partition is written after the other, so that one watermark for all would make two of them late.
    let seconds = (0..3)
        .flat_map(|partition| (0..3000).map(move |second| (partition, Some(second.to_string()))));
    broker.write_values(&topic, seconds);
    assert_yields([1800; 5], |env| {
        let seconds = broker
            .kafka()
            .source(&topic)
            .decode(|bytes| Ok(str::from_utf8(bytes)?.parse::<i64>()?));
        let time = |second: &i64| Timestamp::from_millis(1000 * second);
        let timed = seconds.until_latest().event_time(time, Watermarks::bounded(SECOND));
        env.source(timed)
            .window_all(Tumbling::event_time(10 * MINUTE))
            .count()
            .map(|it| it.value)
            .boxed()
    });
}

#[test]
fn a_job_that_turns_to_typed_records_goes_on_from_its_offsets() {
    let (broker, saved) = (Broker::shared(), folder(&[]));
    let (topic, seen) = (broker.topic(1), collect());
    let follow = |job: Job, expected: u8| {
        let running =
            job.start(at(2).checkpoint_dir(saved.path()).checkpoint_interval(OFTEN)).unwrap();
        let mut numbers = Vec::new();
        wait_until(|| {
            numbers.extend(seen.take());
            !numbers.is_empty()
        });
        running.stopper().stop();
        running.wait().unwrap();
        assert_eq!([numbers, seen.take()].concat(), [expected]);
    };
    let source = || broker.kafka().source(&topic);
    broker.write(&topic, [(0, 1)]);
    follow(
        job(|env| {
            _ = env
                .source(source())
                .uid("in")
                .map(|it| it.value.unwrap()[0] - b'0')
                .sink(seen.clone());
        }),
        1,
    );
    broker.write(&topic, [(0, 2)]);
    follow(job(|env| _ = env.source(source().json::<u8>()).uid("in").sink(seen.clone())), 2);
}

#[test]
fn the_messages_of_a_key_keep_the_order_of_the_input() {
    let broker = Broker::shared();
    let topic = broker.topic(1);
    let sink = broker.kafka().sink(&topic).json::<u32>().key(|_| "same");
    run(job(|env| _ = env.source(iter(0..20_000)).sink(sink)), at(3)).unwrap();
    let messages = broker.read(&topic);
    assert!(messages.iter().map(|it| text(it.payload()).parse::<u32>().unwrap()).eq(0..20_000));
    assert_eq!(text(messages[0].key()), "same");
}
