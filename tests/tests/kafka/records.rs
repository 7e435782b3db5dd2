//! Logs with odd headers, damaged batches and ends that compaction has emptied.

use chainfuse::prelude::*;

use crate::batch::Batch;
use crate::broker::Broker;
use crate::source::{Following, numbers};
use crate::support::{assert_contains, at, folder, job, output, run, wait_until};

#[test]
fn a_header_name_that_is_not_utf8_is_read_and_copied_as_it_is() {
    let broker = Broker::shared();
    let [input, eager, exact] = [1, 1, 1].map(|partitions| broker.topic(partitions));
    let headers: &[(&[u8], &[u8])] = &[(b"r\xE9gion", b"1"), ("région".as_bytes(), b"")];
    broker.write(&input, [(0, 1)]);
    Batch { value: "2", headers, ..Batch::default() }.append(&broker, &input, 0);
    broker.write(&input, [(0, 3)]);

    let (source, saved) = (|topic: &str| broker.kafka().source(topic).until_latest(), folder(&[]));
    let sink = |topic: &str| broker.kafka().sink(topic).messages(|it: KafkaRecord| Ok(it.into()));
    let copy = job(|env| {
        let (records, again) = env.source(source(&input)).uid("in").tee();
        records.sink(sink(&eager));
        again.sink(sink(&exact).exactly_once(&exact)).uid("out");
    });
    run(copy, at(1).checkpoint_dir(saved.path())).unwrap();
    wait_until(|| broker.read(&exact).len() == 3);

    for topic in [&input, &eager, &exact] {
        let records = output(at(1), |env| env.source(source(topic)).boxed()).unwrap();
        let [_, odd, _] = &records[..] else { panic!("{records:?}") };
        let read = odd.headers.iter().map(|it| (it.name_bytes(), it.value.as_deref().unwrap()));
        assert_eq!(read.collect::<Vec<_>>(), headers);
        assert_eq!([&odd.headers[0].name, &odd.headers[1].name], ["r\u{FFFD}gion", "région"]);
    }
}

#[test]
fn a_batch_that_fails_its_checksum_is_named_and_nothing_after_it_is_read() {
    let (broker, _mock) = Broker::mock(&[("orders", 2)]);
    let following = Following::start(at(1), broker.kafka().source("orders"));
    broker.write("orders", [(1, 1), (1, 2)]);
    following.expect([1, 2]);
    Batch { value: "3", is_corrupt: true, ..Batch::default() }.append(&broker, "orders", 1);
    broker.write("orders", [(1, 4)]);
    let error = following.failure();
    assert_contains(&error, "cannot read partition 1 of the topic \"orders\"");
    assert_contains(&error, "the batch at offset 2 is damaged");
}

#[test]
fn a_bounded_read_of_two_topics_ends_where_compaction_has_emptied_their_ends() {
    let (broker, _mock) = Broker::mock(&[("orders", 1), ("returns", 1)]);
    for (topic, value) in [("orders", "1"), ("returns", "2")] {
        Batch { value, gap: 3, ..Batch::default() }.append(&broker, topic, 0);
    }
    let source = broker.kafka().source("orders").and_topic("returns").until_latest();
    assert_eq!(numbers(at(1), source).unwrap(), [1, 2]);
}

#[test]
fn a_partition_whose_end_compaction_has_emptied_becomes_idle() {
    let (broker, _mock) = Broker::mock(&[("orders", 2)]);
    Batch { value: "1", gap: 3, ..Batch::default() }.append(&broker, "orders", 0);
    broker.write("orders", [(1, 2), (1, 1500)]);
    let counts = Following::of(at(1), |env| {
        let watermarks = Watermarks::bounded(Duration::ZERO).idle_after(SECOND / 5);
        let records = env.source(broker.kafka().source("orders").watermarks(watermarks));
        let counts = records.window_all(Tumbling::event_time(SECOND)).count();
        counts.map(|count| count.value.cast_signed()).boxed()
    });
    counts.expect([2]);
    counts.stop();
}
